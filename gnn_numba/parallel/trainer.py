"""What a trainer and its checkpoint do differently on one rank of several."""

from collections import Counter

import numpy as np

from gnn_numba.parallel.communicator import Communicator
from gnn_numba.storage import PathLike
from gnn_numba.training.arguments import Accountant, Settings
from gnn_numba.training.checkpoint import Checkpoint
from gnn_numba.training.loaders import Loaders
from gnn_numba.training.trainer import Trainer


class RankTrainer(Trainer):
    """A trainer whose costs are those of all ranks, with their messages. Only rank 0 warns."""

    COST_TOTALS = (*Trainer.COST_TOTALS, "messages", "bytes_sent")

    def __init__(self, comm: Communicator, settings: Settings, loaders: Loaders, accountant: Accountant | None) -> None:
        super().__init__(settings, loaders, accountant)
        self.comm = comm

    def _take_costs(self) -> Counter[str]:
        total: Counter[str] = Counter()
        if self.accountant is not None:
            for costs in self.comm.allgather(dict(super()._take_costs())):
                total.update(costs)
            for traffic in self.comm.allgather(self.comm.take_traffic()):
                total.update(traffic)
        return total

    def _warn(self, message: str) -> None:
        if self.comm.rank == 0:
            super()._warn(message)


class RankCheckpoint(Checkpoint):
    """One file for all ranks, which rank 0 writes. Its rows are in the order of the data, so any ranks can resume."""

    def __init__(
        self, path: PathLike, trainer: RankTrainer, hashes: dict[int, str], has_own_loss: bool, positions: np.ndarray
    ) -> None:
        """`positions` number this rank's nodes within the data of all ranks."""
        super().__init__(path, trainer, hashes, has_own_loss)
        self.comm = trainer.comm
        self._positions = positions
        kept = trainer.training.kept
        self._owned = kept.bound.halo.owned if kept and kept.bound.halo else len(positions)

    def _is_due(self, now: float) -> bool:
        return bool(self.comm.max(super()._is_due(now))[0])

    def _save(self, iterates: dict[str, np.ndarray]) -> None:
        positions = self.comm.gather(self._positions[: self._owned])
        gathered = {name: self.comm.gather(rows[: self._owned]) for name, rows in iterates.items()}
        with self.comm.sharing_errors():
            if self.comm.rank == 0:
                order = np.argsort(np.concatenate(positions))
                super()._save({name: np.concatenate(shares)[order] for name, shares in gathered.items()})

    def _own_rows(self, name: str, rows: np.ndarray) -> np.ndarray:
        own = rows[self._positions]
        if name == "adjoint":  # z is not kept for ghosts
            own[self._owned :] = 0
        return own
