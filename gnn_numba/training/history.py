"""The history of a run: a row of figures for each epoch."""

import math

import numpy as np
import pandas as pd

Record = dict[str, float]
"""The figures that were measured in one epoch, by their column."""
ALWAYS = {
    "epoch": int,
    "loss": float,
    "penalty": float,
    "itf": int,
    "itb": int,
    "t_r": int,
    "converged": bool,
    "seconds": float,
}
"""The columns of every history, with their types. Validation adds its scores, and `costs=True` its counts."""


class History(list[Record]):
    """The records of the epochs so far. The costs of an instruction become a column when it first runs."""

    def __init__(self, more_columns: list[str]) -> None:
        self.columns = [*ALWAYS, *more_columns]

    def append(self, record: Record) -> None:
        super().append(record)
        self.columns += [name for name in record if name not in self.columns]

    def row(self, record: Record) -> list[float]:
        """An epoch's figure in each column: NaN if it was not measured, and 0 for work that a counted epoch lacked."""
        no_cost = 0 if "flops" in record else math.nan
        return [record.get(name, math.nan if name.startswith("validation") else no_cost) for name in self.columns]

    def table(self) -> pd.DataFrame:
        """The table that `fit` returns."""
        table = pd.DataFrame(map(self.row, self), columns=self.columns, dtype=None if self else float)
        return table.astype(ALWAYS)

    def matrix(self) -> np.ndarray:
        """The history as one array of floats with a row for each epoch, as a checkpoint stores it."""
        return np.array(list(map(self.row, self)), float)

    def restore(self, matrix: np.ndarray, columns: list[str]) -> None:
        """Add the epochs of a `matrix` that has these columns."""
        types = {name: ALWAYS.get(name, float if name.startswith("validation") else int) for name in columns}
        for values in matrix.tolist():
            figures = zip(columns, values, strict=True)
            self.append({name: types[name](x) for name, x in figures if name in ALWAYS or not math.isnan(x)})
