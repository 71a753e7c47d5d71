"""Ways to reach a fixed point.

To add one, write NAME.py here with `SOLVER: type[Solver]` (see `plain.py`), and add NAME to `SOLVERS` in
`gnn_numba/options.py`. It is then an option of `GNN` and a flag of the commands.
"""

import functools
import importlib

from gnn_numba.engine.protocols import Solver


@functools.cache
def solver_named(name: str) -> type[Solver]:
    return importlib.import_module(f"{__name__}.{name.replace('-', '_')}").SOLVER
