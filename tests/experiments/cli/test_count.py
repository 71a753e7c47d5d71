"""`gnn-numba count`, in a process of its own."""

import subprocess

import pandas as pd
import pytest

from tests.support import COMMAND

pytestmark = pytest.mark.slow

SCRIPT = """
import os, sys
import numpy as np
from numba import njit
from beside import SIZE

@njit
def double(x):
    return 2 * x  # <script>alert(1)</script> t_R

if __name__ == "__main__":
    os.chdir("/")
    print(sys.argv[1:], double(np.ones(SIZE)).sum())
    if "raise" in sys.argv:
        raise OSError("its own")
    sys.exit(3 if "exit" in sys.argv else None)
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "mine.py").write_text(SCRIPT)
    (tmp_path / "beside.py").write_text("SIZE = 1234")
    return lambda *words: subprocess.run([*COMMAND, "count", *words], cwd=tmp_path, capture_output=True, text=True)


def test_a_script_with_its_own_flags_and_a_page(run, tmp_path):
    done = run("--out", "page", "mine.py", "--out", "x", "--hidden", "1", "2")
    assert (
        done.returncode == 0 and "['--out', 'x', '--hidden', '1', '2'] 2468.0" in done.stdout and "1,234" in done.stdout
    )
    assert pd.read_csv(tmp_path / "page" / "lines.csv")[["line", "flops"]].to_numpy().tolist() == [[9, 1234]]
    page = (tmp_path / "page" / "report.html").read_text()
    assert "    return 2 * x  # &lt;script&gt;alert(1)&lt;/script&gt; t_R" in page and "<script" not in page


def test_the_programs_end_is_its_own(run):
    done = run("-m", "mine", "exit")
    assert done.returncode == 3 and "1,234" in done.stdout
    done = run("mine.py", "raise")
    assert done.returncode == 1 and "1,234" in done.stdout and "OSError: its own" in done.stderr
    assert "runpy" not in done.stderr


LATE = """
import concurrent.futures, sys, threading, mine, numpy
idle = concurrent.futures.ThreadPoolExecutor(1)
idle.submit(int)
threading.Timer(0.2, mine.double, [numpy.ones(4321)]).start()
sys.stdout = open("log.txt", "w")
sys.stdout.close()
"""


def test_threads_may_outlast_the_script_which_may_close_its_output(run, tmp_path):
    (tmp_path / "late.py").write_text(LATE)
    done = run("late.py")
    assert done.returncode == 0 and "4,321" in done.stdout, done.stderr


@pytest.mark.parametrize(("words", "message"), [(["no.py"], "no script no.py"), (["beside.py"], "ran no compiled")])
def test_nothing_to_count(run, words, message):
    done = run(*words)
    assert done.returncode == 2 and message in done.stderr and done.stderr.count("\n") == 1


def test_a_script_that_wraps_its_output_and_works_on_integers(tmp_path):
    (tmp_path / "s.py").write_text(
        "import io, sys, numba\n"
        "sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding='utf-8')\n"
        "def light(n): return n\n"
        "def heavy(n): return sum(range(n))\n"
        "print('got', numba.njit(light)(1), numba.njit(heavy)(10))\n"
    )
    out = subprocess.run([*COMMAND, "count", tmp_path / "s.py"], capture_output=True, text=True, check=True).stdout
    assert out.startswith("got 1 45") and out.index("heavy") < out.index("light")
