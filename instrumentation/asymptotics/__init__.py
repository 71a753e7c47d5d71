"""Claimed bounds on any Numba code, tested by exact counts.

`expressions.py` reads a bound, `verdicts.py` judges it, and `page.py` writes the report.
"""

import difflib
import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gnn_numba import storage
from gnn_numba._display import Shown
from gnn_numba.errors import InputError, choice, whole

from ..counter import availability
from ..counter.programs import count_by_function
from ..counter.tally import MEASURES
from ..fits import TOTAL
from ..pages.folders import check_report_folder
from ..symbolic.sampling import arguments_at
from .expressions import Bound
from .verdicts import COLUMNS, FEWEST_SIZES, HOLDS, LEAST_SPAN, as_text, judge

_MOST_POINTS = 10_000


@dataclass(frozen=True, repr=False, eq=False)
class ComplexityResult(Shown):
    """What `complexity` counted, and its verdicts. Printed, it shows the verdicts.

    Attributes:
        table: A row for each point and `function`, with each size, the measure, the `bound`'s value and their `ratio`.
        verdicts: A row for each bound: `function`, `bound`, the `lowest` and the `highest` ratio, the `variable` in
            which the ratio grows most, its `exponent` there, and the `verdict`: "holds", "fails" or "inconclusive".
        measure: What was counted.
        runs_python: Whether the function is not compiled itself. Its own work, and NumPy's, is then not counted.

    Examples:
        >>> import numpy as np
        >>> from numba import njit
        >>> result = complexity(njit(lambda x: x.sum()), lambda n: np.ones(n), {"n": [10, 100, 1000]}, {"total": "n"})
        >>> result.table["flops"].tolist()
        [10, 100, 1000]
    """

    table: pd.DataFrame
    verdicts: pd.DataFrame
    measure: str
    runs_python: bool = False

    def check(self) -> None:
        """Raise AssertionError unless every bound holds."""
        __tracebackhide__ = True
        if (self.verdicts["verdict"] != HOLDS).any():
            raise AssertionError(f"not every bound on the {self.measure} holds:\n{self}")

    def _facts(self) -> dict[str, str]:
        facts = {"measure": self.measure}
        if self.runs_python:
            facts["not counted"] = "NumPy and Python outside compiled code"
        sizes = self.table.loc[:, :"function"].drop(columns="function")
        if narrow := [name for name in sizes if sizes[name].max() < LEAST_SPAN * sizes[name].min()]:
            facts["too narrow"] = f"a verdict needs values of {', '.join(narrow)} that span a factor of {LEAST_SPAN}"
        if (self.verdicts["highest"] == 0).any():
            facts["a count is 0"] = "work on integers shows under measure='iterations'"
        return facts

    def _table(self) -> pd.DataFrame:
        return as_text(self.verdicts)


def complexity(
    function: Callable[..., object],
    make_arguments: Callable[..., object],
    sizes: Mapping[str, Iterable[int]],
    bounds: Mapping[str, str],
    measure: str = "flops",
    out: storage.PathLike | None = None,
) -> ComplexityResult:
    """Count a function at every combination of the sizes, and judge whether each claimed bound holds.

    Args:
        function: anything that `count` takes.
        make_arguments: a function from the sizes, by name, to a tuple or list of its arguments, or to the only one.
        sizes: the values of each size: at least three, and best four or more that double.
        bounds: each bound, such as "n * log(n) + m", by the name of a compiled function that runs in the call. The
            count is that of all its calls, with their callees. "total" is the whole call.
        measure: any count of a `Cost`. Work on integers, as in a sort or a search, shows in "iterations".
        out: a folder for report.html, the figures, the LaTeX tables, complexity.csv and verdicts.csv.

    Raises:
        InputError: for a bad bound, too few sizes or the name of no compiled function, before anything is counted.
            Afterwards, if a function that has a bound never ran.

    Examples:
        >>> import numpy as np
        >>> from numba import njit
        >>> @njit
        ... def running_means(x):
        ...     return [x[: k + 1].mean() for k in range(len(x))]
        >>> complexity(running_means, lambda n: np.ones(n), {"n": [100, 200, 400, 800]}, {"total": "n * log(n)"})
        ComplexityResult
          measure  flops
          function      bound count ÷ bound  exponent verdict
             total n * log(n)  11.2 to 60.1 0.81 in n   fails
    """
    choice("measure", measure, MEASURES)
    if not callable(function):
        raise InputError(f"complexity takes a function that runs Numba code; got {type(function).__name__}")
    points = _points(sizes, make_arguments)
    own_name = getattr(function, "__name__", type(function).__name__)
    _check_names(bounds, own_name)
    claims = {name: Bound(name, text, points) for name, text in bounds.items()}
    if out is not None:
        check_report_folder(Path(out), "complexity", "ratio", "verdicts")

    counted = []
    for point in points.to_dict("records"):
        try:
            counted.append(count_by_function(function, arguments_at(make_arguments, point), measure))
        except Exception as error:
            error.add_note(f"complexity was counting at {point}")
            raise
    totals, by_function = zip(*counted, strict=True)
    counts = pd.DataFrame(by_function, points.index).fillna(0).astype("int64")
    if TOTAL in claims and TOTAL in counts and own_name != TOTAL and tuple(counts[TOTAL]) != totals:
        raise InputError(f"{TOTAL!r} can be the whole call, or the function of that name within it: rename that")
    tables, verdicts = [], []
    for name, bound in claims.items():
        if name not in counts and name not in (TOTAL, own_name):
            raise InputError(
                f"{name} has a bound, but never ran. These did: {', '.join(counts)}. One that Numba inlines, under "
                "inline='always', has no count of its own"
            )
        values = counts[name] if name in counts else pd.Series(totals)
        figures = {measure: values, "bound": bound.values, "ratio": values / bound.values}
        tables.append(points.assign(**{"function": name} | figures))
        verdicts.append((name, bound.text, *judge(points, list(points), values, bound.values, bound.terms)))
    table = pd.concat(tables, ignore_index=True)
    runs_python = not availability.hooks().is_compiled(function)
    result = ComplexityResult(table, pd.DataFrame(verdicts, columns=COLUMNS), measure, runs_python)
    if out is not None:
        from .page import write_page

        write_page(Path(out), own_name, result.table, result.verdicts, list(points), measure)
    return result


def _points(sizes: Mapping[str, Iterable[int]], make_arguments: Callable[..., object]) -> pd.DataFrame:
    """A row for each combination of the sizes."""
    if not isinstance(sizes, Mapping) or not sizes:
        raise InputError("sizes must give the values of each size, as in {'n': [100, 200, 400, 800]}")
    try:
        inspect.signature(make_arguments).bind(**dict.fromkeys(sizes))
    except (TypeError, ValueError) as error:
        raise InputError(f"make_arguments must take just the sizes {', '.join(map(str, sizes))}: {error}") from None
    values = {}
    for name, given in sizes.items():
        if name in ("function", "bound", "ratio", *MEASURES):
            raise InputError(f"a size cannot be called {name}, which is a column of the result")
        listed = given if isinstance(given, Iterable) else [given]
        listed = [int(size) if isinstance(size, float) and size % 1 == 0 else size for size in listed]  # as 1e3
        values[name] = sorted({whole(f"each size of {name}", size) for size in listed})
        if len(values[name]) < FEWEST_SIZES:
            raise InputError(
                f"{name} has {len(values[name])} different size(s), and a verdict needs at least {FEWEST_SIZES}. To "
                "hold it fixed, leave it out of sizes and give it a default in make_arguments"
            )
    if math.prod(map(len, values.values())) > _MOST_POINTS:
        raise InputError(f"the sizes have over {_MOST_POINTS:,} combinations: give four or five values of each")
    return pd.DataFrame(itertools.product(*values.values()), columns=list(values))


def _check_names(bounds: Mapping[str, str], own_name: str) -> None:
    """Refuse a name that no compiled function of this process has. Which of them will run is not known yet."""
    if not isinstance(bounds, Mapping) or not bounds:
        raise InputError("bounds must give at least one bound by a function's name, as in {'total': 'n * log(n)'}")
    others = [name for name in bounds if name not in (TOTAL, own_name)]
    known = availability.hooks().names_of_compiled_functions() if others else set()
    for name in others:
        if str(name).rpartition(".")[2] not in known:  # a jitclass's method has the name of its class in front
            close = difflib.get_close_matches(str(name), known, 1)
            guess = f" Did you mean {close[0]!r}?" if close else ""
            raise InputError(
                f"{name!r} has a bound, but no compiled function has that name.{guess} {TOTAL!r} is the whole call. If "
                f"{own_name} makes or imports the function as it runs, call it once first"
            )
