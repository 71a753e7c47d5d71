"""From the user's `y` to what the loss kernel reads, and from outputs back to predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gnn_numba.arrays import as_array, as_numbers, finite, row_numbers
from gnn_numba.errors import InputError
from gnn_numba.graph import Graph
from gnn_numba.options import Options


@dataclass(frozen=True)
class Supervision:
    """The supervised rows (nodes, or graphs under a readout) and their part of `y`."""

    rows: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, graph: Graph, y: Any, rows: Any, name: str, options: Options) -> "Supervision":
        unit, count = ("graph", graph.num_graphs) if options.readout else ("node", graph.num_nodes)
        values = as_array("y", y)
        if values.dtype.kind == "U" and isinstance(y, list | tuple):
            values = np.array(y, object)  # NumPy would have made the text "nan" of a missing class
        if getattr(getattr(y, "dtype", None), "kind", "f") in "iubO" and values.dtype.kind == "f":
            values = np.asarray(y.astype(object))  # pandas' nullable integers and categories are classes
        if values.ndim not in (1, 2) or len(values) != count or 0 in values.shape[1:]:
            hint = (
                " (for one target a graph, set readout=)"
                if unit == "node" and values.shape[:1] == (graph.num_graphs,)
                else ""
            )
            raise InputError(f"y must have one row for each of the {count} {unit}s; got shape {values.shape}{hint}")
        indices = row_numbers(name, rows, count, unit)
        values = values[indices]
        if values.dtype.kind == "O":
            if (missing := pd.isna(values)).any():
                raise InputError(f"y is missing (NaN) at row {indices[np.argwhere(missing)[0, 0]]}, which {name} lists")
            values = np.array(values.tolist())
        if values.dtype.kind == "f":
            finite("y", values, np.float64, indices)
        return cls(indices, values)


@dataclass(frozen=True)
class Targets:
    """The supervised rows as the loss kernel reads them."""

    rows: np.ndarray
    y: np.ndarray  # (rows, outputs)
    softmax: bool


@dataclass(frozen=True)
class Head:
    """What the outputs mean."""

    outputs: int
    classes: np.ndarray | None  # None for regression
    flat: bool  # regression on a one-dimensional y
    softmax: bool

    @classmethod
    def infer(cls, options: Options, samples: list[np.ndarray], outputs: int | None) -> "Head":
        """The head for these pieces of `y`. `outputs` is the width of existing weights."""
        first = samples[0]
        if options.task == "regression" or (options.task is None and first.dtype.kind == "f"):
            if options.loss == "cross_entropy":
                raise InputError("loss='cross_entropy' needs classes, but y holds floats: set task='classification'")
            return cls(1 if first.ndim == 1 else first.shape[1], None, first.ndim == 1, False)
        classes = np.unique(np.concatenate([_column(sample) for sample in samples]))
        if outputs is not None and classes.dtype.kind in "iu" and set(classes) <= set(range(max(outputs, 2))):
            classes = np.arange(max(outputs, 2))
        if len(classes) < 2:
            raise InputError(
                f"y has only the class {classes.tolist()[0]!r} in its supervised rows; classification needs two. "
                "For regression, pass floats or task='regression'"
            )
        width = 1 if len(classes) == 2 and outputs != 2 else len(classes)
        return cls(width, classes, False, options.loss != "squared")

    @classmethod
    def assume(cls, options: Options, outputs: int) -> "Head":
        """The head of a model that was given weights and has seen no `y`."""
        if options.task == "classification":
            return cls(outputs, np.arange(max(outputs, 2)), False, options.loss != "squared")
        return cls(outputs, None, False, False)

    def encode(self, supervision: Supervision, dtype: str) -> Targets:
        rows, values = supervision.rows, supervision.values
        if not len(rows):
            return Targets(rows, np.zeros((0, self.outputs), dtype), self.softmax)
        if self.classes is None:
            y = finite("y", as_numbers("y", values), dtype, rows).reshape(len(rows), -1)
            if y.shape[1] != self.outputs:
                raise InputError(f"y has {y.shape[1]} columns, but the model has {self.outputs} outputs")
            return Targets(rows, y, False)
        found, inverse = np.unique(_column(values), return_inverse=True)
        known = {name: k for k, name in enumerate(self.classes.tolist())}
        codes = np.array([known.get(name, -1) for name in found.tolist()])[inverse]
        if codes.min() < 0:
            k = int(codes.argmin())
            raise InputError(
                f"y is {found.tolist()[inverse[k]]!r} at row {rows[k]}, but the model's classes are {list(known)}"
            )
        wanted = codes[:, None] == (np.arange(self.outputs) if self.outputs > 1 else 1)
        return Targets(rows, np.where(wanted, 1, 0 if self.softmax else -1).astype(dtype), self.softmax)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        if self.classes is None:
            return outputs[:, 0] if self.flat else outputs
        return self.classes[(outputs[:, 0] > 0).astype(int) if self.outputs == 1 else outputs.argmax(1)]

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """Softmax, or under the squared loss the clipped and normalised (o + 1) / 2."""
        if self.classes is None:
            raise InputError("predict_proba needs a classification model; this one does regression")
        if self.outputs == 1:
            outputs = np.hstack([np.zeros_like(outputs) if self.softmax else -outputs, outputs])
        mass = np.exp(outputs - outputs.max(1, keepdims=True)) if self.softmax else np.clip(outputs + 1, 1e-6, 2)
        return mass / mass.sum(1, keepdims=True)


def _column(values: np.ndarray) -> np.ndarray:
    if values.ndim == 2 and values.shape[1] != 1:
        raise InputError(f"classes must be one column of y; got {values.shape[1]}. For regression, pass floats")
    return values.ravel()
