"""What is printed is the expression."""

import re

import pytest
import sympy

from gnn_numba import GNN
from gnn_numba.instrumentation import formula
from gnn_numba.instrumentation.symbolic.notation import LATEX, TEXT, grouped

E, N, hi, it_f, s = sympy.symbols("E N hi it_f s")


@pytest.mark.parametrize(
    ("expression", "text", "latex"),
    [
        (grouped(2 * E * s**2 + E * s), "E·s·(2s + 1)", r"E\,s\,(2s + 1)"),
        (grouped(it_f * N * hi - 3 * it_f), "it_f·(N·hi − 3)", r"\mathit{it}_{f}\,(N\,\mathit{hi} - 3)"),
        (8 * sympy.ceiling(s / 8), "8⌈s/8⌉", r"8\lceil s/8 \rceil"),
        (sympy.Piecewise((1, sympy.Ge(E, N**2)), (0, True)), "[E ≥ N²]", r"[E \ge N^{2}]"),
    ],
)
def test_expressions_read_as_in_a_paper(expression, text, latex):
    assert TEXT.write(expression) == text
    assert LATEX.write(expression) == latex


@pytest.mark.parametrize("kind", ["nonlinear", "linear", "positional"])
def test_the_text_of_each_cost_parses_back_to_it(kind):
    costs = formula(GNN(kind), detailed=True)
    symbols = {symbol.name: symbol for symbol in costs.symbols}
    for cost in costs.abbreviated.values():
        python = TEXT.write(cost).replace("·", "*").replace("−", "-").replace("²", "**2")
        python = re.sub(r"\b(\d+)(?=[A-Za-z(])", r"\1*", python)
        assert sympy.expand(eval(python, dict(symbols)) - cost) == 0
