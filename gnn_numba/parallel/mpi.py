"""The ranks of an MPI communicator, as a `Communicator`."""

import math
import os
import socket
import sys
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import TYPE_CHECKING

import numba
import numpy as np

from gnn_numba.engine.protocols import Communicator, T
from gnn_numba.errors import BackendError, GNNError, InputError
from gnn_numba.kernels.cpu.launches import start_threads

if TYPE_CHECKING:
    from mpi4py.MPI import Comm


def load_mpi() -> ModuleType:
    """mpi4py's module `MPI`, or one message that says what is missing."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError, OSError) as error:
        raise BackendError(
            f"MPI is not available ({str(error).splitlines()[0]}). Install the mpi extra and an MPI library: "
            "pip install '.[mpi]' mpich"
        ) from None
    return MPI


def _check_launch(ranks: int) -> None:
    """Refuse to run as separate copies, which a launcher of another MPI starts, and which would overwrite one file."""
    announced = [name for name in ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS") if name in os.environ]
    if not announced and ranks > 1:  # Slurm's allocation may be larger than a job that mpiexec starts within it
        return
    name = announced[0] if announced else "SLURM_NTASKS"
    tasks = os.environ.get(name, "")
    if tasks.isdecimal() and int(tasks) > ranks:
        raise BackendError(
            f"the launcher announces {tasks} tasks ({name}), but MPI sees {ranks}, so each would work alone. Use the "
            "launcher of the MPI that mpi4py was built against; under Slurm, srun --mpi=pmix"
        )


def is_shared(error: BaseException) -> bool:
    """Whether every rank is raising this error."""
    return getattr(error, "on_all_ranks", False)


class MpiCommunicator(Communicator):
    """Wraps an mpi4py communicator. `Communicator` describes the methods."""

    def __init__(self, comm: "Comm") -> None:
        self.mpi = load_mpi()
        if not isinstance(comm, self.mpi.Comm):
            raise InputError(f"comm must be an mpi4py communicator, such as MPI.COMM_WORLD; got {comm!r}")
        from mpi4py.util import pkl5

        self.raw = comm
        """For arrays."""
        self.objects = pkl5.Intracomm(comm)
        """For Python objects. mpi4py's ordinary methods fail on one of over 2 GiB."""
        self.rank = comm.Get_rank()
        self.size = comm.Get_size()
        self.traffic: Counter[str] = Counter()
        _check_launch(self.mpi.COMM_WORLD.Get_size())

    def take_traffic(self) -> dict[str, int]:
        by_instruction = dict(self.traffic)
        self.traffic.clear()
        if not by_instruction:
            return {}
        totals = {}
        for kind in ("messages", "bytes_sent"):
            totals[kind] = sum(count for name, count in by_instruction.items() if name.startswith(kind))
        return totals | by_instruction

    def sum(self, values: np.ndarray) -> np.ndarray:
        # Allreduce need not give all ranks the same bits, and their weights must not drift apart.
        total = np.empty_like(values)
        self.raw.Reduce(values, total, self.mpi.SUM, root=0)
        self.raw.Bcast(total, root=0)
        return total

    def max(self, *values: float) -> tuple[float, ...]:
        peaks = np.array([math.inf if math.isnan(value) else value for value in values], float)  # MAX can drop NaN
        self.raw.Allreduce(self.mpi.IN_PLACE, peaks, self.mpi.MAX)
        return tuple(peaks.tolist())

    def allgather(self, value: T) -> list[T]:
        return self.objects.allgather(value)

    def gather(self, value: T) -> list[T]:
        return self.objects.gather(value, root=0) or []

    def abort(self, status: int) -> None:
        if self.size > 1:
            sys.stderr.flush()
            time.sleep(0.2)  # the launcher drops output that it has not yet passed on
            self.raw.Abort(status)

    def sleep_until_all_arrive(self) -> None:
        request = self.raw.Ibarrier()
        while not request.Test():
            time.sleep(0.02)

    @contextmanager
    def sharing_errors(self) -> Iterator[None]:
        failure = None
        try:
            yield
        except Exception as error:
            failure = error
        failures = self.allgather(failure)
        failures[self.rank] = failure  # the original has its traceback
        for rank, first in enumerate(failures):
            if first is not None:
                if None in failures and len(first.args) == 1:
                    first.args = (f"on rank {rank}: {first.args[0]}",)
                vars(first)["on_all_ranks"] = True
                raise first

    @contextmanager
    def aborting_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if self.size > 1 and not is_shared(error):
                expected = isinstance(error, GNNError | KeyboardInterrupt)
                print(f"rank {self.rank} stopped: {error!r}" if expected else traceback.format_exc(), file=sys.stderr)
                self.abort(1)
            raise

    @contextmanager
    def own_cores(self) -> Iterator[None]:
        host = socket.gethostname()
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))
        sharers = sum(other == host and bool(theirs & cores) for other, theirs in self.allgather((host, cores)))
        before = start_threads()
        numba.set_num_threads(max(1, min(before, len(cores) // sharers)))
        try:
            yield
        finally:
            numba.set_num_threads(before)
