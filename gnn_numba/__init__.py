"""The fixed-point graph neural network of Scarselli et al. (2009), as Numba kernels."""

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

__version__ = "0.1.0"
__all__ = [
    "GNN",
    "BackendError",
    "ConvergenceError",
    "ConvergenceWarning",
    "DataWarning",
    "Diagnosis",
    "GNNError",
    "GradientResult",
    "Graph",
    "InputError",
    "MemoryLimitError",
    "Status",
    "load",
]
