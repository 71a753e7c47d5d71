"""Everything that a run needs to go on exactly as if it had never stopped. docs/files.md describes the format."""

import json
import time
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from gnn_numba import storage
from gnn_numba.errors import InputError
from gnn_numba.kernels.layout import Array
from gnn_numba.options import NAMES
from gnn_numba.spelling import option
from gnn_numba.training import history
from gnn_numba.training.arguments import Monitoring, Settings
from gnn_numba.training.snapshot import Snapshot
from gnn_numba.training.trainer import Progress, Trainer

_INTERVAL = 1.0  # seconds
_OVERHEAD = 0.02  # the largest share of the time that writing may take
_ADDED_LATER = {
    # In version 2
    "dropout": 0.0,
    "output_activation": "linear",
    "batch_size": None,
    "class_weight": None,
    "a loss function": False,
    # In version 3
    "backward": "implicit",
    "backward_steps": None,
    "min_improvement": 0.0,
}
"""The entries that describe a run and that earlier versions lacked, with the values that all their runs had."""
_CHOSEN = {*NAMES, *(each.name for each in fields(Settings))} - {"class_weight", "readout", "max_neighbours"}
"""The entries that a rule may have chosen. The others come from the user or from the data."""


def _header(path: storage.PathLike) -> storage.Json | None:
    """The header of a checkpoint, if the file exists."""
    if not Path(path).exists():
        return None
    with storage.reading(path, "checkpoint") as (header, _):
        return header


def _header_to_resume(monitoring: Monitoring) -> storage.Json | None:
    return _header(monitoring.checkpoint) if monitoring.resume and monitoring.checkpoint is not None else None


def first_version_of(path: storage.PathLike) -> int:
    """The format version in which a run wrote its first checkpoint, or the current one if there is none yet."""
    header = _header(path)
    return storage.FORMAT_VERSION if header is None else _began_in(header)


def _began_in(header: storage.Json) -> int:
    return int(header.get("first_version") or header["version"])


def versions_in_use(monitoring: Monitoring) -> list[int]:
    """The format version that a run writes, and that of any checkpoint that it resumes."""
    header = _header_to_resume(monitoring)
    return sorted({storage.FORMAT_VERSION, header["version"] if header else storage.FORMAT_VERSION})


def as_it_ran(model: Snapshot, monitoring: Monitoring) -> Snapshot:
    """The model under the defaults of the release that began the run which it resumes."""
    header = _header_to_resume(monitoring)
    if header is None:
        return model
    changes = {}
    if model.options.solver == "auto":
        changes["solver"] = header["run"].get("solver", "plain")  # version 1 had no other
    if model.options.max_iter is None and _began_in(header) < 4 and header["run"]["max_iter"] == 50:
        changes["max_iter"] = 50
    return model.with_options(changes)


def began_without_units(monitoring: Monitoring) -> bool:
    """Whether the run to resume is older than version 4, and so trains on the numbers as they are."""
    header = _header_to_resume(monitoring)
    return header is not None and _began_in(header) < 4


def choices_of_old_run(path: storage.PathLike) -> dict[str, Any]:
    """The options and settings in a checkpoint that an earlier release began, whose `train` chose by other rules."""
    header = _header(path)
    if header is None or _began_in(header) == storage.FORMAT_VERSION:
        return {}
    run = _ADDED_LATER | header["run"]
    return {name: tuple(value) if name.endswith("hidden") else value for name, value in run.items() if name in _CHOSEN}


def refusal_to_restart(path: storage.PathLike) -> InputError:
    return InputError(
        f"{path} holds a run that was stopped before its end: go on with {option('resume', True)}, or delete the file "
        "to start again"
    )


def check_replaceable(monitoring: Monitoring, epochs: int) -> None:
    """Refuse a new run whose checkpoint would replace a file of another kind, or the only copy of unfinished work."""
    path = monitoring.checkpoint
    if path is None or monitoring.resume or not storage.holds_something(path):
        return
    storage.check_same_kind(path, "checkpoint")
    with storage.reading(path, "checkpoint") as (header, arrays):
        seems_finished = header["progress"]["stopped"] or len(arrays["history"]) >= epochs  # before version 4
        if not header.get("finished", seems_finished):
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
    """The file in which a trainer is kept while it runs."""

    def __init__(self, path: storage.PathLike, trainer: Trainer, hashes: dict[int, str], has_own_loss: bool) -> None:
        """`hashes` are those of the data, by format version."""
        self.path = Path(path)
        self.trainer = trainer
        self.first_version = storage.FORMAT_VERSION
        """That of the run's first checkpoint."""
        self._hashes = hashes
        self._due = 0.0
        self._is_finished = False
        run = asdict(trainer.options) | vars(trainer.settings)
        del run["epochs"]  # a run may be resumed for longer
        if isinstance(run["class_weight"], Mapping):
            run["class_weight"] = sorted((str(name), float(factor)) for name, factor in run["class_weight"].items())
        run["a loss function"] = has_own_loss
        run["data"] = hashes[storage.FORMAT_VERSION]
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
        self._is_finished = self.trainer.done or last
        if self._is_due(start) or self._is_finished:
            self._save({name: self.trainer.device.host(rows) for name, rows in self._iterates().items()})
            self._due = start + max(_INTERVAL, (time.monotonic() - start) / _OVERHEAD)

    def _is_due(self, now: float) -> bool:
        return now >= self._due

    def _save(self, iterates: dict[str, np.ndarray]) -> None:
        trainer = self.trainer
        arrays = {name: trainer.device.host(array) for name, array in self._vectors().items()} | iterates
        arrays["history"] = history.as_matrix(trainer.history, trainer.columns)
        header = {
            "run": self._run,
            "progress": asdict(trainer.progress),
            "columns": trainer.columns,
            "first_version": self.first_version,
            "finished": self._is_finished,
        }
        storage.write(self.path, "checkpoint", header, arrays)

    def restore(self) -> None:
        """Go on from the file, if there is one."""
        if not self.path.exists():
            return
        trainer, device = self.trainer, self.trainer.device
        with storage.reading(self.path, "checkpoint") as (header, arrays):
            self._check_same_run(header, len(arrays["history"]))
            self.first_version = _began_in(header)
            trainer.progress = Progress(**header["progress"])
            arrays.setdefault("verified", arrays["weights"])  # before version 4, when no epoch was verified
            for name, array in self._vectors().items():
                device.upload(array, arrays[name].reshape(array.shape))
            for name, array in self._iterates().items():
                if name == "states" or trainer.progress.drive:  # else z starts from zero, and may not have been kept
                    device.upload(array, self._own_rows(name, arrays[name]))
            for record in history.from_matrix(arrays["history"], header.get("columns", trainer.columns)):
                trainer.add_record(record)

    def _own_rows(self, name: str, rows: np.ndarray) -> np.ndarray:
        """The rows of a stored iterate that this trainer has."""
        return rows

    def _check_same_run(self, header: storage.Json, epochs: int) -> None:
        this_run = self._run | {"data": self._hashes[header["version"]]}
        for name, before in (_ADDED_LATER | header["run"]).items():
            if this_run[name] != before:
                raise InputError(
                    f"{self.path} is from a run with {_difference(name, before, this_run[name])}. Repeat that run, or "
                    "delete the file to start again"
                )
        if epochs > self.trainer.settings.epochs:
            raise InputError(f"{self.path} is already at epoch {epochs}: ask for at least as many epochs")
