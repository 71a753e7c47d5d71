"""The CUDA backend. Importing this package does not import CUDA; `open_cuda` does."""

import importlib.util
import os
from typing import TYPE_CHECKING

import numpy as np

from gnn_numba.errors import BackendError, option

if TYPE_CHECKING:
    from gnn_numba.kernels.cuda.device import CudaDevice

_INSTALL = "in the project's folder, run pip install '.[cuda12]' or '.[cuda13]'"
CHOICE = "GNN_NUMBA_GPU"
"""The environment variable that holds the number of the GPU to use."""
_PLACE_ON_HOST = ("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "MV2_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID")


def chosen_gpu(count: int, selected: int | None = None) -> int | None:
    """Which of `count` GPUs to use: the user's choice, else the caller's, else this MPI rank's turn, else None."""
    choice = os.environ.get(CHOICE)
    if choice is not None:
        if not (choice.isdecimal() and int(choice) < count):
            raise BackendError(f"--gpu or {CHOICE} asks for GPU {choice}, but this process sees {count}, from 0")
        return int(choice)
    if selected is not None:
        return selected
    for name in _PLACE_ON_HOST:
        place = os.environ.get(name, "")
        if place.isdecimal():
            return int(place) % count
    return None


def open_cuda(dtype: str) -> "CudaDevice":
    """The GPU (or the simulator, under NUMBA_ENABLE_CUDASIM=1), or one message that says what is missing."""
    if importlib.util.find_spec("numba_cuda") is None:
        raise BackendError(
            f"{option('backend', 'cuda')} needs the cuda extra: {_INSTALL}, or use {option('backend', 'cpu')}"
        )
    from numba import config

    if not config.ENABLE_CUDASIM and np.lib.NumpyVersion(np.__version__) >= "2.5.0.dev0":
        raise BackendError(f"numba-cuda cannot compile with NumPy {np.__version__}, and needs numpy<2.5: {_INSTALL}")
    try:
        from numba import cuda

        reason = "" if cuda.is_available() else "no NVIDIA GPU or driver was found"
    except Exception as error:  # the driver's bindings raise their own kinds
        reason = " ".join(str(error).split())[:200]
    if reason:
        raise BackendError(
            f"{option('backend', 'cuda')} cannot run: {reason}. Check nvidia-smi, or use {option('backend', 'cpu')}"
        )
    from gnn_numba.kernels.cuda.device import CudaDevice

    return CudaDevice(dtype)
