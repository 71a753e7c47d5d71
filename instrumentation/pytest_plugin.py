"""The `flops` fixture, which pytest finds through the package's entry point. See docs/counting.md.

This module is imported by every pytest run on the machine, so it imports nothing heavy until the fixture is used.
"""

import inspect
import json
import numbers
from collections.abc import Callable, Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from gnn_numba import migrations

if TYPE_CHECKING:
    from .counter import Cost

FOLDER = ".flops"
CACHE_BYTES = (2**12, 2**18)
"""The levels of the simulated cache. They are small, as the arrays of tests are."""
MISSES_TOLERANCE = 0.1
"""The least tolerance for misses, which a harmless change can move a little by placing an array elsewhere."""
_ALWAYS_SAVED = ("flops", "activations", "bytes_read", "bytes_written")
Counts = dict[str, int]
_UNSAVED = pytest.StashKey[list[tuple[Path, str, Counts]]]()
"""The counts that a test is to save, if it passes."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("flops", "counted flops of Numba kernels")
    group.addoption("--flops-update", action="store_true", help="replace the saved counts with this run's")
    group.addoption("--flops-strict", action="store_true", help="fail where no count is saved, instead of saving it")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "flops(tolerance=0, strict=True, misses=True): the share by which this test's counts may exceed the saved "
        "ones, whether an operation of unknown cost is an error, and whether a cache is simulated",
    )


def _saved(path: Path) -> dict[str, Counts]:
    try:
        saved = json.loads(path.read_text(encoding="utf-8"))
        return {key: {name: int(counts[name]) for name in (*_ALWAYS_SAVED, *counts)} for key, counts in saved.items()}
    except FileNotFoundError:
        return {}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        problem = repr(error)
    pytest.fail(f"{path} is damaged ({problem}): restore it, or delete it to save new counts", pytrace=False)


def _save(path: Path, key: str, counts: Counts) -> None:
    import tempfile

    from gnn_numba import storage
    from gnn_numba.kernels.sources import text_digest

    with storage.locked(
        Path(tempfile.gettempdir(), f"gnn-numba-{text_digest(str(path))}.lock")
    ):  # pytest-xdist's workers
        content = json.dumps(_saved(path) | {key: counts}, indent=2, sort_keys=True) + "\n"
        with storage.replacing(path) as file:
            file.write(content.encode())


def _has_parameter(function: Callable[..., object], name: str) -> bool:
    try:
        return name in inspect.signature(function).parameters
    except (TypeError, ValueError):  # it has no signature
        return False


def _settings(tolerance: float = 0.0, strict: bool = True, misses: bool = True) -> tuple[float, bool, bool]:
    """The checked arguments of the `flops` marker."""
    if isinstance(tolerance, bool) or not (isinstance(tolerance, numbers.Real) and tolerance >= 0):
        pytest.fail(f"tolerance must be a share of at least 0, such as 0.05; got {tolerance!r}", pytrace=False)
    return tolerance, strict, misses


def _exceeding(counts: Counts, others: Counts, saved: Counts, tolerance: float) -> list[str]:
    """The measures that both have, and in which `counts` exceed `others` by more than their share of `saved`."""
    shares = {name: max(tolerance, MISSES_TOLERANCE) if name.startswith("misses") else tolerance for name in counts}
    return [name for name in counts if name in others and counts[name] - others[name] > shares[name] * saved[name]]


class _Guard:
    """The `flops` fixture of one test."""

    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._request = request
        self._path = request.path.parent / FOLDER / f"{request.path.stem}.json"
        self._calls: list[Counts] = []

    def __call__(self, kernel: Callable[..., object], /, *args: object, **keywords: object) -> "Cost":
        __tracebackhide__ = True
        from .counter import Cache
        from .counter.blocks import Block
        from .counter.programs import count_call
        from .counter.tally import MEASURES

        settings: dict[str, Any] = {}
        for marker in self._request.node.iter_markers("flops"):  # the closest first
            try:
                settings = inspect.signature(_settings).bind(*marker.args, **marker.kwargs).arguments | settings
            except TypeError as error:
                pytest.fail(f"the flops marker takes tolerance, strict and misses: {error}", pytrace=False)
        if "tolerance" in keywords and not _has_parameter(kernel, "tolerance"):
            settings["tolerance"] = keywords.pop("tolerance")
        tolerance, strict, misses = _settings(**settings)

        cost = count_call(kernel, args, keywords, strict, Block(Cache(CACHE_BYTES) if misses else None))
        found = {name: getattr(cost, name) for name in MEASURES}
        found |= {f"misses_L{level}": lines for level, lines in enumerate(cost.misses, 1)}
        self._calls.append(found)
        if "benchmark" in self._request.fixturenames:
            totals = {name: sum(counts[name] for counts in self._calls) for name in found}
            self._request.getfixturevalue("benchmark").extra_info.update(totals)
        self._compare(cost, tolerance)
        return cost

    def _compare(self, cost: "Cost", tolerance: float) -> None:
        """Check the last call's counts against the saved ones, or save them."""
        __tracebackhide__ = True
        config = self._request.config
        counts = self._calls[-1]
        node = self._request.node
        path, name, group = node.nodeid.partition("::")[2].rpartition(node.name)  # pytest-xdist may append its group
        number = "" if len(self._calls) == 1 else f" #{len(self._calls)}"
        key = path + name + number
        saved = migrations.saved_counts(_saved(self._path), group).get(key)
        if config.getoption("--flops-update") or (saved is None and not config.getoption("--flops-strict")):
            node.stash.setdefault(_UNSAVED, []).append((self._path, key, counts))
            return
        if saved is None:
            pytest.fail(f"{self._path} has no count for {key}: run pytest --flops-update", pytrace=False)
        if rises := _exceeding(counts, saved, saved, tolerance):
            changes = "; ".join(f"{name} rose from {saved[name]:,} to {counts[name]:,}" for name in rises)
            beyond = f", by more than the tolerance of {100 * tolerance:g}%" if tolerance else ""
            pytest.fail(f"{changes}{beyond}. If that is meant, run pytest --flops-update\n{cost}", pytrace=False)
        if _exceeding(saved, counts, saved, tolerance):
            node.user_properties.append(("flops_fell", key))
        if counts.keys() - saved.keys():
            node.user_properties.append(("flops_partial", key))


@pytest.fixture
def flops(request: pytest.FixtureRequest) -> Callable[..., "Cost"]:
    """`flops(function, *args)` counts one call as `count` does, and fails if a count exceeds the saved one.

    `tolerance=0.05` lets the counts be 5% higher. If the function has a parameter of that name, the keyword is the
    function's, and `@pytest.mark.flops(tolerance=0.05)` sets ours.
    """
    import numba

    if numba.config.DISABLE_JIT:
        pytest.skip("NUMBA_DISABLE_JIT is set, so no compiled code runs that could be counted")
    return _Guard(request)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    if (yield).excinfo is None:
        for arguments in item.stash.get(_UNSAVED, []):
            _save(*arguments)


def pytest_terminal_summary(terminalreporter: "pytest.TerminalReporter") -> None:
    reports = terminalreporter.stats.get("passed", ())
    notes = [name for report in reports for name, _ in getattr(report, "user_properties", ())]
    if fell := notes.count("flops_fell"):
        terminalreporter.write_line(f"flops: {fell} count(s) fell. Run pytest --flops-update to hold the gain")
    if partial := notes.count("flops_partial"):
        terminalreporter.write_line(
            f"flops: {partial} saved count(s) lack some measures. Run pytest --flops-update to guard those too"
        )
