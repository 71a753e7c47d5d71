"""`gnn-numba formula`."""

import re
import sys

import numpy as np
import sympy

from gnn_numba import GNN, Graph
from gnn_numba.instrumentation import formula
from tests.experiments.support import result


def test_the_text_states_the_costs_and_their_padding(cli):
    status, out, _ = cli("formula", "--state-dim", 3)
    assert status == 0
    assert "factored schedule" in out
    assert "s = 3" in out
    assert re.search(r"(?m)^state_projection +1 +2N·hi_p·s$", out)
    assert re.search(r"(?m)^hi_p +hi, padded to whole vectors of 8: 8⌈hi/8⌉$", out)
    assert "E·(s + 24) ≥ 24N" in out


def test_latex_is_ascii_and_balanced(cli):
    status, out, _ = cli("formula", "--kind", "linear", "--latex")
    assert status == 0
    assert out.isascii()
    assert r"loss\_gradient & $1$ & \raggedright $2K\,(2k + 1)$" in out
    assert sorted(re.findall(r"\\begin(\{\w+\})", out)) == sorted(re.findall(r"\\end(\{\w+\})", out))
    assert out.count("{") == out.count("}")


def test_json_gives_the_expressions_of_a_saved_model(cli, tmp_path):
    model = GNN("positional", schedule="table")
    model.fit(Graph([[0, 1], [1, 0]], np.eye(2)), [0.5, 1.5], epochs=0)
    model.save(tmp_path / "model.gnn")

    found = result(cli, "formula", "--model", tmp_path / "model.gnn", "--optimizer", "adam")

    symbols = {name: sympy.Symbol(name) for name in found["symbols"]}
    epoch = sympy.sympify(found["formulas"]["epoch"], locals=symbols)
    assert sympy.expand(epoch - formula(model, optimizer="adam")["epoch"]) == 0
    assert (found["sizes"]["L"], found["sizes"]["M"]) == (2, 1)


def test_without_sympy_it_names_the_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "sympy", None)
    status, _, error = cli("formula")
    assert status == 2
    assert "gnn-numba[sympy]" in error
