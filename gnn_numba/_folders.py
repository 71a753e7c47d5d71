"""In a checkout, `gnn_numba.instrumentation` and `gnn_numba.experiments` are the folders beside this package."""

import importlib.util
import sys
from importlib.machinery import PathFinder
from pathlib import Path


def load_sibling(name: str) -> None:
    """Run the folder of this name in the place of the module that is being imported."""
    spec = PathFinder.find_spec(name, [str(Path(__file__).parents[1])])
    assert spec is not None and spec.loader is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
