"""Everything that a run needs to go on exactly as if it had never stopped."""

import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from gnn_numba import storage
from gnn_numba.errors import InputError
from gnn_numba.training import Progress, Trainer

_INTERVAL = 1.0  # seconds
_OVERHEAD = 0.02  # the largest share of the time that writing may take


class Checkpoint:
    def __init__(self, path: storage.PathLike, trainer: Trainer, data: str, positions: np.ndarray) -> None:
        """`data` is a fingerprint of the inputs, and `positions` are this rank's nodes within the whole set."""
        self.path, self.trainer, self.positions, self.due = Path(path), trainer, positions, 0.0
        run = asdict(trainer.ops.options) | asdict(trainer.settings) | {"data": data}
        del run["epochs"]  # a run may be resumed for longer
        self.run: dict[str, Any] = json.loads(json.dumps(run))

    def _arrays(self) -> dict[str, Any]:
        trainer = self.trainer
        return {"weights": trainer.ops.work.weights, "best": trainer.best, "optimizer": trainer.optimizer.state}

    def save_if_due(self) -> None:
        trainer, start = self.trainer, time.monotonic()
        team, device = trainer.team, trainer.ops.device
        if not (team.max(start >= self.due)[0] or trainer.done):
            return
        shares = team.gather((self.positions, device.host(trainer.ops.x.value)))
        with team.together():
            if team.rank == 0:
                positions, states = (np.concatenate(parts) for parts in zip(*shares, strict=True))
                arrays = {name: device.host(array) for name, array in self._arrays().items()}
                arrays |= {"states": states[np.argsort(positions)], "history": np.array(trainer.history, float)}
                storage.write(self.path, "checkpoint", {"run": self.run, "progress": asdict(trainer.progress)}, arrays)
        self.due = start + max(_INTERVAL, (time.monotonic() - start) / _OVERHEAD)

    def restore(self) -> None:
        """Go on from the file, if there is one."""
        if not self.path.exists():
            return
        trainer, device = self.trainer, self.trainer.ops.device
        with storage.reading(self.path, "checkpoint") as (header, arrays):
            for name, before in header["run"].items():
                if self.run[name] != before:
                    what = "other data" if name == "data" else f"{name}={before!r}, not {self.run[name]!r}"
                    raise InputError(
                        f"{self.path} is from a run with {what}. Repeat that run, or delete the file to start again"
                    )
            if len(arrays["history"]) > trainer.settings.epochs:
                raise InputError(
                    f"{self.path} is already at epoch {len(arrays['history'])}: ask for at least as many epochs"
                )
            for name, array in self._arrays().items():
                device.upload(array, arrays[name].reshape(array.shape))
            device.upload(trainer.ops.x.value, arrays["states"][self.positions])
            trainer.history, trainer.progress = arrays["history"].tolist(), Progress(**header["progress"])
