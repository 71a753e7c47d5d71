"""The result of a count, and the errors of one that cannot be trusted."""

import linecache
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gnn_numba import migrations
from gnn_numba._display import Shown
from gnn_numba.errors import GNNError, InputError

from . import tally
from .blocks import Block
from .tally import MEASURES, Site

_LINES_SHOWN = 10
_DEARNESS = ("flops", "iterations", "bytes_read")
"""The measures that rank functions and lines. Each breaks the ties of the one before."""


class Count(NamedTuple):
    """The arithmetic and the accesses of some work, and the bytes that the last level of a simulated cache fetched."""

    flops: int = 0
    activations: int = 0
    bytes_read: int = 0
    bytes_written: int = 0
    memory_bytes: int = 0


class UncountableError(GNNError):
    """Counted code executed an operation whose cost is unknown, or no compiled code ran at all.

    Examples:
        >>> from numba import njit, objmode
        >>> from gnn_numba.instrumentation import count
        >>> @njit
        ... def ask_python(x):
        ...     with objmode(y="float64"):
        ...         y = x.hex().count("f") / 2
        ...     return y
        >>> try:
        ...     count(ask_python, 0.3)
        ... except UncountableError as error:
        ...     print("an objmode block" in str(error))
        True
    """


class NothingCountedError(UncountableError, InputError):
    """No compiled code ran."""


def _table(text: dict[str, list[str]], numbers: dict[str, Any], order: Sequence[str] = ()) -> pd.DataFrame:
    """A table with columns of text and of integers, which keep their types if there are no rows."""
    columns = {name: pd.Series(values, dtype=str) for name, values in text.items()}
    columns |= {name: np.asarray(values, np.int64) for name, values in numbers.items()}
    return pd.DataFrame({name: columns[name] for name in order or columns})


def _columns(rows: Sequence[np.ndarray], levels: int = 0) -> dict[str, np.ndarray]:
    """The measures of some rows of the tally, and the misses of so many levels."""
    matrix = np.reshape(rows, (-1, tally.WIDTH))
    measures = {name: matrix[:, k] for k, name in enumerate(MEASURES)}
    return measures | {f"misses_L{k + 1}": matrix[:, tally.MISSES + k] for k in range(levels)}


def _by_operation(sites: list[Site], numbers: dict[str, Any]) -> pd.DataFrame:
    text = {"file": [site.file for site in sites], "operation": [site.operation for site in sites]}
    lines = {"line": [site.line for site in sites]}
    return _table(text, lines | numbers, order=[*Site._fields, *numbers])


def _declared(by_site: dict[Site, np.ndarray]) -> pd.DataFrame:
    sites = sorted(site for site, row in by_site.items() if row[tally.DECLARED])
    columns = _columns([by_site[site] for site in sites])
    return _by_operation(sites, {name: columns[name] for name in tally.DECLARABLE})


def _uncounted(by_site: dict[Site, np.ndarray]) -> pd.DataFrame:
    sites = sorted(site for site, row in by_site.items() if row[tally.UNKNOWN])
    return _by_operation(sites, {"calls": [by_site[site][tally.UNKNOWN] for site in sites]})


def _by_line(by_site: dict[Site, np.ndarray], levels: int) -> pd.DataFrame:
    rows: dict[tuple[str, int], np.ndarray] = defaultdict(tally.new_row)
    for site in sorted(by_site):
        if np.delete(by_site[site], [tally.ENTERED, tally.WITHIN]).any():
            rows[site.file, site.line] += by_site[site]
    lines = {"line": [line for _, line in rows]}
    return _table({"file": [file for file, _ in rows]}, lines | _columns(list(rows.values()), levels))


def _by_function(block: Block) -> pd.DataFrame:
    columns = list(map(MEASURES.index, _DEARNESS))
    entries = sorted(block.by_entry, key=lambda entry: (-block.by_entry[entry][columns]).tolist())
    calls = {"calls": [block.calls[entry] for entry in entries]}
    rows = [block.by_entry[entry] for entry in entries]
    return _table({"function": [entry.site.operation for entry in entries]}, calls | _columns(rows))


def _places(table: pd.DataFrame) -> str:
    """The first few operations of a table, each with its line."""
    places = [f"{row.operation or 'a statement'} on line {row.line}" for row in table.itertuples()]
    return ", ".join(places[:5]) + (f" and {len(places) - 5} more" if len(places) > 5 else "")


@dataclass(frozen=True, repr=False, eq=False)
class Cost(Shown):
    """What compiled code executed in a call or in a `counting` block.

    Bytes are loads and stores of array elements as the source has them. `misses` says how many reach main memory.

    Examples:
        >>> import numpy as np
        >>> from numba import njit
        >>> from gnn_numba.instrumentation import count
        >>> cost = count(njit(lambda x: np.exp(x).sum()), np.zeros(100))
        >>> cost.result, cost.flops, cost.activations
        (100.0, 100, 100)
    """

    result: object
    """What the call returned. None for a `counting` block."""
    flops: int
    activations: int
    bytes_read: int
    bytes_written: int
    iterations: int
    """The passes through the bodies of loops, with those of NumPy's functions in compiled code."""
    allocations: int
    """The arrays and other objects that compiled code put on the heap."""
    bytes_allocated: int
    by_line: pd.DataFrame
    """`file`, `line` and the counts, and with a cache `misses_L1` and so on.

    A call into NumPy or `math` is charged to the line that makes it.
    """
    declared: pd.DataFrame
    """`file`, `line`, `operation` and four counts, where BLAS, LAPACK or `declare` gave a cost from the sizes."""
    by_function: pd.DataFrame = field(default_factory=lambda: _by_function(Block()))
    """`function`, `calls` and the counts, for each function that Python called, with its callees' work."""
    uncounted: pd.DataFrame = field(default_factory=lambda: _uncounted({}))
    """`file`, `line`, `operation` and `calls` of what ran without a known cost, under `counting(strict=False)`."""
    misses: tuple[int, ...] = field(default_factory=tuple)
    """The lines that each level of the simulated cache fetched. Empty if there was no cache."""
    share_outside: float = field(default_factory=float)
    """The share of the time, from 0 to 1, spent in NumPy and Python outside compiled code. That work is not counted."""

    def __setstate__(self, state: dict[str, object]) -> None:
        """A field that the pickle lacks takes its default."""
        self.__init__(**migrations.restored(state, "Cost"))  # type: ignore[misc, arg-type]

    def __getattr__(self, name: str) -> Any:
        """While its block is open, a cost has no fields yet, and gives the figures so far."""
        block = vars(self).get("_block")
        if block is None or name not in _FIELDS:
            raise AttributeError(f"'Cost' object has no attribute '{name}'")
        block.catch_up()
        return _figures(block)[name]

    def _facts(self) -> dict[str, str]:
        facts = {name.replace("_", " "): f"{getattr(self, name):,}" for name in MEASURES}
        if self.misses:
            facts["cache misses"] = ", ".join(f"{lines:,} in L{k + 1}" for k, lines in enumerate(self.misses))
        if len(self.declared):
            facts["declared, not counted"] = _places(self.declared)
        if len(self.uncounted):
            facts["of unknown cost"] = _places(self.uncounted)
        if len(self.by_line) > _LINES_SHOWN:
            rest = self.by_line.drop(self._dearest_lines().index)
            facts["not shown"] = f"{len(rest):,} more line(s) with {rest['flops'].sum():,} flops; by_line has all"
        if self.share_outside:
            facts["not counted"] = f"NumPy and Python outside compiled code, {self.share_outside:.0%} of the time"
        return facts

    def _dearest_lines(self) -> pd.DataFrame:
        return self.by_line.nlargest(_LINES_SHOWN, [name for name in _DEARNESS if name in self.by_line]).sort_index()

    def _table(self) -> pd.DataFrame | None:
        lines = self._dearest_lines()
        return lines.assign(file=[Path(file).name for file in lines["file"]]) if len(lines) else None


_FIELDS = {each.name for each in fields(Cost)}


def _figures(block: Block) -> dict[str, Any]:
    """The fields of a block's `Cost`."""
    levels = len(block.cache.sizes) if block.cache else 0
    totals = sum(block.by_site.values(), tally.new_row()).tolist()
    return dict(
        zip(MEASURES, totals, strict=False),
        result=None,
        by_line=_by_line(block.by_site, levels),
        declared=_declared(block.by_site),
        by_function=_by_function(block),
        uncounted=_uncounted(block.by_site),
        misses=tuple(totals[tally.MISSES :][:levels]),
        share_outside=float(np.clip(1 - block.seconds_inside / block.seconds, 0, 1)) if block.seconds > 0 else 0.0,
    )


def open_cost(block: Block) -> Cost:
    """The cost of a block that has yet to run. `settle` completes it."""
    cost = object.__new__(Cost)
    vars(cost)["_block"] = block
    return cost


def settle(cost: Cost) -> None:
    """Fill in the fields of an open cost, once its block has closed."""
    vars(cost).update(_figures(vars(cost).pop("_block")))


def refusal_of_gaps(uncounted: pd.DataFrame) -> UncountableError:
    """The error that names the first operation of unknown cost, and says what to do about it."""
    gap = uncounted.iloc[0]
    source = linecache.getline(gap["file"], int(gap["line"])).strip()
    others = f" There are {len(uncounted) - 1} more such place(s)." if len(uncounted) > 1 else ""
    return UncountableError(
        f"{gap['file']}, line {gap['line']}: the counter does not know the cost of "
        f"{gap['operation'] or 'this statement'}, which runs code that it cannot see, such as C or Python.{others} "
        "Give the cost with declare(function, flops=...), if need be that of a Python function around the call, or "
        "count the rest under counting(strict=False)" + (f": {source}" if source else "")
    )
