"""A counted call gives the ordinary result, or an error. It leaves Numba's disk cache alone."""

import types

import numba
import numpy as np
import pytest

from gnn_numba.instrumentation import UncountableError, count
from tests.support import python

pytestmark = pytest.mark.slow
SOURCE = """
SCALE, TABLE = 1.5, np.array([1.0, 2.0])
helper = numba.njit(lambda x: x + 1.0)
by_callee = numba.njit(lambda x: x * SCALE)
by_overload = numba.extending.register_jitable(lambda x: x * SCALE)
by_ufunc = numba.vectorize(["f8(f8)"])(lambda x: x * SCALE)
kernel = numba.njit(lambda x: {})
"""
CHANGES = {
    "x * SCALE": "SCALE = 2.5",
    "by_callee(x)": "SCALE = 2.5",
    "by_overload(x)": "SCALE = 2.5",
    "by_ufunc(x)": "SCALE = 2.5",
    "x * settings.SCALE": "settings.SCALE = 2.5",
    "x * TABLE[int(x) % 2]": "TABLE[0] = 7",
    "helper(x)": "helper = numba.njit(lambda x: x * 9.0)",
}


def program(expression):
    settings = types.ModuleType("settings")
    settings.SCALE = 1.5
    exec(SOURCE.format(expression), scope := {"np": np, "numba": numba, "settings": settings, "__name__": "theirs"})
    return scope


@pytest.mark.parametrize("expression", CHANGES)
def test_a_value_that_has_changed_since_the_compilation(expression):
    unchanged, changed = program(expression), program(expression)
    assert unchanged["kernel"](2.0) == changed["kernel"](2.0) == count(unchanged["kernel"], 2.0).result
    exec(CHANGES[expression], changed)
    with pytest.raises(UncountableError, match=f"{CHANGES[expression].split()[0].removesuffix('[0]')} has changed"):
        count(changed["kernel"], 2.0)


@pytest.mark.parametrize("expression", ["x * SCALE", "by_callee(x)"])
def test_a_value_that_changes_between_a_count_and_the_first_ordinary_call(expression):
    scope = program(expression)
    assert count(scope["kernel"], 2.0).result == 3
    scope["SCALE"] = 2.5
    assert scope["kernel"](2.0) == count(scope["kernel"], 2.0).result == 5


CACHED = """
import sys
import numpy as np
from numba import njit
from numba.extending import overload, register_jitable

SCALE = 2.0

def shift(x):
    pass

@overload(shift, jit_options={"cache": True})
def _shift(x):
    return lambda x: x + 1.0

@register_jitable(cache=True)
def double(x):
    return x * SCALE

kernel = njit(lambda x: double(shift(x)))
if "count" in sys.argv:
    from gnn_numba.instrumentation import count
    print(count(kernel, 1.0).flops)
else:
    print(kernel(1.0))
"""


def test_the_disk_cache_of_an_overload_is_neither_written_nor_read(tmp_path):
    (tmp_path / "theirs.py").write_text(CACHED)

    def run(how):
        return python(tmp_path / "theirs.py", how, NUMBA_CACHE_DIR=str(tmp_path / "cache"))

    assert run("count") == "2\n" and not list(tmp_path.rglob("*.nb?"))
    assert run("plain") == "4.0\n" and list(tmp_path.rglob("*.nbc"))
    assert run("count") == "2\n"


def test_a_twin_follows_recompile():
    steps = 2

    @numba.njit
    def double(x):
        for _ in range(steps):
            x *= 2
        return x

    assert double(1.0) == count(double, 1.0).result == 4
    steps = 3
    assert double(1.0) == count(double, 1.0).result == 4
    double.recompile()
    cost = count(double, 1.0)
    assert (double(1.0), cost.result, cost.flops) == (8, 8, 3)
