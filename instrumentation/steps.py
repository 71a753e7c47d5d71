"""Keep the rows of each finished step of a long measurement, so that an interrupted one can go on."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

import gnn_numba
from gnn_numba.data import storage
from gnn_numba.kernels import jit

Rows = list[dict[str, Any]]


def write_csv(path: Path, frame: pd.DataFrame, digits: int | None = 6) -> None:
    with storage.replacing(path) as file:
        file.write(frame.to_csv(index=False, float_format=digits and f"%.{digits}g", lineterminator="\n").encode())


class StepStore:
    """The steps under `out/.steps`. A hash of the code is in their path, so none outlives the code that measured it."""

    def __init__(self, out: Path, label: str, *more_code: Path) -> None:
        packages = (Path(gnn_numba.__file__).parent, Path(__file__).parent, *more_code)
        code = jit.digest(*(path for package in packages for path in sorted(package.rglob("*.py"))))
        self.folder = out / ".steps" / f"{label}-{code}"

    def path(self, name: str, key: object) -> Path:
        return self.folder / f"{name}-{jit.text_digest(repr(key))}.json"

    def load(self, name: str, key: object) -> Rows | None:
        """None if the step is missing or damaged."""
        try:
            rows = json.loads(self.path(name, key).read_text())
        except (OSError, ValueError):
            return None
        return rows if isinstance(rows, list) else None

    def save(self, name: str, key: object, rows: Rows) -> None:
        with storage.replacing(self.path(name, key)) as file:
            file.write(json.dumps(rows, default=lambda value: value.item()).encode())
