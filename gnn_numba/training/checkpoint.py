"""Everything that a run needs to go on exactly as if it had never stopped. docs/files.md describes the format."""

import json
import time
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from gnn_numba import storage
from gnn_numba.engine.protocols import own_nodes
from gnn_numba.errors import InputError, option
from gnn_numba.kernels.layout import Array
from gnn_numba.training.problem import Problem
from gnn_numba.training.trainer import Progress, Rules, Trainer
from gnn_numba.training.units import Units

_INTERVAL = 1.0  # seconds
_OVERHEAD = 0.02  # the largest share of the time that writing may take


def rules_of(path: storage.PathLike | None, otherwise: Rules = Rules()) -> Rules:  # noqa: B008
    """The rules of the run in a checkpoint. Where there is none, they are by default today's."""
    if path is None or not storage.holds_something(path):
        return otherwise
    with storage.reading(path, "checkpoint") as (header, _):
        return Rules(**header["rules"])


def units_of(path: storage.PathLike) -> Units | None:
    """The units of a checkpoint's weights. If its model was first trained on other data, they are that data's."""
    with storage.reading(path, "checkpoint") as (header, _):
        return header["units"] and Units.from_json(header["units"])


def refusal_to_restart(path: storage.PathLike) -> InputError:
    return InputError(
        f"{path} holds a run that was stopped before its end: go on with {option('resume', True)}, or delete the file "
        "to start again"
    )


def check_replaceable(path: storage.PathLike, epochs: int) -> None:
    """Refuse a new run whose checkpoint would replace a file of another kind, or the only copy of unfinished work."""
    if not storage.holds_something(path):
        return
    storage.check_same_kind(path, "checkpoint")
    with storage.reading(path, "checkpoint") as (header, arrays):
        if not (len(arrays["history"]) >= epochs if header["finished"] is None else header["finished"]):
            raise refusal_to_restart(path)


def _difference(name: str, before: Any, now: Any) -> str:
    """How the run of a checkpoint differs from this one, in one entry of its header."""
    if name == "data":
        return "other data"
    if name == "a loss function":
        return name if before else "a built-in loss"
    if name.endswith("hidden"):  # JSON has lists for tuples
        before, now = tuple(before), tuple(now)
    if before is None or name == "class_weight":
        return f"another {option(name)}: {before!r}, not {now!r}"
    return f"{option(name, before)}, not {now!r}"


class Checkpoint:
    """The file in which a trainer is kept. Rank 0 writes it, with rows in the data's order, so any ranks can resume."""

    def __init__(
        self, path: storage.PathLike, trainer: Trainer, rules: Rules, facts: storage.Json, problem: Problem
    ) -> None:
        """`facts` describe the run beside its options."""
        self.path = Path(path)
        self.trainer = trainer
        self._rules = rules
        self._units = problem.units
        self._positions = problem.parts[0].origin.positions
        self._owned = own_nodes(problem.parts[0].graph)
        self._due = 0.0
        run = asdict(trainer.options) | vars(trainer.settings) | facts
        del run["epochs"]  # a run may be resumed for longer
        if isinstance(run["class_weight"], Mapping):
            run["class_weight"] = sorted((str(name), float(factor)) for name, factor in run["class_weight"].items())
        self._run = json.loads(json.dumps(run))
        """All that decides the result of the run, as the file gives it back."""

    def _vectors(self) -> dict[str, Array]:
        """The arrays that belong to the weights."""
        trainer = self.trainer
        kept = {"best": trainer.best, "verified": trainer.verified}
        return {"weights": trainer.parameters.weights, **kept, "optimizer": trainer.optimizer.state}

    def _iterates(self) -> dict[str, Array]:
        """The arrays with a row for each node, from which the next epoch's loops start."""
        loader = self.trainer.training
        if loader.kept is None:
            return {}
        if loader.warm:
            return {"states": loader.kept.x.value, "adjoint": loader.kept.z.value}
        return {"states": loader.kept.x.value}

    def save_if_due(self, last: bool = False) -> None:
        """Write the file after the first epoch, after the last, and about once a second in between."""
        start = time.monotonic()
        is_finished = self.trainer.done or last
        if self.trainer.comm.max(start >= self._due)[0] or is_finished:
            self._save(is_finished)
            self._due = start + max(_INTERVAL, (time.monotonic() - start) / _OVERHEAD)

    def _save(self, is_finished: bool) -> None:
        trainer, comm, host = self.trainer, self.trainer.comm, self.trainer.device.host
        positions = comm.gather(self._positions[: self._owned])
        shares = {name: comm.gather(host(rows)[: self._owned]) for name, rows in self._iterates().items()}
        with comm.sharing_errors():
            if comm.rank > 0:
                return
            order = np.argsort(np.concatenate(positions), kind="stable")
            arrays = {name: host(array) for name, array in self._vectors().items()}
            arrays |= {name: np.concatenate(rows)[order] for name, rows in shares.items()}
            arrays["history"] = trainer.history.matrix()
            header = {
                "run": self._run,
                "rules": self._rules._asdict(),
                "units": self._units and self._units.to_json(),
                "progress": asdict(trainer.progress),
                "columns": trainer.history.columns,
                "finished": is_finished,
            }
            storage.write(self.path, "checkpoint", header, arrays)

    def restore(self) -> None:
        """Go on from the file, if there is one."""
        if not storage.holds_something(self.path):
            return
        trainer, device = self.trainer, self.trainer.device
        with storage.reading(self.path, "checkpoint") as (header, arrays):
            self._check_same_run(header["run"], len(arrays["history"]))
            trainer.progress = Progress(**header["progress"])
            for name, array in self._vectors().items():
                device.upload(array, arrays[name].reshape(array.shape))
            for name, array in self._iterates().items():
                if name == "states" or trainer.progress.drive:  # where that is 0, the next epoch starts z from zero
                    rows = arrays[name][self._positions]
                    if name == "adjoint":  # which is not kept for ghosts
                        rows[self._owned :] = 0
                    device.upload(array, rows)
            trainer.history.restore(arrays["history"], header["columns"] or trainer.history.columns)

    def _check_same_run(self, run: storage.Json, epochs: int) -> None:
        for name, before in run.items():
            if self._run[name] != before:
                raise InputError(
                    f"{self.path} is from a run with {_difference(name, before, self._run[name])}. Repeat that run, or "
                    "delete the file to start again"
                )
        if epochs > self.trainer.settings.epochs:
            raise InputError(f"{self.path} is already at epoch {epochs}: ask for at least as many epochs")
