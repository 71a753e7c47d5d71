"""Group a polynomial as a paper would, and write it as text or as LaTeX."""

from collections.abc import Sequence
from typing import Any

import sympy
from sympy import Expr, Symbol

_REPEATS = ("it_f", "it_b", "it_a")
_OF_THE_PENALTY = ("E_R", "E_X", "X_1", "X_4", "E_D", "X_D", "n_D")
_ROWS = ("N", "N_f", "N_b", "E", "E_f", "E_b", *_OF_THE_PENALTY, "S", "K", "N_G", "n_c", "n_t", "n_x")
_HUBS = ("H_in", "H_out", "H_f", "H_b")
_WIDTHS = ("hi_p", "hi", "hi_1", "hi_2", "hi_3", "hg", "hg_1", "hg_2", "hg_3", "s_p", "s_2", "s")
_CHOICES = ("r", "a", "q")
_OUTER_FIRST = tuple(map(Symbol, _REPEATS + _ROWS + _HUBS + _WIDTHS + _CHOICES))
"""The order in which symbols are taken out of sums: how often, on how many rows, how wide, and in which form."""


def grouped(expression: Expr) -> Expr:
    """The same polynomial with its terms gathered, as in E·(2hi·(I + s) + s)."""
    return _gathered(sympy.expand(expression), _OUTER_FIRST)


def _gathered(polynomial: Expr, order: Sequence[Symbol]) -> Expr:
    terms = sympy.Add.make_args(polynomial)
    groups = []
    for position, symbol in enumerate(order):
        having = [term for term in terms if term.has(symbol)]
        if not having:
            continue
        terms = [term for term in terms if not term.has(symbol)]
        content, rest = sympy.Add(*(term / symbol for term in having)).as_content_primitive()
        groups.append(sympy.Mul(content, symbol, _gathered(rest, order[position + 1 :])))
    return sympy.Add(*groups, *terms)


def _rank(expression: Expr) -> int:
    """The place of an expression's outermost symbol in `_OUTER_FIRST`."""
    places = [place for place, symbol in enumerate(_OUTER_FIRST) if expression.has(symbol)]
    return min(places, default=len(_OUTER_FIRST) + expression.is_number)


class Notation:
    """Writes expressions as text. A subclass replaces the signs. Square brackets are 1 if true, and 0 if not."""

    minus = "−"
    times = "·"
    signs = {"==": "=", ">=": "≥", "<=": "≤", "<": "<", ">": ">", "And": "and", "Or": "or"}
    functions = {"ceiling": "⌈{}⌉", "Min": "min({})", "Max": "max({})"}

    def symbol(self, name: str) -> str:
        """A symbol."""
        return name

    def power(self, base: str, exponent: int) -> str:
        """A base that is already written, to a whole power."""
        return base + str(exponent).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))

    def write(self, expression: Any) -> str:
        """An expression of the kinds that the model's formulas have."""
        name = type(expression).__name__
        if expression.is_Symbol:
            return self.symbol(expression.name)
        if expression.is_Add:
            return self._sum(expression)
        if expression.is_Mul or expression.is_Number:
            return self._product(expression)
        if expression.is_Pow:
            return self.power(self._factor(expression.base), expression.exp)
        if expression.is_Piecewise:  # which is always 1 or 0
            return f"[{self.write(expression.args[0].cond)}]"
        if expression.is_Relational:
            return f"{self.write(expression.lhs)} {self.signs[expression.rel_op]} {self.write(expression.rhs)}"
        if name in ("And", "Or"):
            return f" {self.signs[name]} ".join(map(self._factor, expression.args))
        return self.functions[name].format(", ".join(map(self.write, expression.args)))

    def _sum(self, expression: Expr) -> str:
        terms = sorted(expression.as_ordered_terms(), key=lambda term: (term.could_extract_minus_sign(), _rank(term)))
        text = self.write(terms[0])
        for term in terms[1:]:
            if term.could_extract_minus_sign():
                text += f" {self.minus} {self._factor(-term)}"
            else:
                text += f" + {self.write(term)}"
        return text

    def _product(self, expression: Expr) -> str:
        coefficient, factors = expression.as_coeff_mul()
        factors = sorted(factors, key=lambda factor: (factor.is_Add, _rank(factor)))
        text = self.times.join(map(self._factor, factors))
        if abs(coefficient.p) != 1 or not factors:
            text = f"{abs(coefficient.p)}{text}"
        if coefficient.q != 1:
            text += f"/{coefficient.q}"
        return self.minus + text if coefficient < 0 else text

    def _factor(self, expression: Any) -> str:
        text = self.write(expression)
        return f"({text})" if isinstance(expression, sympy.Add | sympy.And | sympy.Or) else text


class _Latex(Notation):
    """For math mode, without packages. Brackets have a fixed size, so that TeX can break a line within them."""

    minus = "-"
    times = r"\,"
    signs = {"==": "=", ">=": r"\ge", "<=": r"\le", "<": "<", ">": ">", "And": r"\land", "Or": r"\lor"}
    functions = {"ceiling": r"\lceil {} \rceil", "Min": r"\min({})", "Max": r"\max({})"}

    def symbol(self, name: str) -> str:
        letters, _, subscript = name.partition("_")
        text = letters if len(letters) == 1 else rf"\mathit{{{letters}}}"
        return f"{text}_{{{subscript}}}" if subscript else text

    def power(self, base: str, exponent: int) -> str:
        return f"{base}^{{{exponent}}}"


TEXT = Notation()
LATEX = _Latex()
