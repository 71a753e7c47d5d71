"""We are a guest in the user's program, and on their machine."""

import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT, SAMPLE, python, require_extra

pytestmark = pytest.mark.slow
FIT = """
import gnn_numba
data = gnn_numba.read("examples/rings")
model = gnn_numba.GNN()
model.fit(data, data.targets()[0], epochs=2, progress=True)
model.predict(data)
"""


def test_the_start_method_is_still_open_and_no_thread_is_left():
    after = (
        "import multiprocessing, threading; multiprocessing.set_start_method('spawn'); print(threading.active_count())"
    )
    assert python("-c", FIT + after) == "1\n"


def test_pytorch_keeps_its_number_of_threads():
    require_extra("torch", "torch")
    before = "import torch; torch.set_num_threads(1); torch.get_num_threads()"
    assert python("-c", f"{before}{FIT}print(torch.get_num_threads())", NUMBA_NUM_THREADS="2") == "1\n"


INTERRUPTED = """
import signal, sys
from numba.core.codegen import JITCodeLibrary

signal.signal(signal.SIGINT, signal.default_int_handler)
hook = JITCodeLibrary._object_compiled_hook

def interrupted(*args):
    signal.raise_signal(signal.SIGINT)
    return hook(*args)

JITCodeLibrary._object_compiled_hook = staticmethod(interrupted)
from gnn_numba.experiments.cli import main
sys.exit(main(sys.argv[1:]))
"""


def test_ctrl_c_while_llvm_calls_back(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    done = subprocess.run(
        [sys.executable, "-c", INTERRUPTED, "train", SAMPLE], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 130 and "Traceback" not in done.stderr and done.stderr.endswith("interrupted\n")


FROM_A_ZIP = """
import sys
sys.path.insert(0, sys.argv[1])
import numba, numpy as np
from gnn_numba import instrumentation
from gnn_numba.engine import ordering
import gnn_numba.training.losses
assert sys.argv[1] in ordering.__file__ and sys.argv[1] in instrumentation.__file__
assert ordering.counting_argsort(np.array([1, 0]), np.arange(3)).tolist() == [1, 0]
assert instrumentation.count(numba.njit(lambda x: x + x), 1.0).flops == 1
print(sum(ordering._counting_sort.stats.cache_hits.values()))
"""


def test_the_package_runs_from_a_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "package.whl", "w") as archive:
        for file in (file for folder in ("gnn_numba", "instrumentation") for file in (ROOT / folder).rglob("*.py")):
            archive.write(file, file.relative_to(ROOT))
    cache = str(tmp_path / "cache")
    assert [python("-c", FROM_A_ZIP, tmp_path / "package.whl", NUMBA_CACHE_DIR=cache) for _ in range(2)] == [
        "0\n",
        "1\n",
    ]
