"""`gnn-numba compile`."""

import pytest

from tests.support import SAMPLE, python

WITHOUT_COMPILING = """
import sys
from gnn_numba.experiments.cli import main
from gnn_numba.kernels import progress
progress.compiling = lambda name: print("compiled", name)
data, model = sys.argv[1:]
for flags in (["--batch-size", "8"], ["--dropout", "0.5", "--aggregation", "mean", "--hidden", "4,4"], []):
    main(["train", data, "--epochs", "3", "--out", model, *flags])
main(["evaluate", model, data])
"""


@pytest.mark.slow
def test_no_later_command_compiles(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    python("-m", "gnn_numba", "compile", "--kind", "nonlinear", **cache)
    printed = python("-c", WITHOUT_COMPILING, SAMPLE, tmp_path / "model", **cache)
    assert "accuracy" in printed and "compiled" not in printed
