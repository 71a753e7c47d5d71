"""Write a table as CSV, Parquet or an Excel workbook, as the ending of its file says."""

import contextlib
import importlib
import re
from pathlib import Path
from typing import BinaryIO

import pandas as pd

from gnn_numba import Dataset, InputError, storage
from gnn_numba.errors import missing_extra

from .common import check_is_no_input, check_output, spreadsheet_text

_EXTRAS = {".xlsx": ("excel", "openpyxl"), ".parquet": ("parquet", "pyarrow")}
_SHEET_ROWS, _SHEET_COLUMNS = 2**20 - 1, 2**14


def check_replaceable(path: Path, dataset: Dataset, kind: str, start: str) -> None:
    """Refuse a file that cannot be written, is an input, or is of another `kind`, whose header matches `start`."""
    if path.suffix.lower() not in _EXTRAS:
        return check_output(path, dataset, kind, start)
    extra, module = _EXTRAS[path.suffix.lower()]
    with missing_extra(f"writing {path.name}", extra):
        importlib.import_module(module)
    check_is_no_input(path, dataset)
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


def write(path: Path, table: pd.DataFrame) -> None:
    """Write a table, in which text stays text."""
    ending = path.suffix.lower()
    with storage.replacing(path) as file:
        if ending not in _EXTRAS:
            file.write(spreadsheet_text(table).encode())
            return
        table = table.assign(**{name: table[name].map(str) for name in table if table[name].dtype == object})
        if ending == ".parquet":
            table.to_parquet(file, index=False)
        else:
            _write_workbook(path, file, table)
