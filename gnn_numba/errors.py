"""What can go wrong, and the checks on plain values that everything else shares."""

import math
import numbers
from collections.abc import Collection
from typing import Any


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


def choice(name: str, value: Any, valid: Collection[Any]) -> Any:
    if not (value is None or isinstance(value, str)) or value not in valid:
        raise InputError(f"{name} must be one of {', '.join(map(repr, valid))}; got {value!r}")
    return value


def whole(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}; got {value!r}")
    return int(value)


def non_negative(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number of at least 0; got {value!r}")
    return float(value)
