"""A bound as a user writes it, such as "n**2 * log(n) + m". It is parsed, and never run as code."""

import ast
import functools
import itertools
from collections.abc import Callable

import numpy as np
import pandas as pd

from gnn_numba.errors import InputError

_OPERATORS = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power}
_OF_ONE: dict[str, Callable[..., np.ndarray]] = {"log": np.log, "log2": np.log2, "log10": np.log10, "sqrt": np.sqrt}
_OF_SEVERAL = {"min": np.minimum, "max": np.maximum}
_MOST_TERMS = 64
_LONGEST = 200  # characters


class Bound:
    """A bound at some points, which have a column for each size. Raises InputError unless it is positive at all."""

    def __init__(self, function: str, text: object, points: pd.DataFrame) -> None:
        self._subject = f"the bound of {function}, {text!r},"
        self._points = points
        if not isinstance(text, str) or len(text) > _LONGEST:
            raise InputError(f"{self._subject} must be a text of at most {_LONGEST} characters, such as 'n * log(n)'")
        self.text = text.strip()
        try:
            tree = ast.parse(self.text.replace("^", "**"), mode="eval").body
        except (SyntaxError, ValueError):
            raise InputError(f"{self._subject} is no expression: write it as in 'n**2 * log(n) + m'") from None
        with np.errstate(all="ignore"):
            self.values = self._value(tree)
            terms = self._terms(tree)
        is_bad = ~(np.isfinite(self.values) & (self.values > 0))
        if is_bad.any():
            place = ", ".join(f"{name} = {size}" for name, size in points[is_bad].iloc[0].items())
            raise InputError(
                f"{self._subject} is {self.values[is_bad][0]:g} at {place}, and must be positive and finite"
            )
        self.terms = terms if all((term > 0).all() for term in terms) else [self.values]
        """The values of each term, where the bound is a sum or a maximum."""

    def _value(self, node: ast.expr) -> np.ndarray:
        match node:
            case ast.Constant(value=int() | float() as number):
                return np.full(len(self._points), float(number))
            case ast.Name(id=name) if name in self._points:
                return self._points[name].to_numpy(float)
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)](self._value(left), self._value(right))
            case ast.Call(ast.Name(id=name), [argument], []) if name in _OF_ONE:
                return _OF_ONE[name](self._value(argument))
            case ast.Call(ast.Name(id=name), [_, _, *_] as arguments, []) if name in _OF_SEVERAL:
                return functools.reduce(_OF_SEVERAL[name], map(self._value, arguments))
        raise InputError(
            f"{self._subject} has {ast.unparse(node)}. A bound can have numbers, the sizes {', '.join(self._points)}, "
            f"the operators + - * / **, and the functions {', '.join(_OF_ONE | _OF_SEVERAL)}"
        )

    def _terms(self, node: ast.expr) -> list[np.ndarray]:
        """Terms whose sum is of the order of an expression, with its products multiplied out."""
        match node:
            case ast.BinOp(left, ast.Add(), right):
                return self._terms(left) + self._terms(right)
            case ast.Call(ast.Name(id="max"), arguments):
                return [term for argument in arguments for term in self._terms(argument)]
            case ast.BinOp(left, ast.Sub(), ast.Constant()):
                return self._terms(left)
            case ast.BinOp(left, ast.Pow(), ast.Constant() as power):  # (n + m)² is of the order of n² + m²
                return [term ** self._value(power) for term in self._terms(left)]
            case ast.BinOp(left, ast.Div(), right):
                return [term / self._value(right) for term in self._terms(left)]
            case ast.BinOp(left, ast.Mult(), right):
                pairs = list(itertools.product(self._terms(left), self._terms(right)))
                if len(pairs) <= _MOST_TERMS:
                    return [a * b for a, b in pairs]
        return [self._value(node)]
