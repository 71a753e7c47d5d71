"""One namespace for three folders, and the top-level names that two of them were released under.

The code in `instrumentation/` and `experiments/` always runs as `gnn_numba.instrumentation` and
`gnn_numba.experiments`, so nothing in a user's project can take its place. A wheel installs it there. In a checkout,
`load_sibling` finds it.

`import instrumentation` and `import experiments` end in `stand_in`, which gives the user's own module where there is
one, and otherwise ours.
"""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import CodeType, ModuleType


def _load(spec: ModuleSpec) -> None:
    """Run a module in the place of the one that is being imported under its name."""
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    spec.loader.exec_module(module)


def load_sibling(name: str) -> None:
    """Import `gnn_numba.FOLDER` from the folder beside this package."""
    spec = PathFinder.find_spec(name, [str(Path(__file__).parents[1])])
    assert spec is not None
    _load(spec)


def stand_in(name: str) -> None:
    """Finish `import instrumentation` or `import experiments`."""
    theirs = _users_module(name)
    if theirs is not None and theirs.loader is not None:
        _load(theirs)
        return
    ours = importlib.import_module(f"gnn_numba.{name}")
    sys.modules[name] = ours if theirs is None else _SharedPackage(theirs, ours)
    if _Aliases not in map(type, sys.meta_path):
        sys.meta_path.insert(0, _Aliases())


def _users_module(name: str) -> ModuleSpec | None:
    """What Python would import if this project were not installed. A folder without `__init__.py` has no loader."""
    elsewhere = [entry for entry in sys.path if not Path(entry, "gnn_numba", "__init__.py").exists()]
    for finder in sys.meta_path:
        spec = finder.find_spec(name, elsewhere if finder is PathFinder else None)
        if spec is not None and not _is_ours(spec):
            return spec
    return None


def _is_ours(spec: ModuleSpec) -> bool:
    if spec.origin is None:
        return False
    file = Path(spec.origin)
    root = file.parents[1] if file.name == "__init__.py" else file.parent
    return (root / "gnn_numba" / "__init__.py").exists()


class _SharedPackage(ModuleType):
    """A user's folder without `__init__.py`. A name that is not one of its modules is looked up in our package."""

    def __init__(self, theirs: ModuleSpec, ours: ModuleType) -> None:
        super().__init__(theirs.name)
        self.__spec__ = theirs
        self.__package__ = theirs.name
        self.__path__ = list(theirs.submodule_search_locations or ())
        self._ours = ours

    def holds(self, child: str) -> bool:
        """Whether the user has a module of that name here. A folder of results is not one."""
        spec = PathFinder.find_spec(f"{self.__name__}.{child}", self.__path__)
        if spec is None or spec.loader is not None:
            return spec is not None
        return any(any(Path(folder, child).rglob("*.py")) for folder in self.__path__)

    def __getattr__(self, name: str) -> object:
        if self.holds(name) or (name.startswith("__") and name != "__all__"):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(self._ours, name)


class _Aliases(MetaPathFinder):
    """Makes `instrumentation.X` the module `gnn_numba.instrumentation.X`, and not a second copy of it."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        parent_name, _, child = name.rpartition(".")
        parent = sys.modules.get(parent_name)
        if isinstance(parent, _SharedPackage):
            is_alias = not parent.holds(child)
        else:
            is_alias = getattr(parent, "__name__", None) == f"gnn_numba.{parent_name}"
        real = importlib.util.find_spec(f"gnn_numba.{name}") if is_alias else None
        if real is None:
            return None
        spec = ModuleSpec(name, _AliasLoader(), origin=real.origin)
        spec.submodule_search_locations = real.submodule_search_locations
        return spec


class _AliasLoader(Loader):
    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"gnn_numba.{module.__name__}")

    def get_code(self, name: str) -> CodeType:
        """What `python -m NAME` runs."""
        source = f"import runpy; runpy.run_module('gnn_numba.{name}', run_name='__main__', alter_sys=True)"
        return compile(source, name, "exec")
