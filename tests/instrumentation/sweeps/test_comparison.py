"""Comparing two runs."""

import pytest

from gnn_numba import InputError
from gnn_numba.instrumentation import compare
from tests.support import SAMPLE

pytestmark = pytest.mark.slow  # counting compiles a second copy of each kernel


def test_compare(tmp_path, cli):
    for name, steps, sizes in (("a", 2, "20,40,80"), ("b", 6, "40,80,160"), ("c", 2, "30")):
        assert cli("sweep", "--vary", f"nodes={sizes}", "--max-iter", steps, "--out", tmp_path / name)[0] == 0
    table = compare(tmp_path / "a", tmp_path / "b").set_index("instruction")
    assert table["flops_ratio"][["adjoint", "output", "penalty_gradient"]].tolist() == [3, 1, 1]
    assert table["flops_a"]["adjoint"] == 2 * 4 * (40 + 80) * (2 * 64 + 8) and set(table["points"]) == {2}
    assert table["flops_b"]["total"] == table["flops_b"].drop("total").sum()
    for schedule in ("table", "factored"):
        cli("profile", SAMPLE, "--schedule", schedule, "--out", tmp_path / schedule)
    status, out, _ = cli("compare", tmp_path / "table", tmp_path / "factored", "--out", tmp_path / "page")
    assert status == 0 and "label_setup" in out and (tmp_path / "page" / "figures" / "comparison.svg").exists()
    for other, message in (("c", "no value of nodes in common"), ("table", "only the first varies"), (".", "none of")):
        with pytest.raises(InputError, match=message):
            compare(tmp_path / "a", tmp_path / other)
