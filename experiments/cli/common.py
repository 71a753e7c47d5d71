"""What the commands share: reading DATA, building options, and writing results."""

import csv
import json
import math
import os
import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gnn_numba import GNN, Dataset, Encoding, Graph, InputError, load, storage
from gnn_numba.data.hints import HINTS, Hints
from gnn_numba.data.readers import ending_of, read_with
from gnn_numba.errors import TargetWarning
from gnn_numba.instrumentation.workloads import FAMILIES
from gnn_numba.model import model_of, snapshot_of
from gnn_numba.options import NAMES, Options
from gnn_numba.training import recipes
from gnn_numba.training.evaluation import options_for
from gnn_numba.training.problem import targets_in
from gnn_numba.training.snapshot import Snapshot

_FORMULA = re.compile(r"(?![+-]\d+(\.\d*)?([eE][+-]?\d+)?$)[=+\-@\t\r\n]")
"""The start of a cell that a spreadsheet would run. A signed number is safe."""


def values_of(args: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Some of the arguments, by name."""
    return {name: getattr(args, name) for name in names}


def dataset_of(args: Namespace, trained: Encoding | None = None) -> Dataset:
    """DATA, read as the data flags say, and otherwise as the data of a `trained` model was."""
    hints = Hints(**values_of(args, HINTS))
    if trained is not None:
        reading = {"undirected": trained.undirected, "decimal": trained.decimal} | trained.reading
        hints = hints.as_trained(reading, ending_of(args.data))
    return read_with(args.data, hints)


def family_path(args: Namespace) -> Path | None:
    """The data that --family names, unless it names a family of generated graphs."""
    if args.family in (None, *FAMILIES):
        return None
    if args.data or not Path(args.family).exists():
        raise InputError(f"--family takes {', '.join(FAMILIES)} or the path of your data; got {args.family!r}")
    return Path(args.family)


def options_of(args: Namespace) -> Options:
    """The options of the model flags, with any others that the typed ones imply."""
    implied = recipes.implied_by(values_of(args, args.typed))
    return GNN(**(values_of(args, NAMES) | implied)).options


def typed_choices(args: Namespace) -> dict[str, Any]:
    """The model and training flags that were typed. No rule and no search changes these."""
    typed = values_of(args, args.typed)
    if typed.get("patience") == 0:
        typed["patience"] = None
    recipes.applied(typed)  # which refuses bad values
    return typed


def new_model(args: Namespace) -> GNN:
    """An untrained model with the options of the model flags."""
    return GNN(**vars(options_of(args)))


def saved_model(args: Namespace, *always: str) -> GNN:
    """The model in `args.model`, under the model flags that were typed, and those named in `always`."""
    return load(args.model, **values_of(args, {*always, *args.typed} & set(NAMES)))


def model_and_data(args: Namespace, model: GNN | None = None) -> tuple[GNN, Dataset, Graph]:
    """DATA as a saved model reads it, or else with a new model that suits it."""
    if model is None:
        options = options_of(args)
        dataset = dataset_of(args)
        model = model_of(Snapshot(options_for(dataset, options)))
        return model, dataset, dataset.graph()
    if model.encoding is None:
        raise InputError(
            f"{args.model} has no column encoding, because it was trained on arrays. Use it from Python, or set "
            "model.encoding = dataset.fit_encoding() before saving"
        )
    with warnings.catch_warnings():
        if args.command == "predict":  # which has no use for targets
            warnings.simplefilter("ignore", TargetWarning)
        dataset = dataset_of(args, model.encoding)
    return model, dataset, dataset.graph_as_trained(model.encoding)


def targets_for(model: GNN, dataset: Dataset) -> tuple[np.ndarray, np.ndarray] | tuple[None, None]:
    """The data's targets and their mask, if it has any that the model could be trained on."""
    head = snapshot_of(model).head
    if not dataset.target_columns or dataset.per_graph != (model.options.readout is not None):
        return None, None
    y, known = targets_in(dataset, snapshot_of(model))
    if head is not None and head.classes is not None:
        class_names = [str(name) for name in head.classes.tolist()]
        known = known & pd.Series(np.asarray(y)).map(str).isin(class_names).to_numpy()
    return (y, known) if known.any() else (None, None)


def note(args: Namespace, *lines: str) -> None:
    """Print lines on standard error. Under MPI, only rank 0 does."""
    if args.comm.rank == 0:
        for line in lines:
            print(line, file=sys.stderr)


def show_notes(args: Namespace, dataset: Dataset) -> None:
    """Print the reader's decisions. Its repairs have been shown as warnings."""
    note(args, *(line for line in dataset.notes if line not in dataset.notes.repairs))


def _finite(value: object) -> object:
    """The value with None in place of each NaN and infinity, which JSON does not have."""
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def emit(args: Namespace, result: Mapping[str, object], text: str) -> None:
    """Print a command's result: as JSON under --json, and otherwise as `text`."""
    print(json.dumps(_finite(result)) if args.json else text)


def body_of(result: object) -> list[str]:
    """The lines of a result's `repr`, without its title and their indent."""
    return [line.removeprefix("  ") for line in repr(result).splitlines()[1:]]


def formatted(values: Iterable[float], spec: str) -> list[str]:
    """A column of numbers as text, with a dash for each that is missing."""
    return [format(value, spec) if np.isfinite(value) else "-" for value in values]


def check_is_no_input(path: Path, dataset: Dataset) -> None:
    """Refuse an output file from which the data was read."""
    sources = [table.source.name for table in dataset.tables.values()]
    files = [*sources, *(name.rpartition("[")[0] for name in sources)]  # a sheet is named WORKBOOK[TITLE]
    if path.exists() and any(os.path.exists(file) and path.samefile(file) for file in files):
        raise InputError(f"writing {path} would overwrite an input: choose another --out")


def check_output(path: Path, dataset: Dataset, kind: str, start: str) -> None:
    """Refuse an output file that is an input, or of another `kind`. One of this kind matches the pattern `start`."""
    check_is_no_input(path, dataset)
    if storage.holds_something(path) and not re.match(start, storage.first_line(path)):
        raise storage.refusal_to_replace(path, kind)


def spreadsheet_text(frame: pd.DataFrame) -> str:
    """CSV in which text that a spreadsheet would run as a formula starts with an apostrophe."""
    safe = frame.copy()
    for name in frame.columns:
        if not pd.api.types.is_numeric_dtype(frame[name]):
            safe[name] = [f"'{cell}" if _FORMULA.match(cell) else cell for cell in map(str, frame[name])]
    text = safe.to_csv(index=False, lineterminator="\n")
    if "\r" in text:  # which ends a row for every reader, but is not quoted where rows end in a line feed
        return safe.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    return text


def id_frame(dataset: Dataset, per_graph: bool) -> pd.DataFrame:
    """A table with a row for each prediction, under the user's ids."""
    if per_graph:
        return pd.DataFrame({"graph": dataset.graph_ids.tolist()})
    return pd.DataFrame({"id": dataset.node_ids.tolist()})
