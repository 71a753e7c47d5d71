"""What the commands share: reading DATA, building options, and writing results."""

import json
import math
import os
import re
import sys
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path

import pandas as pd

from gnn_numba import GNN, Dataset, InputError, read
from gnn_numba.options import Options

_FORMULA = re.compile(r"(?![+-]\d+(\.\d*)?([eE][+-]?\d+)?$)[=+\-@\t\r]")


def dataset_of(args: Namespace) -> Dataset:
    names = ("undirected", "target", "ignore", "categorical", "decimal", "header")
    return read(args.data, **{name: getattr(args, name) for name in names})


def options_of(args: Namespace) -> Options:
    return GNN(**{field.name: getattr(args, field.name) for field in fields(Options)}).options


def note(args: Namespace, *lines: str) -> None:
    for line in lines if args.team.rank == 0 else ():
        print(line, file=sys.stderr)


def show_notes(args: Namespace, dataset: Dataset) -> None:
    """The reader's decisions. Its repairs have been shown as warnings."""
    note(args, *(line for line in dataset.notes if line not in dataset.notes.repairs))


def _finite(value: object) -> object:
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def emit(args: Namespace, result: Mapping[str, object], text: str) -> None:
    print(json.dumps(_finite(result)) if args.json else text)


def check_writable(path: Path, *inputs: Path) -> None:
    """Refuse an output file before the work, not after it."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(path if path.exists() else folder, os.W_OK):
        raise InputError(
            f"cannot write {path}: " + ("it is a folder" if path.is_dir() else f"{folder} is not a writable folder")
        )
    for given in inputs:
        tables = (
            [file for file in given.iterdir() if re.match(r"(?i)(edges|nodes|graphs)\.|.*_.*\.txt", file.name)]
            if given.is_dir()
            else [given]
        )
        if path.exists() and any(file.exists() and path.samefile(file) for file in tables):
            raise InputError(f"writing {path} would overwrite an input: choose another --out")


def spreadsheet_text(frame: pd.DataFrame) -> str:
    """CSV in which text that a spreadsheet would run as a formula starts with an apostrophe."""
    safe = frame.copy()
    for name in frame.columns:
        if not pd.api.types.is_numeric_dtype(frame[name]):
            safe[name] = [f"'{cell}" if _FORMULA.match(cell) else cell for cell in map(str, frame[name])]
    return safe.to_csv(index=False, lineterminator="\n")


def id_frame(dataset: Dataset, per_graph: bool) -> pd.DataFrame:
    """A table with a row for each prediction, under the user's ids."""
    return pd.DataFrame({"graph": dataset.graph_ids.tolist()} if per_graph else {"id": dataset.node_ids.tolist()})
