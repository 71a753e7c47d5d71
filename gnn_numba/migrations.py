"""Turns what earlier releases stored into today's form, as it is opened. No other module knows of a release.

Files have a format version, and most pickles a pickle version. docs/files.md says how the versions differ.
"""

import importlib
import os
import pickle
from collections.abc import Sequence
from dataclasses import asdict
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

from gnn_numba.errors import InputError

Json = dict[str, Any]
State = dict[str, Any]
"""An object's attributes, as a pickle holds them."""


def check_version(found: int, newest: int, subject: str) -> None:
    """Refuse what a later release has stored."""
    if found > newest:
        raise InputError(f"{subject} version {found}, and this release reads up to version {newest}: upgrade gnn-numba")


# Model files and checkpoints

FORMAT_VERSION = 4
_ADDED_TO_RUNS = {
    # In version 2
    "solver": "plain",
    "dropout": 0.0,
    "output_activation": "linear",
    "batch_size": None,
    "class_weight": None,
    "a loss function": False,
    # In version 3
    "backward": "implicit",
    "backward_steps": None,
    "min_improvement": 0.0,
    # In version 4
    "decay_after": 0,
}
"""The entries that describe a run and that earlier versions lacked, with the values that all their runs had."""
_NOT_CHOSEN = ("class_weight", "max_neighbours", "a loss function", "data")
"""The entries that come from the user or the data. `train` may have chosen any other."""


def model(header: Json, arrays: dict[str, Any]) -> Json:
    """A model's header, in today's form."""
    header = {"units": None} | header
    if header["version"] > 1:
        return header
    # Version 1 knew two losses and one solver. It could hold a task or a loss that the weights overruled.
    options = header["options"] | {"solver": "plain"}
    if header["head"] is None:
        return header | {"options": options}
    head = dict(header["head"])
    head["loss"] = "cross_entropy" if head.pop("softmax") else "squared"
    if options["loss"] is not None:
        options["loss"] = head["loss"]
    if options["task"] is not None:
        options["task"] = "classification" if "classes" in arrays else "regression"
    return header | {"options": options, "head": head}


def _epochs_of_train(run: Json) -> int:
    """No checkpoint has its epochs. `train` chose fewer than usual for its batches, and for its dropout."""
    if run["batch_size"] and run["validate_every"] == 2:
        return 300
    return 500 if run["dropout"] and run["validate_every"] == 5 else 3000


def checkpoint(header: Json, arrays: dict[str, Any]) -> Json:
    """A checkpoint's header in today's form, with the `rules` under which its run began. The arrays are completed."""
    if "rules" in header:
        return header
    began_in = header.get("first_version") or header["version"]
    run = _ADDED_TO_RUNS | header["run"]
    rules: Json = {}
    if began_in < 4:
        choices = {name: value for name, value in run.items() if name not in _NOT_CHOSEN}
        rules = {
            "takes_own_split": False,
            "keeps_copies_together": False,
            "reads_graph_size": False,
            "keeps_indicators": began_in > 1,
            "scores_last_weights": began_in > 1,
            "hashes_classes_one_hot": header["version"] == 1,
            "defaults": {"solver": run["solver"]} | ({"max_iter": 50} if run["max_iter"] == 50 else {}),
            "choices": choices | {"epochs": _epochs_of_train(run)},
        }
    arrays.setdefault("verified", arrays["weights"])
    lacking = {"columns": None, "units": None, "finished": header["progress"]["stopped"] or None}
    return lacking | header | {"run": run, "rules": rules}


# Folders of sweeps and reports, and saved counts

_ADDED_TO_EXPERIMENTS: dict[str, Json] = {
    "scaling": {"M": 16.0},
    "roofline": {"cache_bandwidth": float("nan"), "memory_bytes": float("nan")},
    "benchmarks": {"part": 0, "overlap": 0.25, "test_auc": float("nan")},  # the largest overlap of the public splits
    "worth": {"constant_score": float("nan")},
}


def experiment(name: str, table: Any) -> Any:
    """The DataFrame of an experiment, with the columns that earlier releases lacked or named differently."""
    added = {column: value for column, value in _ADDED_TO_EXPERIMENTS.get(name, {}).items() if column not in table}
    return table.rename(columns={"max_in_degree": "slots"}).assign(**added)


def table_of_costs(table: Any) -> Any:
    """The DataFrame of a profile or a sweep. Release 0.1 did not count bytes."""
    return table.assign(**{name: float("nan") for name in ("bytes_read", "bytes_written") if name not in table})


def saved_counts(saved: Json, group: str) -> Json:
    """The counts that the `flops` fixture saved. Up to release 0.3, a test's name had its group of pytest-xdist."""
    return {name.replace(group, ""): counts for name, counts in saved.items()} | saved


# Pickles

PICKLE_VERSION = 1
"""Pickles of releases 0.1 and 0.2 have none."""
_STAMP = "gnn_numba_pickle"


def stamped(state: State) -> State:
    """The state with today's pickle version."""
    return state | {_STAMP: PICKLE_VERSION}


def restored(state: State, owner: str) -> State:
    """A copy of the state of a pickled object of the class named `owner`, in today's form and without its version."""
    check_version(state.get(_STAMP, 0), PICKLE_VERSION, f"this {owner} has the newer pickle")
    state = dict(state)
    is_stamped = state.pop(_STAMP, None) is not None
    match owner:
        case "GNN":
            header, arrays = state.pop("_snapshot") if is_stamped else _plain_model(state)
            check_version(header["version"], FORMAT_VERSION, "this GNN has the newer format")
            state["_snapshot"] = model(header, arrays), arrays
        case "Encoding" if not is_stamped:
            state["features"] = [vars(feature) for feature in state["features"]]
        case "FixedPointGNN":
            sizes = state["_sizes"] if is_stamped else asdict(state["_sizes"])
            if "max_iter" not in state["_given"]:  # up to release 0.3, the default was a cut
                sizes["options"]["max_iter"] = None
            state["_sizes"] = sizes
        case "Dataset":
            state = {"reading": {}, "split_count": 1, "_has_classes": False, "_chose_ends": False} | state
        case "Table":
            state = {"matrices": {}, "aside": [], "headed": True} | state
        case "Cost":  # up to release 0.3, these were not counted
            state = dict.fromkeys(("iterations", "allocations", "bytes_allocated"), float("nan")) | state
        case "Source":
            state = {"order": []} | state
    return state


def _plain_model(state: State) -> tuple[Json, dict[str, Any]]:
    """Take the model out of a `GNN` of release 0.1 or 0.2, which pickled its parts as objects."""
    if "_snapshot" in state:
        version, parts = 2, dict(vars(state.pop("_snapshot")))
    else:
        version, parts = (
            1,
            dict(vars(state.pop("_learned"))) | {name: state.pop(name) for name in ("options", "encoding")},
        )
    sizes, head = (parts[name] and dict(vars(parts[name])) for name in ("architecture", "head"))
    arrays = dict(parts["weights"] or {})
    if head and (classes := head.pop("classes")) is not None:
        arrays["classes"] = classes
    header = {
        "version": version,
        "options": dict(vars(parts["options"])),
        "sizes": sizes and {name: sizes[name] for name in ("node_label_dim", "arc_label_dim", "outputs", "slots")},
        "head": head,
        "encoding": parts["encoding"] and parts["encoding"].to_json(),
    }
    return header, arrays


_MOVED = {
    "architecture": (),
    "columns": ("data.columns", "data.table"),
    "dataset": ("data.dataset",),
    "diagnosis": ("engine.diagnosis",),
    "encoding": ("data.encoding", "data.features"),
    "engine.schedules.linear": ("engine.schedules.table", "engine.schedules.streamed"),
    "engine.schedules.nonlinear": ("engine.schedules.table",),
    "engine.schedules.positional": ("engine.schedules.table", "engine.schedules.packed"),
    "epoch": ("engine.stopping",),
    "instrumentation.prediction": ("instrumentation.estimates",),
    "instrumentation.projection": ("instrumentation.estimates.projection",),
    "instrumentation.sizes": ("instrumentation.formulas.sizes",),
    "problem": (),
    "readers": ("data.readers",),
    "readers.delimited": ("data.readers.delimited",),
    "targets": (),
    "training.passes": ("training.gradients",),
}
"""Each module that old pickles name, and the modules that have its classes now. Without any, they become records."""


class MovedModules(MetaPathFinder, Loader):
    """Makes the modules of `_MOVED` when a pickle asks for them."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        return ModuleSpec(name, self, is_package=True) if package == "gnn_numba" and inner in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        homes = _MOVED[module.__name__.partition(".")[2]]
        if not homes:
            vars(module).update(dict.fromkeys(("Architecture", "Head", "Learned"), SimpleNamespace))
        for home in homes:
            names = vars(importlib.import_module(f"gnn_numba.{home}"))
            vars(module).update({name: value for name, value in names.items() if not name.startswith("__")})


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        is_ours = module.partition(".")[0] == "instrumentation"
        return super().find_class(f"gnn_numba.{module}" if is_ours else module, name)


def load_pickle(path: str | os.PathLike[str]) -> Any:
    """Open a pickle of release 0.1 or 0.2 that names the top-level module `instrumentation`, such as an `Estimate`.

    Like `pickle.load`, which opens all others, it can run any code: use it only on files that you trust.
    """
    with open(path, "rb") as file:
        return _Unpickler(file).load()
