"""`counting` and `count`: what a program executes in compiled code."""

import dataclasses
import inspect
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gnn_numba.errors import InputError

from . import availability, python_calls, tally
from .blocks import Block
from .cache import Cache, checked_cache
from .cost import (
    Cost,
    NothingCountedError,
    UncountableError,
    open_cost,
    refusal_of_gaps,
    settle,
)

_WHAT_IS_SEEN = (
    "The counter sees calls from Python into @njit, @vectorize, @guvectorize, @stencil and jitclasses, and not NumPy's "
    "own work"
)


@contextmanager
def _counting(block: Block, strict: bool, if_nothing_ran: str) -> Iterator[Cost]:
    interception = availability.hooks().installed()
    cost = open_cost(block)
    try:
        with interception, block, python_calls.watched():
            yield cost
    finally:
        settle(cost)
    if not (block.by_entry or len(cost.uncounted)):
        raise NothingCountedError(f"{if_nothing_ran}. {_WHAT_IS_SEEN}")
    if strict and len(cost.uncounted):
        raise refusal_of_gaps(cost.uncounted)


@contextmanager
def counting(*, cache: Cache | None = None, strict: bool = True) -> Iterator[Cost]:
    """Count every call from Python into compiled Numba code, for the length of a `with` block.

    Results and exceptions are as usual, but each call runs on one thread. NumPy's work outside compiled code is not
    counted. Blocks can nest, and calls from other threads count too: docs/counting.md has the rules.

    Args:
        cache: a hierarchy of caches to simulate. It starts empty, and gives `cost.misses`.
        strict: if False, operations of unknown cost are listed in `cost.uncounted`, and are no error.

    Yields:
        The `Cost`. It is complete when the block ends, even if that is by an exception.

    Raises:
        UncountableError: at the end of the block, if no compiled code ran, or an operation of unknown cost did.
        BackendError: if the counter cannot work with the installed Numba.

    Examples:
        >>> import numpy as np
        >>> from numba import njit
        >>> @njit
        ... def smooth(x):
        ...     return (x[:-1] + x[1:]) / 2
        >>> with counting() as cost:
        ...     twice = smooth(smooth(np.arange(101.0)))
        >>> cost.by_function[["function", "calls", "flops", "iterations", "allocations"]]
          function  calls  flops  iterations  allocations
        0   smooth      2    398         199            2
    """
    with _counting(Block(checked_cache(cache)), strict, "no compiled code ran in the counting() block") as cost:
        yield cost


def count(kernel: Callable[..., object], /, *args: object, **keywords: object) -> Cost:
    """Call any function once, and return its result and what it executed in compiled Numba code.

    It is `counting` for one call. The function does its work as usual: it changes its arguments, and its exceptions
    pass through.

    Raises:
        UncountableError: if it ran no compiled code, or an operation of unknown cost. The message gives the line.
        BackendError: if the counter cannot work with the installed Numba.

    Examples:
        >>> import numpy as np
        >>> from numba import njit
        >>> @njit
        ... def dot(x, y):
        ...     total = 0.0
        ...     for i in range(len(x)):
        ...         total += x[i] * y[i]
        ...     return total
        >>> cost = count(dot, np.ones(100), np.ones(100))
        >>> cost.flops, cost.bytes_read
        (200, 1600)
    """
    return count_call(kernel, args, keywords)


def count_call(
    function: Callable[..., object],
    args: tuple[object, ...],
    keywords: dict[str, object],
    strict: bool = True,
    block: Block | None = None,
) -> Cost:
    """`count`, with the `strict` of `counting`, in a new block or in the one given."""
    name = getattr(function, "__name__", type(function).__name__)
    if not callable(function):
        raise InputError(f"count takes a function and its arguments, as in count(f, x), and got a {name}")
    if_nothing_ran = f"{name} ran no compiled code. If Numba can compile it, try count(njit({name}), ...)"
    with _counting(block or Block(), strict, if_nothing_ran) as cost:
        owner = getattr(function, "__self__", None)
        if availability.hooks().is_compiled(owner):  # a method such as `reduce`, bound before the hooks were in place
            function = getattr(owner, name)
        result = function(*args, **keywords)
        if inspect.isgenerator(result):
            raise UncountableError(
                f"{name} returns a generator, which does its work only as it is consumed. "
                f"Consume it under the counter, as in count(lambda: list({name}(...)))"
            )
    is_all_compiled = availability.hooks().is_compiled(function) and cost.uncounted.empty
    return dataclasses.replace(cost, result=result, share_outside=0.0 if is_all_compiled else cost.share_outside)


def count_by_function(
    function: Callable[..., object], args: tuple[object, ...], measure: str
) -> tuple[int, Counter[str]]:
    """One measure of a call: in all, and for each compiled function that ran, with its callees, whoever called it."""
    column = tally.followed[0] = tally.MEASURES.index(measure)
    block = Block()
    cost = count_call(function, args, {}, block=block)
    of_functions: Counter[str] = Counter()
    from_python: Counter[str] = Counter()  # which also has ufuncs' loops, and what was declared
    called_as = {entry.site[:2]: entry.site.operation for entry in block.by_entry}  # as an inherited method is
    for site, row in block.by_site.items():
        if row[tally.ENTERED]:
            without_class = site.operation.rpartition(".")[2]
            for name in dict.fromkeys([site.operation, without_class, called_as.get(site[:2], without_class)]):
                of_functions[name] += int(row[tally.WITHIN])
    for entry, row in block.by_entry.items():
        from_python[entry.site.operation] += int(row[column])
    for name, amount in from_python.items():
        of_functions[name] = max(of_functions[name], amount)
    return getattr(cost, measure), of_functions
