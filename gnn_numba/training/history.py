"""The record of each epoch, and the table that `fit` makes of them."""

import math
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class EpochRecord:
    """An epoch, and the weights before its update. Figures that were not measured are NaN."""

    epoch: int
    loss: float
    penalty: float
    itf: int
    itb: int
    t_r: int
    converged: bool
    seconds: float
    validation_loss: float = math.nan
    validation_accuracy: float = math.nan
    validation_rmse: float = math.nan


_TYPES = {field.name: field.type for field in fields(EpochRecord) if isinstance(field.type, type)}
ALWAYS = ("epoch", "loss", "penalty", "itf", "itb", "t_r", "converged", "seconds")


def as_frame(records: list[EpochRecord], columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame({name: np.array([getattr(row, name) for row in records], _TYPES[name]) for name in columns})


def as_matrix(records: list[EpochRecord], columns: list[str]) -> np.ndarray:
    return np.array([[getattr(row, name) for name in columns] for row in records], float)


def from_matrix(matrix: np.ndarray, columns: list[str]) -> list[EpochRecord]:
    rows = (zip(columns, row, strict=True) for row in matrix.tolist())
    return [EpochRecord(**{name: _TYPES[name](value) for name, value in row}) for row in rows]
