"""The arguments of `formula`."""

import sys

import numpy as np
import pytest
from numba import njit

from gnn_numba import GNN, InputError
from gnn_numba.instrumentation import UncountableError, formula
from tests.instrumentation.symbolic.support import spend

KERNEL = (spend, lambda n: n)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        (("model.gnn",), {}, "takes a GNN, or a function .* got str"),
        ((spend,), {}, "needs make_arguments"),
        (KERNEL, {"measure": "seconds"}, "measure must be one of 'flops'"),
        (KERNEL, {"smallest": 0}, "smallest must be a whole number of at least 1"),
        (KERNEL, {"largest": 5}, "largest must be a whole number of at least 12"),
        (KERNEL, {"detailed": True}, "detailed is only for the formula of a model"),
        ((GNN(), lambda n: n), {}, "make_arguments is only for the formula of a kernel"),
        ((GNN(),), {"measure": "bytes_read"}, "the measure of a model must be one of 'flops', 'activations'"),
        ((GNN(),), {"optimizer": "lion"}, "optimizer must be one of"),
    ],
)
def test_a_bad_argument_is_named(arguments, keywords, message):
    with pytest.raises(InputError, match=message):
        formula(*arguments, **keywords)


@pytest.mark.parametrize("arguments", [KERNEL, (GNN(),)])
def test_without_sympy_the_error_names_the_extra(arguments, monkeypatch):
    monkeypatch.setitem(sys.modules, "sympy", None)
    with pytest.raises(ImportError, match=r"pip install 'gnn-numba\[sympy\]'"):
        formula(*arguments)


def test_a_size_at_which_no_compiled_code_runs_is_named():
    def dispatch(x):
        return total(x) if len(x) >= 12 else x.sum()

    total = njit(lambda x: x.sum())
    with pytest.raises(UncountableError, match=r"at n = \d+, dispatch ran no compiled code.*smallest"):
        formula(dispatch, lambda n: np.ones(n))
    assert str(formula(dispatch, lambda n: np.ones(n), smallest=12)) == "n"
