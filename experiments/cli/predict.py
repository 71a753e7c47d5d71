"""`gnn-numba predict`: the predictions of a saved model, as CSV, Parquet or an Excel workbook."""

import contextlib
import importlib
import re
import sys
from argparse import Namespace
from pathlib import Path
from typing import BinaryIO

import pandas as pd

from gnn_numba import GNN, Dataset, Graph, InputError, storage
from gnn_numba.errors import missing_extra
from gnn_numba.model import snapshot_of
from gnn_numba.training import prediction

from . import common

_EXTRAS = {".xlsx": ("excel", "openpyxl"), ".parquet": ("parquet", "pyarrow")}
_SHEET_ROWS, _SHEET_COLUMNS = 2**20 - 1, 2**14


def _check_replaceable(path: Path, dataset: Dataset) -> None:
    """Refuse a file that cannot be written, is an input, or holds anything but predictions."""
    kind, start = "a table of predictions", r'"?(id|graph)"?,"?prediction'
    if path.suffix.lower() not in _EXTRAS:
        return common.check_output(path, dataset, kind, start)
    extra, module = _EXTRAS[path.suffix.lower()]
    with missing_extra(f"writing {path.name}", extra):
        importlib.import_module(module)
    common.check_is_no_input(path, dataset)
    tables = []
    with contextlib.suppress(Exception):  # then it is no such table
        tables = list(pd.read_excel(path, None, nrows=0).values()) if extra == "excel" else [pd.read_parquet(path)]
    if storage.holds_something(path) and not (len(tables) == 1 and re.match(start, ",".join(map(str, tables[0])))):
        raise storage.refusal_to_replace(path, kind)


def _write_workbook(path: Path, file: BinaryIO, table: pd.DataFrame) -> None:
    from openpyxl.utils.exceptions import IllegalCharacterError

    if len(table) > _SHEET_ROWS or table.shape[1] > _SHEET_COLUMNS:
        raise InputError(f"{path}: a sheet cannot hold {len(table):,} × {table.shape[1]:,} cells. Write .parquet")
    with pd.ExcelWriter(file, "openpyxl") as writer:
        try:
            table.to_excel(writer, index=False)
        except IllegalCharacterError:
            raise InputError(
                f"{path}: a sheet cannot hold the control characters in these ids. Write .parquet"
            ) from None
        for cell in (cell for sheet in writer.sheets.values() for row in sheet for cell in row):
            if isinstance(cell.value, str):
                cell.data_type = "s"  # and not a formula


def _write(path: Path, table: pd.DataFrame) -> None:
    """Write a table, in which text stays text."""
    ending = path.suffix.lower()
    with storage.replacing(path) as file:
        if ending not in _EXTRAS:
            file.write(common.spreadsheet_text(table).encode())
            return
        table = table.assign(**{name: table[name].map(str) for name in table if table[name].dtype == object})
        if ending == ".parquet":
            table.to_parquet(file, index=False)
        else:
            _write_workbook(path, file, table)


def _predictions(model: GNN, graph: Graph) -> pd.DataFrame:
    """A column for each predicted value, and one for the probability of each class."""
    head, outputs = prediction.outputs(snapshot_of(model), graph)
    predicted = head.decode(outputs).reshape(len(outputs), -1)
    if predicted.shape[1] == 1:
        columns = {"prediction": predicted[:, 0]}
    else:
        columns = {f"prediction_{k}": column for k, column in enumerate(predicted.T)}
    if head.classes is not None:
        for name, column in zip(head.classes.tolist(), head.probabilities(outputs).T, strict=True):
            columns[f"p_{name}"] = column
    return pd.DataFrame(columns)


def run(args: Namespace) -> None:
    model = common.saved_model(args, "backend")
    if args.out:
        storage.check_writable(args.out)
    model, dataset, graph = common.model_and_data(args, model)
    if args.out:
        _check_replaceable(args.out, dataset)
    common.show_notes(args, dataset)
    predictions = _predictions(model, graph)
    table = common.id_frame(dataset, per_graph=model.options.readout is not None).join(predictions)
    if args.out:
        _write(args.out, table)
        common.note(args, f"wrote {len(table):,} predictions to {args.out}")
    if args.json:
        common.emit(args, {"predictions": table.to_dict("records")}, "")
    elif not args.out:
        sys.stdout.write(common.spreadsheet_text(table))
