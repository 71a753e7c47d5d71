"""A report's folder: its tables, and the rows of each finished step, from which an interrupted run goes on."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from gnn_numba import storage
from gnn_numba.errors import InputError
from gnn_numba.kernels.sources import digest_of_packages, text_digest

Rows = list[dict[str, Any]]
"""The rows of a table, each from column names to values."""


def write_csv(path: Path, frame: pd.DataFrame, digits: int | None = 6) -> None:
    """Write a table with so many significant digits, or with all of them under None."""
    float_format = None if digits is None else f"%.{digits}g"
    text = frame.to_csv(index=False, float_format=float_format, lineterminator="\n")
    with storage.replacing(path) as file:
        file.write(text.encode())


def check_report_folder(folder: Path, table: str, column: str, *others: str) -> None:
    """Refuse a folder in which a report would replace anything but an earlier one of its kind.

    A folder holds such a report if it has `table`.csv with this `column`, or the steps of an interrupted run.
    `others` name its other tables and pages.
    """
    storage.check_writable(folder / "report.html")
    header = storage.first_line(folder / f"{table}.csv")
    if column in header.split(",") or any((folder / ".steps").glob(f"{table}-*")):
        return
    names = [f"{name}.{ending}" for name in ("report", table, *others) for ending in ("csv", "md", "html")]
    names.remove("report.csv")
    in_the_way = [*(folder / name for name in names), *folder.glob("figures/*"), *folder.glob("tables/*")]
    if taken := [path for path in in_the_way if path.exists()]:
        raise InputError(f"{taken[0]} is not from an earlier run of this kind: choose another folder")


def to_json(rows: Rows) -> str:
    """The rows as JSON, with NumPy's scalars as plain numbers."""
    return json.dumps(rows, default=lambda value: value.item())


class StepStore:
    """The rows of finished steps, as JSON files under `out/.steps`.

    Their path holds a hash of the source of this package, and of the packages in `more_code`. So no step is used again
    after the code that measured it has changed.
    """

    def __init__(self, out: Path, label: str, *more_code: str) -> None:
        code = digest_of_packages("gnn_numba", "gnn_numba.instrumentation", *more_code)
        self.folder = out / ".steps" / f"{label}-{code}"

    def path(self, name: str, key: object) -> Path:
        """The file of a step. The `repr` of `key` must hold all that the step's result depends on."""
        return self.folder / f"{name}-{text_digest(repr(key))}.json"

    def load(self, name: str, key: object) -> Rows | None:
        """The rows of a step, or None if its file is missing or damaged."""
        try:
            rows = json.loads(self.path(name, key).read_text())
        except (OSError, ValueError):
            return None
        return rows if isinstance(rows, list) else None

    def save(self, name: str, key: object, rows: Rows) -> None:
        """Keep the rows of a step."""
        with storage.replacing(self.path(name, key)) as file:
            file.write(to_json(rows).encode())
