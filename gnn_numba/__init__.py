"""The fixed-point graph neural network of Scarselli et al. (2009), as Numba kernels."""

from gnn_numba.dataset import Dataset
from gnn_numba.diagnosis import Diagnosis
from gnn_numba.epoch import Status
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
from gnn_numba.model import GNN, GradientResult, load
from gnn_numba.readers import read

__version__ = "0.1.0"
__all__ = [
    "GNN",
    "BackendError",
    "ConvergenceError",
    "ConvergenceWarning",
    "DataWarning",
    "Dataset",
    "Diagnosis",
    "GNNError",
    "GradientResult",
    "Graph",
    "InputError",
    "MemoryLimitError",
    "Status",
    "load",
    "read",
]
