"""The costs that users have declared for code that the counter cannot see."""

import inspect
import numbers
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from gnn_numba.errors import InputError

from . import tally

Amount: TypeAlias = float | Callable[..., float]
"""A number, or a function that gives one from a call's arguments."""


def _signature(function: Callable) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # as for a C function
        return None


def _most_arguments(function: Callable) -> int | None:
    """How many positional arguments a function takes, or None if any number will do."""
    signature = _signature(function)
    kinds = [each.kind for each in signature.parameters.values()] if signature else [inspect.Parameter.VAR_POSITIONAL]
    if inspect.Parameter.VAR_POSITIONAL in kinds:
        return None
    return sum(kind < inspect.Parameter.VAR_POSITIONAL for kind in kinds)


class Declaration:
    """The cost of each call of one function."""

    def __init__(self, function: Callable, amounts: dict[str, Amount], is_c_function: bool) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__)
        self._signature = None if is_c_function else _signature(function)
        self._amounts = amounts
        self._arguments_taken = {name: _most_arguments(amount) for name, amount in amounts.items() if callable(amount)}
        for name, amount in amounts.items():
            if not callable(amount):
                self._checked(name, amount)

    def _checked(self, measure: str, value: Any) -> int:
        is_number = isinstance(value, numbers.Real)
        if not (is_number and 0 <= value < 2**62):
            raise InputError(f"the declared {measure} of {self.name} must be a number of at least 0; got {value!r}")
        return round(value)

    def _evaluate(self, measure: str, args: tuple) -> int:
        amount = self._amounts[measure]
        if not callable(amount):
            return self._checked(measure, amount)
        try:
            value = amount(*args[: self._arguments_taken[measure]])
        except Exception as error:
            raise InputError(f"the declared {measure} of {self.name} raised {error!r}") from error
        return self._checked(measure, value)

    def positional(self, args: tuple, keywords: dict[str, object]) -> tuple:
        """A call's arguments in the order of the function's parameters, with their defaults."""
        if self._signature is None:
            return args
        bound = self._signature.bind(*args, **keywords)
        bound.apply_defaults()
        return bound.args

    def row(self, args: tuple) -> np.ndarray:
        """The cost of a call with these positional arguments, as a row of the tally."""
        row = tally.new_row()
        row[: len(tally.DECLARABLE)] = [self._evaluate(measure, args) for measure in tally.DECLARABLE]
        row[tally.DECLARED] = 1
        return row

    def charge(self, args: tuple, keywords: dict[str, object]) -> None:
        """Charge a call to the current site, and count it as the function's own for a bound on it."""
        row = self.row(self.positional(args, keywords))
        tally.charge(row)
        tally.note_within(tally.Site("", 0, self.name), row)


# The declarations, by each of the things that a call can be recognised by.
BY_FUNCTION: dict[object, Declaration] = {}
"""By the function itself, for those that Numba can compile a call of."""
BY_ADDRESS: dict[int, Declaration] = {}
"""By the address of a C function."""
BEHIND_TRIPWIRE: dict[int, int] = {}
"""The address of a C function, by that of the tripwire that stands in for it within a block."""
