"""Count a kernel at sizes of our choice, without letting a call grow slow or large."""

import inspect
import itertools
import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from numba import NumbaError

from gnn_numba.errors import BackendError, InputError

from ..counter import UncountableError, count
from ..counter.cost import NothingCountedError
from .newton import Point

MOST_OPERATIONS = 250_000_000
"""The flops, activations and 8-byte accesses that one call may take."""
MOST_BYTES = 2**24
"""Of the arrays that a call is given."""
MOST_SECONDS = 0.5
"""This limit is for work that is not counted, such as that on integers or in NumPy."""
_SMALL_SIZE = 32
_ALLOWANCE_OF_SMALL_SIZES = 4
"""A kernel of high degree passes those limits early, so a call at small sizes may take this many times more."""
_NEGLIGIBLE_LOAD = 0.03
"""Smaller loads are mostly the counter's own time, and say nothing of how a call grows."""
_EXAMPLE = "lambda n, m: (np.ones((n, m)),)"


class Sample(NamedTuple):
    """What one call gave."""

    value: int | None
    """The count, or None if the call raised."""
    error: Exception | None
    load: float
    """The largest share that it took of any limit."""


class Sampler:
    """One measure of a kernel as a function of its sizes. It remembers each point that it has counted."""

    def __init__(
        self, kernel: Callable[..., object], make_arguments: Callable[..., object], measure: str, largest: int
    ) -> None:
        self.kernel = kernel
        self.make_arguments = make_arguments
        self.measure = measure
        self.largest = largest
        self.names = _names_of_sizes(make_arguments)
        self.samples: dict[Point, Sample] = {}

    def describe(self, point: Point) -> str:
        """A point as text, such as "n = 4, m = 5"."""
        return ", ".join(f"{name} = {size}" for name, size in zip(self.names, point, strict=True))

    def at(self, point: Point) -> Sample:
        """The sample at a point. The caller sees to it that the point is not far above one that was affordable."""
        if point not in self.samples:
            sample, seconds = self._call(point)
            if seconds / MOST_SECONDS > 2 * sample.load:  # they may have gone into compiling
                sample, seconds = self._call(point)
            if seconds > MOST_SECONDS:  # or into a pause, such as a collection of the compiler's garbage
                sample, seconds = self._call(point)
            self.samples[point] = sample._replace(load=max(sample.load, seconds / MOST_SECONDS))
        return self.samples[point]

    def is_repeatable(self, point: Point) -> bool:
        """Whether a second call at this point has the same count."""
        again, _ = self._call(point)
        return again.value == self.at(point).value

    def affords(self, point: Point, load: float) -> bool:
        """Whether a call at this point may take such a load."""
        allowance = _ALLOWANCE_OF_SMALL_SIZES if max(point) <= _SMALL_SIZE else 1
        lightest = min((sample.load for sample in self.samples.values() if sample.error is None), default=0)
        return load <= max(allowance, 4 * lightest)  # a kernel that starts out heavy may still grow a little

    def climb(self, start: Point, goal: Point) -> Iterator[Point]:
        """Points from `start` to `goal`, for as long as calls are affordable. The sizes grow by equal amounts."""
        point = start
        load = self.at(start).load
        growth = 1.0  # of the load with each unit of size, as if it were exponential
        yield start
        while point != goal:
            step = _step_above(min(size for size, end in zip(point, goal, strict=True) if size != end))
            point = tuple(min(size + step, end) for size, end in zip(point, goal, strict=True))
            if not self.affords(point, load * growth**step):
                return
            last_load = load
            load = self.at(point).load
            growth = max(1.0, load / last_load) ** (1 / step)
            yield point

    def _call(self, point: Point) -> tuple[Sample, float]:
        """A sample whose load leaves out time, and the processor's seconds."""
        start = time.thread_time()
        arguments: tuple[object, ...] = ()
        try:
            arguments = arguments_at(self.make_arguments, dict(zip(self.names, point, strict=True)))
            cost = count(self.kernel, *arguments)
        except NothingCountedError as error:
            remedy = "If only some sizes run compiled code, keep to those with smallest and largest"
            raise NothingCountedError(f"at {self.describe(point)}, {error}. {remedy}") from None
        except (UncountableError, BackendError):
            raise
        except NumbaError as error:
            raise InputError(f"Numba cannot compile the kernel for what make_arguments returns: {error}") from error
        except Exception as error:
            load = math.inf if isinstance(error, MemoryError) else 0
            sample = Sample(None, error.with_traceback(None), load)  # a traceback would keep the arrays alive
        else:
            operations = cost.flops + cost.activations + (cost.bytes_read + cost.bytes_written) / 8
            sample = Sample(int(getattr(cost, self.measure)), None, operations / MOST_OPERATIONS)
        load = max(sample.load, _bytes_of(arguments) / MOST_BYTES, _NEGLIGIBLE_LOAD)
        return sample._replace(load=load), time.thread_time() - start


def arguments_at(make_arguments: Callable[..., object], sizes: dict[str, int]) -> tuple[object, ...]:
    """The kernel's arguments at these sizes. A single one need not be in a tuple."""
    made = make_arguments(**sizes)
    if made is None:
        raise InputError("make_arguments returned None, and must return the kernel's arguments")
    return tuple(made) if isinstance(made, tuple | list) else (made,)


def _names_of_sizes(make_arguments: Callable[..., object]) -> list[str]:
    """The parameters that are sizes: those that can be passed by name, and have no default."""
    try:
        parameters = inspect.signature(make_arguments).parameters.values()
    except (TypeError, ValueError):
        raise InputError(
            f"make_arguments must be a function from sizes to the kernel's arguments, such as {_EXAMPLE}; "
            f"got {type(make_arguments).__name__}"
        ) from None
    named = [each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    names = [each.name for each in named if each.default is each.empty]
    if not names:
        raise InputError(f"make_arguments has no size: give it a named parameter for each, as in {_EXAMPLE}")
    return names


def _step_above(size: int) -> int:
    """How far it is to the next of 4, 5, 6, 8, 10, 13, 16, 20, 25, 32 and so on: three sizes for each doubling."""
    ladder = (round(2 ** (rung / 3)) for rung in itertools.count())
    return next(rung for rung in ladder if rung > size) - size


def _bytes_of(value: object) -> int:
    """The bytes of an array, or of all arrays in a tuple or a list."""
    if isinstance(value, tuple | list):
        return sum(map(_bytes_of, value))
    return getattr(value, "nbytes", 0)
