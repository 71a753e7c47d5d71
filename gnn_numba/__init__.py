"""The fixed-point graph neural network of Scarselli et al. (2009), as Numba kernels.

Names are imported when first used, so that the pytest plugin costs other projects nothing at start-up.
"""

import sys
from typing import TYPE_CHECKING

import lazy_loader

from gnn_numba.migrations import MovedModules

if TYPE_CHECKING:
    from .data.dataset import Dataset as Dataset
    from .data.encoding import Encoding as Encoding
    from .data.readers import read as read
    from .engine.diagnosis import Diagnosis as Diagnosis
    from .engine.stopping import Status as Status
    from .errors import BackendError as BackendError
    from .errors import ConvergenceError as ConvergenceError
    from .errors import ConvergenceWarning as ConvergenceWarning
    from .errors import DataWarning as DataWarning
    from .errors import GNNError as GNNError
    from .errors import InputError as InputError
    from .errors import MemoryLimitError as MemoryLimitError
    from .graph import Graph as Graph
    from .model import GNN as GNN
    from .model import load as load
    from .training.gradients import GradientResult as GradientResult

__version__ = "0.4.0"
_HOMES = {
    "data.dataset": ["Dataset"],
    "data.encoding": ["Encoding"],
    "data.readers": ["read"],
    "engine.diagnosis": ["Diagnosis"],
    "engine.stopping": ["Status"],
    "errors": [
        "BackendError",
        "ConvergenceError",
        "ConvergenceWarning",
        "DataWarning",
        "GNNError",
        "InputError",
        "MemoryLimitError",
    ],
    "graph": ["Graph"],
    "model": ["GNN", "load"],
    "training.gradients": ["GradientResult"],
}
__getattr__, __dir__, _ = lazy_loader.attach(__name__, ["instrumentation", "reference"], _HOMES)
__all__ = sorted(name for names in _HOMES.values() for name in names)
sys.meta_path.append(MovedModules())
