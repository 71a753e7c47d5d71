"""The package's errors and warnings, the checks of plain option values, and how a message names an option.

A message asks for `option("max_iter", 100)`, and the front end that is running decides how that reads: as a keyword
for a Python caller, or as a flag. The rest of the message, with its paths and the user's names, is never rewritten.
"""

import math
import numbers
import sys
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar


class GNNError(Exception):
    """The base class of all problems that the user can fix. The message names the cause and the place.

    Examples:
        >>> from gnn_numba import GNNError, read
        >>> try:
        ...     read("missing.csv")
        ... except GNNError as error:
        ...     print(error)
        missing.csv does not exist
    """


class InputError(GNNError, ValueError):
    """Bad data, a bad option or a bad file. It is also a `ValueError`.

    Examples:
        >>> from gnn_numba import Graph
        >>> Graph([[0], [1]], [0.5, float("nan")])
        Traceback (most recent call last):
        gnn_numba.errors.InputError: node_labels has NaN at row 1, column 0; it must be finite
    """


class BackendError(GNNError, RuntimeError):
    """CUDA or MPI was asked for and cannot run. It is also a `RuntimeError`.

    Catch it to fall back to the CPU.

    Examples:
        >>> from gnn_numba import GNN, BackendError
        >>> def fit_anywhere(graph, y):
        ...     try:
        ...         return GNN(backend="cuda").fit(graph, y)
        ...     except BackendError:
        ...         return GNN().fit(graph, y)
        >>> issubclass(BackendError, RuntimeError)
        True
    """


class MemoryLimitError(GNNError, MemoryError):
    """The job would not fit in memory, and was not started. It is also a `MemoryError`.

    Examples:
        Arc labels are always dense, and these would take 8 TB:

        >>> from scipy.sparse import coo_array
        >>> from gnn_numba import Graph, MemoryLimitError
        >>> try:
        ...     Graph([[0], [1]], [0.5, 1.5], arc_labels=coo_array((1, 10**12)))
        ... except MemoryLimitError:
        ...     print("refused")
        refused
    """


class ConvergenceError(GNNError, FloatingPointError):
    """A loop reached no stable fixed point, so there is no result. It is also a `FloatingPointError`.

    Attributes:
        nodes: the numbers of the nodes that had not settled, the one that moved most first.

    Examples:
        On a node with an arc to itself, x = 1 − x goes from 0 to 1 and back for ever:

        >>> from gnn_numba import GNN, ConvergenceError, Graph
        >>> model = GNN(state_dim=1, hidden=(), output_hidden=())
        >>> transition = {"transition.W0": [[-1, 0, 0]], "transition.b0": [1]}
        >>> model.set_weights(transition | {"output.W0": [[1, 0]], "output.b0": [0]})
        >>> try:
        ...     model.predict(Graph([[1], [1]], [0.0, 0.0]))
        ... except ConvergenceError as error:
        ...     print(error.nodes, "oscillate" in str(error))
        [1] True
    """

    nodes: Sequence[int] = ()


class ConvergenceWarning(RuntimeWarning):
    """A loop was cut short by `max_iter` or in an epoch of training, or training diverged.

    Examples:
        >>> import warnings
        >>> from gnn_numba import GNN, Graph
        >>> model = GNN(max_iter=1)
        >>> with warnings.catch_warnings(record=True, action="always") as caught:
        ...     states = model.states(Graph([[0, 1], [1, 0]], [1.0, -1.0]))
        >>> caught[0].category.__name__
        'ConvergenceWarning'
    """


class DataWarning(UserWarning):
    """The data was usable only after a repair or a doubtful guess, which the message states.

    Examples:
        >>> import warnings
        >>> import pandas as pd
        >>> from gnn_numba import read
        >>> edges = pd.DataFrame({"source": [0, 1], "target": [1, 0], "weight": [2.5, None]})
        >>> with warnings.catch_warnings(record=True, action="always") as caught:
        ...     graph = read(edges).graph()
        >>> caught[0].message
        DataWarning("edges, column 'weight': 1 empty cell(s) get the training mean (first at row 1)")
    """


class TargetWarning(DataWarning):
    """A doubt about the targets alone, which does not concern a prediction."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line of the user's code that called this package."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("gnn_numba."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def gathered(most: int = 20) -> Iterator[Callable[[], AbstractContextManager[None]]]:
    """Collect several `InputError`s and raise them as one, so that the user sees all problems at once.

    It yields a context manager, `separately`. An error within `with separately():` ends only that inner block. The
    combined error is raised at the end of the outer block, and lists at most `most` messages.
    """
    messages: list[str] = []

    @contextmanager
    def separately() -> Iterator[None]:
        try:
            yield
        except InputError as error:
            messages.append(str(error))

    yield separately
    if len(messages) > 1:
        lines = [f"{len(messages):,} problems:", *messages[:most]]
        if len(messages) > most:
            lines.append(f"and {len(messages) - most:,} more")
        raise InputError("\n  ".join(lines))
    if messages:
        raise InputError(messages[0])


@contextmanager
def missing_extra(who: str, extra: str) -> Iterator[None]:
    """Reword an `ImportError` within the block to say that `who` needs this extra, and how to install it."""
    try:
        yield
    except ImportError as error:
        raise ImportError(f"{who} needs {error.name or extra}: pip install 'gnn-numba[{extra}]'") from error


def _named(name: str) -> str:
    """An option's name as the user spells it. A phrase, such as "each size in hidden", stays as it is."""
    return option(name) if name.isidentifier() else name


def choice(name: str, value: object, valid: Collection[str | None]) -> None:
    """Raise `InputError` unless the option's value is one of `valid`."""
    if not (value is None or isinstance(value, str)) or value not in valid:
        raise InputError(f"{_named(name)} must be one of {', '.join(map(repr, valid))}; got {value!r}")


def whole(name: str, value: object, least: int = 1) -> int:
    """The option's value as an int. Raises `InputError` unless it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{_named(name)} must be a whole number of at least {least}; got {value!r}")
    return int(value)


def non_negative(name: str, value: object) -> float:
    """The option's value as a float. Raises `InputError` unless it is finite and at least 0."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{_named(name)} must be a finite number of at least 0; got {value!r}")
    return float(value)


ANY = object()
"""In place of a value, where a message names only the option."""
Speller = Callable[[str, object], str]


def as_keyword(name: str, value: object) -> str:
    return name if value is ANY else f"{name}={value!r}"


_speller: ContextVar[Speller] = ContextVar("speller", default=as_keyword)


def option(name: str, value: object = ANY) -> str:
    """An option, perhaps with a value, as the user would type it: `max_iter=100`, or `--max-iter 100`."""
    return _speller.get()(name, value)


def either(name: str) -> str:
    """The sentence that asks for an option which is true or false."""
    return f"Say which, with {option(name, True)} or {option(name, False)}"


@contextmanager
def spelt_by(speller: Speller) -> Iterator[None]:
    """Let a front end spell the options in the messages that are made within."""
    token = _speller.set(speller)
    try:
        yield
    finally:
        _speller.reset(token)
