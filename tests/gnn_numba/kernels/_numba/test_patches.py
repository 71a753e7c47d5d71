"""Numba's private names stay in their folders, and the model runs without the patches that use them."""

import ast

import pytest

from gnn_numba.kernels._numba import patches, support
from tests.support import ROOT, python

DOCUMENTED = {"numba", "numba.extending", "numba.types", "numba.typed", "numba.experimental", "numba.cuda"}
MAY_USE_PRIVATE_NAMES = ROOT / "gnn_numba" / "kernels" / "_numba", ROOT / "instrumentation" / "counter"


def private_imports(path):
    """What a file imports from Numba beyond its documented modules."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            imported = [(alias.name, "") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imported = [(node.module or "", alias.name) for alias in node.names]
        else:
            continue
        for module, name in imported:
            if module.split(".")[0] == "numba" and (module not in DOCUMENTED or name.startswith(("_", "core"))):
                yield f"{module}.{name}"


def test_private_names_are_imported_in_two_folders_only():
    sources = [path for top in ("gnn_numba", "instrumentation", "experiments") for path in (ROOT / top).rglob("*.py")]
    using = {path.parent for path in sources if any(private_imports(path))}
    assert using >= set(MAY_USE_PRIVATE_NAMES)
    assert [folder for folder in using if not any(map(folder.is_relative_to, MAY_USE_PRIVATE_NAMES))] == []


def test_every_patch_fits_a_tested_numba():
    if not support.is_tested():
        pytest.skip("this Numba is newer than any that has been tested")
    assert patches.PATCHED


def test_a_method_that_is_gone_or_has_changed_is_a_misfit():
    class Library:
        def finalize(self, new_parameter):
            pass

    support.require_methods(Library, finalize=1)
    for methods in ({"finalize": 0}, {"optimise": 0}):
        with pytest.raises(support.MisfitError):
            support.require_methods(Library, **methods)


UNPATCHED = """
import numba, pytest
numba.__version__ = "0.99.0"
from gnn_numba import BackendError, instrumentation
from gnn_numba.kernels._numba import patches
from tests.support import REFERENCE, check_reference
assert not patches.PATCHED
check_reference(next(path for path in REFERENCE if path.stem.startswith("linear")), "float32", schedule="table")
with pytest.raises(BackendError, match="Training and prediction work without it"):
    instrumentation.count(numba.njit(lambda x: x + x), 1.0)
print("right")
"""


@pytest.mark.slow
def test_the_model_runs_on_an_unknown_numba_without_any_patch():
    assert python("-c", UNPATCHED) == "right\n"
