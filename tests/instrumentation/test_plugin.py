"""The `flops` fixture, in another project's test run."""

import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow  # each test starts pytest

TEST = """
import numpy as np
from numba import njit

@njit
def kernel(x):
    return ({}).sum()

def test_kernel(benchmark, flops):
    assert flops(kernel, np.ones(10)).result == benchmark(kernel, np.ones(10))
"""


def run(folder, *words):
    alone = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_XDIST")}
    command = [sys.executable, "-m", "pytest", "-q", *words]
    done = subprocess.run(command, cwd=folder, env=alone, capture_output=True, text=True)
    return done.returncode, done.stdout


def test_counts_are_saved_and_a_rise_fails(tmp_path):
    def attempt(expression, *words):
        (tmp_path / "test_mine.py").write_text(TEST.format(expression))
        return run(tmp_path, *words, *["--benchmark-disable"] * (not any("json" in word for word in words)))

    assert "no count for test_kernel" in attempt("2 * x + 1", "--flops-strict")[1]
    assert attempt("2 * x + 1", "--benchmark-json=out.json", "--benchmark-max-time=0.01")[0] == 0
    expected = {"flops": 30, "activations": 0, "bytes_read": 160, "bytes_written": 80, "iterations": 20}
    expected |= {"allocations": 1, "bytes_allocated": 80, "misses_L1": 4, "misses_L2": 4}
    assert json.loads((tmp_path / "out.json").read_text())["benchmarks"][0]["extra_info"] == expected
    status, out = attempt("2 * x * x + 1")
    assert status == 1 and "flops rose from 30 to 40" in out and "test_mine.py" in out
    status, out = attempt("2 * x")
    assert status == 0 and "1 count(s) fell" in out
    assert json.loads((tmp_path / ".flops" / "test_mine.json").read_text()) == {"test_kernel": expected}
    assert attempt("2 * x * x + 1", "--flops-update")[0] == 0
    assert json.loads((tmp_path / ".flops" / "test_mine.json").read_text())["test_kernel"]["flops"] == 40


SLOWDOWNS = """
import os, numpy as np, pytest
from numba import njit

@njit
def columns(a, swapped):
    total = 0.0
    for i in range(len(a)):
        for j in range(len(a)):
            total += a[j, i] if swapped else a[i, j]
    return total

@njit
def triangle(n, quadratic):
    total = 0
    for i in range(n):
        for j in range(i if quadratic else 0):
            total ^= j
    return total

@njit
def scratch(n, within):
    room = np.empty(4)
    for i in range(n):
        room = np.empty(4) if within else room
        room[0] = i
    return room

@njit
def first(a, copies):
    return (a.copy() if copies else a)[0, 0]

@njit
def words(n, _):
    return len(set([str(k) for k in range(n)]))

A = np.ones((100, 100))

@pytest.mark.parametrize(("kernel", "size"), [(columns, A), (triangle, 50), (scratch, 50), (first, A), (words, 200)])
def test_it(flops, kernel, size):
    flops(kernel, size, os.environ["SLOW"] == "1")
"""


def test_each_kind_of_slowdown_fails_and_unchanged_code_passes(tmp_path, monkeypatch):
    (tmp_path / "test_mine.py").write_text(SLOWDOWNS)
    monkeypatch.setenv("SLOW", "0")
    assert run(tmp_path, "-n", "2")[0] == 0
    status, out = run(tmp_path, "--flops-strict")
    assert status == 0 and "fell" not in out
    monkeypatch.setenv("SLOW", "1")
    out = run(tmp_path)[1]
    assert "4 failed, 1 passed" in out
    assert all(f"{name} rose" in out for name in ("misses_L1", "iterations", "allocations", "bytes_allocated"))


MARKED = """
import os, numba, numpy as np, pytest

@pytest.mark.flops(0.5)
class TestBoth:
    @pytest.mark.flops(misses=False)
    def test_it(self, flops):
        assert flops(numba.njit(lambda x: x.sum()), np.ones(int(os.environ["SIZE"]))).result > 1
"""


def test_markers_add_up_and_a_failing_test_saves_nothing(tmp_path, monkeypatch):
    (tmp_path / "test_mine.py").write_text(MARKED)
    for size, status in ((1, 1), (10, 0), (14, 0)):
        monkeypatch.setenv("SIZE", str(size))
        assert run(tmp_path)[0] == status
    assert "misses" not in (tmp_path / ".flops" / "test_mine.json").read_text()


def test_counts_of_release_0_3_guard_what_they_hold(tmp_path):
    saved = json.dumps({"test_kernel": {"flops": 30, "activations": 0, "bytes_read": 160, "bytes_written": 80}})
    (tmp_path / ".flops").mkdir()
    (tmp_path / ".flops" / "test_mine.json").write_text(saved)
    for expression, message in (("2 * x + 1", "1 saved count(s) lack some"), ("2 * x * x + 1", "flops rose from 30")):
        (tmp_path / "test_mine.py").write_text(TEST.format(expression))
        assert message in run(tmp_path, "--benchmark-disable")[1]
    assert (tmp_path / ".flops" / "test_mine.json").read_text() == saved


def test_a_project_without_the_fixture_imports_nothing_heavy(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\ndef test_modules():\n    assert 'gnn_numba.instrumentation.pytest_plugin' in sys.modules\n"
        "    assert not {'numba', 'pandas', 'numpy', 'llvmlite'} & set(sys.modules)\n"
    )
    assert run(tmp_path)[0] == 0 and not (tmp_path / ".flops").exists()


TOLERANT = """
import os, numba, numpy as np, pytest

total = numba.njit(lambda x: x.sum())
scaled = numba.njit(lambda x, tolerance: tolerance * x.sum())
X = np.ones(int(os.environ["SIZE"]))

@numba.njit
def partly(x):
    with numba.objmode():
        print()
    return x.sum()

def test_keyword(flops):
    flops(lambda: [total(X), total(X)], tolerance=0.1)

@pytest.mark.flops(tolerance=0.3)
def test_marker(flops):
    assert flops(scaled, X, tolerance=2.0).result == 2 * len(X)

@pytest.mark.flops(tolerance=1, strict=False)
def test_gaps(flops):
    assert len(flops(partly, X).uncounted) == 1
"""


def test_a_tolerance_on_any_callable(tmp_path, monkeypatch):
    (tmp_path / "test_mine.py").write_text(TOLERANT)
    outcomes = {}
    for size in (100, 95, 120):
        monkeypatch.setenv("SIZE", str(size))
        outcomes[size] = run(tmp_path, "--strict-markers")[1]
    assert "3 passed" in outcomes[100] and "3 passed" in outcomes[95] and "fell" not in outcomes[95]
    assert "1 failed, 2 passed" in outcomes[120]
    assert "flops rose from 200 to 240" in outcomes[120] and "tolerance of 10%" in outcomes[120]


GROUPED = """
import os, numba, numpy as np, pytest

class TestSums:
    @pytest.mark.xdist_group("heavy")
    @pytest.mark.parametrize("address", ["a@b"])
    def test_sum(self, flops, address):
        flops(numba.njit(lambda x: x.sum()), np.ones(int(os.environ["SIZE"])))
"""


def test_a_group_of_xdist_is_no_part_of_the_name(tmp_path, monkeypatch):
    (tmp_path / "test_mine.py").write_text(GROUPED)
    monkeypatch.setenv("SIZE", "10")
    assert run(tmp_path)[0] == 0
    monkeypatch.setenv("SIZE", "20")
    status, out = run(tmp_path, "-n", "1", "--dist", "loadgroup")
    assert status == 1 and "flops rose from 10 to 20" in out
    assert list(json.loads((tmp_path / ".flops" / "test_mine.json").read_text())) == ["TestSums::test_sum[a@b]"]


def test_without_the_jit_the_fixture_skips(tmp_path, monkeypatch):
    (tmp_path / "test_mine.py").write_text(TEST.format("x"))
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    status, out = run(tmp_path)
    assert status == 0 and "1 skipped" in out
