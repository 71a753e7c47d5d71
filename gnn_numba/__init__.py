"""The fixed-point graph neural network of Scarselli et al. (2009), as Numba kernels."""

from gnn_numba.data.dataset import Dataset
from gnn_numba.data.encoding import Encoding
from gnn_numba.data.readers import read
from gnn_numba.engine.diagnosis import Diagnosis
from gnn_numba.engine.stopping import Status
from gnn_numba.errors import (
    BackendError,
    ConvergenceError,
    ConvergenceWarning,
    DataWarning,
    GNNError,
    InputError,
    MemoryLimitError,
)
from gnn_numba.graph import Graph
from gnn_numba.model import GNN, load
from gnn_numba.training.passes import GradientResult

__version__ = "0.2.0"
__all__ = [
    "GNN",
    "BackendError",
    "ConvergenceError",
    "ConvergenceWarning",
    "DataWarning",
    "Dataset",
    "Diagnosis",
    "Encoding",
    "GNNError",
    "GradientResult",
    "Graph",
    "InputError",
    "MemoryLimitError",
    "Status",
    "load",
    "read",
]
