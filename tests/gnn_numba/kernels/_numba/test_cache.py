import subprocess
import sys

import pytest

from tests.support import ROOT, python

SMALL = """
import numpy as np
from gnn_numba.kernels.cpu import reductions
from gnn_numba.kernels.cpu.device import CpuDevice
for dtype in {}:
    device, new = CpuDevice(dtype), np.full((3, 1), 5, dtype)
    assert device.residual(device.plan(3), device.work(device.zeros((1,)), 1, 3), new - 2, new, 4, 0) == (2, 5, 8)
print(sum(reductions.residual.stats.cache_hits.values()))
"""


@pytest.mark.slow
def test_the_cache_survives_a_race_and_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    racers = [
        subprocess.Popen([sys.executable, "-c", SMALL.format([dtype])], cwd=ROOT, stdout=subprocess.DEVNULL)
        for dtype in ("f", "d")
    ]
    assert [racer.wait() for racer in racers] == [0, 0]
    assert python("-c", SMALL.format(["f", "d"])) == "2\n"
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    assert [python("-c", SMALL.format(["f"])) for _ in range(2)] == ["0\n", "1\n"]


@pytest.mark.slow
def test_kernels_run_without_a_writable_cache_or_avx(tmp_path):
    (tmp_path / "file").touch()
    nowhere = {
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    code = "from tests.support import *; check_reference(REFERENCE[3], 'float32'); print('right')"
    assert python("-c", code, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="", **nowhere) == "right\n"


@pytest.mark.slow
def test_a_zeroed_sector_in_the_cache_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    python("-c", SMALL.format(["f"]))
    (path,) = tmp_path.rglob("*residual*.nbc")
    content = bytearray(path.read_bytes())
    code = content.index(b"\x7fELF") + 512  # within machine code, where the file still unpickles
    content[code : code + 512] = bytes(512)
    path.write_bytes(content)
    assert [python("-c", SMALL.format(["f"])) for _ in range(2)] == ["0\n", "1\n"]


PRODUCT = """
import numpy as np
from gnn_numba.kernels.cpu.memory import view
from gnn_numba.kernels.cpu.products import multiply
from gnn_numba.kernels.jit import kernel

def product(out, rows, x, w):
    multiply(view(out), view(out), view(rows), view(x), w, len(x))

out, x, w = np.zeros((9, 8)), np.arange(18.0).reshape(9, 2), np.arange(16.0).reshape(2, 8)
kernel(product, cache=False)(out, np.arange(9, dtype=np.int32), x, w)
assert (out == x @ w).all()
print(sum(multiply.stats.cache_hits.values()))
"""


@pytest.mark.slow
def test_a_new_kernel_finds_the_cached_routine_that_another_process_compiled(tmp_path):
    assert [python("-c", PRODUCT, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)] == ["0\n", "1\n"]


HOSTILE = """
import errno, os, sys
import gnn_numba.kernels.cpu.launches

def refuse(event, args):
    writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR) or event == "os.mkdir"
    if event == "fcntl.flock":
        raise OSError(errno.ENOLCK, "No locks available")
    if writes and "read-only" in sys.argv:
        raise OSError(errno.EROFS, "Read-only file system")

sys.addaudithook(refuse)
"""


@pytest.mark.slow
def test_a_full_cache_is_read_without_a_lock_or_the_right_to_write(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    code = HOSTILE + SMALL.format(["f"])
    assert [python("-B", "-c", code, how) for how in ("no locks", "no locks", "read-only")] == ["0\n", "1\n", "1\n"]


NAMESAKES = """
import sys
from gnn_numba.kernels import jit

def adding(amount):
    @jit.routine
    def add(x):
        return x + amount

    return jit.kernel(jit.named(f"add_{amount}")(lambda x: add(x)))

print([adding(int(amount))(0) for amount in sys.argv[1:]])
"""


@pytest.mark.slow
def test_routines_of_one_name_that_two_processes_compiled_stay_apart(tmp_path, monkeypatch):
    """As are those of `table.transition` and `packed.transition`, whose arguments have the same types too."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    (tmp_path / "add.py").write_text(NAMESAKES)
    found = [python(tmp_path / "add.py", *amounts) for amounts in ([1], [2], [1, 2])]
    assert found == ["[1]\n", "[2]\n", "[1, 2]\n"]
