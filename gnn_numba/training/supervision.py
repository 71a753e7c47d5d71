"""The user's `y` and the rows of it to learn from, checked."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gnn_numba._arrays import as_array, as_numbers, compact, finite, row_numbers
from gnn_numba.errors import DataWarning, InputError, warn
from gnn_numba.graph import Graph
from gnn_numba.options import Options


@dataclass(frozen=True)
class Supervision:
    """The supervised rows (nodes, or graphs under a readout) and their part of `y`, with NaN in unknown cells."""

    rows: np.ndarray
    values: np.ndarray

    @property
    def lacks_y(self) -> bool:
        """Whether the values have no columns, as for a user's loss that needs no y."""
        return 0 in self.values.shape[1:]

    @classmethod
    def of(
        cls, graph: Graph, y: ArrayLike | None, rows: ArrayLike | None, name: str, options: Options
    ) -> "Supervision":
        """Check y against a graph, and take some rows of it. Messages call those rows `name`, such as "train"."""
        unit = "graph" if options.readout else "node"
        count = graph.num_graphs if options.readout else graph.num_nodes
        if y is None:
            indices = row_numbers(name, rows, count, unit)
            return cls(indices, np.zeros((len(indices), 0)))
        values, unknown = _values_and_mask(y)
        if values.ndim not in (1, 2) or len(values) != count or 0 in values.shape[1:]:
            fits_graphs = unit == "node" and values.shape[:1] == (graph.num_graphs,)
            hint = " (for one target a graph, set readout=)" if fits_graphs else ""
            raise InputError(f"y must have one row for each of the {count} {unit}s; got shape {values.shape}{hint}")

        if _is_table(rows):
            unknown = unknown | ~_cell_mask(name, rows, values.reshape(count, -1).shape).reshape(values.shape)
            rows = None
        row_is_unknown = unknown if unknown.ndim == 1 else np.logical_and.reduce(unknown, 1)
        indices = row_numbers(name, ~row_is_unknown if rows is None and row_is_unknown.any() else rows, count, unit)
        if row_is_unknown[indices].any():
            first = indices[row_is_unknown[indices].argmax()]
            raise InputError(f"y is masked at row {first}, which {name} lists: leave such rows out")

        values, unknown = values[indices], unknown[indices]
        if values.dtype.kind == "O":
            values = _from_objects(values, unknown, indices, name)
        if values.dtype.kind == "f":
            unknown = _with_gaps(values, unknown, indices)
            finite("y", np.where(unknown, 0, values), np.float64, indices)
        if unknown.any() and (values.dtype.kind == "f" or options.task == "regression"):
            values = np.where(unknown, np.nan, as_numbers("y", values))
        return cls(indices, values)


def _values_and_mask(y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """y as an array in which classes stay classes, and its mask of unknown cells."""
    array = as_array("y", y, may_be_masked=True)
    values = np.ma.getdata(array)
    if values.dtype.kind == "U" and isinstance(y, list | tuple):
        values = np.array(y, object)  # NumPy would have made the text "nan" of a missing class
    given_kind = getattr(getattr(y, "dtype", None), "kind", "f")
    if given_kind in "iubO" and values.dtype.kind == "f":
        values = np.asarray(pd.Series(y).astype(object))  # pandas' nullable integers and categories are classes
    return values, np.ma.getmaskarray(array)


def _is_table(rows: object) -> bool:
    """Whether the rows are given in two dimensions, as a mask of cells."""
    if isinstance(rows, list):
        return len(rows) > 0 and isinstance(rows[0], list)
    return getattr(rows, "ndim", 1) == 2


def _cell_mask(name: str, given: object, shape: tuple[int, ...]) -> np.ndarray:
    mask = as_numbers(name, given)
    if mask.dtype != bool or mask.shape != shape:
        raise InputError(
            f"{name} must be a list of indices, or a boolean mask of the rows or of the cells {shape} of y; got "
            f"{mask.dtype} of shape {mask.shape}"
        )
    return mask


def _from_objects(values: np.ndarray, unknown: np.ndarray, indices: np.ndarray, name: str) -> np.ndarray:
    """Python objects as the array of numbers or of text that they make."""
    missing = pd.isna(values) & ~unknown
    if missing.any():
        raise InputError(f"y is missing (NaN) at row {indices[np.argwhere(missing)[0, 0]]}, which {name} lists")
    return compact(np.where(unknown, 0.0, values).ravel().tolist()).reshape(values.shape)


def _with_gaps(values: np.ndarray, unknown: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """The mask of unknown cells, with a warning and with any NaN, as long as every row keeps a known cell."""
    gaps = np.isnan(values) & ~unknown
    if values.ndim < 2 or not gaps.any() or (gaps | unknown).all(1).any():
        return unknown
    warn(
        f"y is NaN in {gaps.sum():,} cell(s), first in row {indices[gaps.any(1).argmax()]}; they count as unknown. To "
        "say that this is meant, pass np.ma.masked_invalid(y)",
        DataWarning,
    )
    return unknown | gaps
