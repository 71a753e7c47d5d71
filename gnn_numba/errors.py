"""What can go wrong, and the checks on plain values that everything else shares."""

import math
import numbers
import sys
import warnings
from collections.abc import Collection


class GNNError(Exception):
    """A problem that the user can fix. The message names the cause and the place."""


class InputError(GNNError, ValueError):
    """Bad data, a bad option or a bad file."""


class BackendError(GNNError, RuntimeError):
    """CUDA or MPI was asked for and cannot run."""


class MemoryLimitError(GNNError, MemoryError):
    """The job would not fit in memory, and was not started."""


class ConvergenceError(GNNError, FloatingPointError):
    """The states or outputs are not finite, so there is nothing to predict from."""


class ConvergenceWarning(RuntimeWarning):
    """A loop reached its step limit, a value was not finite, or training diverged."""


class DataWarning(UserWarning):
    """The data was usable only after a repair, which the message states."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line of the user's code that called this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("gnn_numba."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def choice(name: str, value: object, valid: Collection[str | None]) -> None:
    if not (value is None or isinstance(value, str)) or value not in valid:
        raise InputError(f"{name} must be one of {', '.join(map(repr, valid))}; got {value!r}")


def whole(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}; got {value!r}")
    return int(value)


def non_negative(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number of at least 0; got {value!r}")
    return float(value)
