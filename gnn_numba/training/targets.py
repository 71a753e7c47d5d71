"""From the user's `y` to what the loss kernel reads, and from outputs back to predictions."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gnn_numba._arrays import as_array, as_numbers, compact, finite, row_numbers
from gnn_numba._memory import check_room
from gnn_numba.data.features import places_among
from gnn_numba.errors import DataWarning, InputError, non_negative, option, warn
from gnn_numba.graph import Graph
from gnn_numba.options import Options
from gnn_numba.training.losses import CRITERIA, Criterion
from gnn_numba.training.units import Scaling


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


ClassWeight = str | Mapping[Hashable, float] | None
RANGES = {"linear": (-np.inf, np.inf), "sigmoid": (0.0, 1.0), "tanh": (-1.0, 1.0)}
"""The range of the outputs under each activation."""
_USUAL_LOSS = {"regression": "squared", "classification": "cross_entropy"}


def loss_for(options: Options, task: str) -> str:
    """The name of the loss that these options mean in a task. One that does not suit the task is refused."""
    name = options.loss or _USUAL_LOSS[task]
    criterion = CRITERIA[name]
    if task == "regression":
        if not criterion.takes_values:
            raise InputError(
                f"{option('loss', name)} needs classes, but this is a regression: for classes that are floats, give a "
                f"new model {option('task', 'classification')}"
            )
        return name
    if criterion.probabilities is None:
        raise InputError(
            f"{option('loss', name)} needs values, but y holds classes: pass floats or {option('task', 'regression')}"
        )
    lowest_output, _ = RANGES[options.output_activation]
    lowest_needed = criterion.off or -np.inf  # a target of 0 stands for a probability, whose logit has no bound
    if lowest_output > lowest_needed:
        raise InputError(
            f"{option('output_activation', options.output_activation)} does not suit classes under "
            f"{option('loss', name)}, whose probabilities come from the raw outputs: leave it out, or learn values "
            f"with {option('task', 'regression')}"
        )
    return name


@dataclass(frozen=True)
class Targets:
    """The supervised rows as the loss kernel reads them."""

    rows: np.ndarray
    y: np.ndarray
    """Of shape (rows, outputs) in a regression, and otherwise without rows."""
    codes: np.ndarray
    """Each row's place among the classes. It is empty in a regression."""
    criterion: Criterion
    weights: np.ndarray
    """A factor for each class, or empty."""
    per_graph: bool = False
    """Whether the rows are graphs, and not nodes."""
    scale: np.ndarray | None = None
    """What one unit of each column of y is in the user's, where those differ."""

    @property
    def cells(self) -> int:
        """The number of regression targets that are known."""
        return int(np.isfinite(self.y).sum())

    def take(self, which: np.ndarray, among: np.ndarray) -> "Targets":
        """The targets `which`, with their rows renumbered for a graph that has only the rows `among`, in order."""
        y, codes = (array[which] if len(array) else array for array in (self.y, self.codes))
        return replace(self, rows=np.searchsorted(among, self.rows[which]).astype(np.int32), y=y, codes=codes)

    def in_units(self, scaling: Scaling) -> "Targets":
        """These values, standardised."""
        return replace(self, y=scaling.applied_to(self.y), scale=scaling.scale)

    def as_matrix(self) -> np.ndarray:
        """A target for each row and output."""
        if not len(self.codes):
            return self.y
        outputs = self.y.shape[1]
        class_of_output = np.arange(outputs) if outputs > 1 else 1
        wanted = self.codes[:, None] == class_of_output
        return np.where(wanted, 1, self.criterion.off).astype(self.y.dtype)


def _places(classes: np.ndarray) -> dict[Hashable, int]:
    """The place of each class, also by its text, which is what flags and files give."""
    return {spelt: k for k, name in enumerate(classes.tolist()) for spelt in (str(name), name)}


def class_weights(given: ClassWeight, classes: np.ndarray | None, counts: np.ndarray) -> np.ndarray:
    """A factor for each class. "balanced" gives each class the same total, and leaves the sum over rows as it is."""
    if classes is None:
        raise InputError(f"{option('class_weight')} needs classes, but this is a regression")
    if isinstance(given, str) and given == "balanced":
        return np.where(counts > 0, counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1), 1.0)
    if not isinstance(given, Mapping):
        raise InputError(
            f"{option('class_weight')} must be 'balanced', or a dict from classes to numbers; got {given!r}"
        )
    places = _places(classes)
    weights = np.ones(len(classes))
    by_spelling = places_among(list(map(str, classes.tolist())), list(map(str, given)))
    for (name, weight), alike in zip(given.items(), by_spelling, strict=True):
        place = places.get(name, alike)
        if place < 0:
            raise InputError(f"{option('class_weight')} names {name!r}, but the classes are {classes[:20].tolist()}")
        weights[place] = non_negative(f"the {option('class_weight')} of {name!r}", weight)
    if not (weights * counts).any():
        raise InputError(f"{option('class_weight')} gives every training row the weight 0")
    return weights


@dataclass(frozen=True)
class Head:
    """What the outputs mean."""

    outputs: int
    classes: np.ndarray | None
    """None in a regression."""
    flat: bool
    """Whether this is a regression on a one-dimensional y."""
    loss: str
    """The loss that the outputs were trained under."""
    logged: tuple[int, ...] = ()
    """The outputs that are the log10 of their targets."""

    @property
    def task(self) -> str:
        """Either "regression" or "classification"."""
        return "regression" if self.classes is None else "classification"

    @classmethod
    def infer(cls, options: Options, samples: list[np.ndarray], outputs: int | None) -> "Head":
        """The head for these pieces of `y`. `outputs` is their number, if that is settled."""
        first = samples[0]
        if options.task == "regression" or (options.task is None and first.dtype.kind == "f"):
            flat = first.ndim == 1
            return cls(1 if flat else first.shape[1], None, flat, loss_for(options, "regression"))
        classes = np.unique(np.concatenate([_column(sample) for sample in samples]))
        if classes.dtype == object:
            classes = np.array(classes.tolist())
        if outputs is not None and classes.dtype.kind in "iu" and set(classes) <= set(range(max(outputs, 2))):
            classes = np.arange(max(outputs, 2))  # class k is output k, also where y lacks some
        if len(classes) < 2:
            raise InputError(
                f"y has only the class {classes.tolist()[0]!r} in its supervised rows; classification needs two. "
                f"For regression, pass floats or {option('task', 'regression')}"
            )
        width = 1 if len(classes) == 2 and outputs != 2 else len(classes)
        return cls(width, classes, False, loss_for(options, "classification"))

    @classmethod
    def assume(cls, options: Options, outputs: int) -> "Head":
        """The head of a model that was given weights and has seen no `y`."""
        if options.task == "classification":
            return cls(outputs, np.arange(max(outputs, 2)), False, loss_for(options, "classification"))
        return cls(outputs, None, False, loss_for(options, "regression"))

    def respelled(self, y: np.ndarray, known: np.ndarray) -> np.ndarray:
        """A data set's classes as the model has them, such as 1 for the text "1.0". Others are left as they are."""
        assert self.classes is not None
        classes = self.classes.tolist()
        codes, found = pd.factorize(np.ma.getdata(y)[known])
        places = places_among(list(map(str, classes)), list(map(str, found.tolist())))
        names = [name if place < 0 else classes[place] for name, place in zip(found.tolist(), places, strict=True)]
        rows = np.zeros(len(y), int)
        rows[known] = codes + 1
        respelled = compact([classes[0], *names])[rows]  # an unknown row may hold any class
        return respelled if known.all() else np.ma.masked_array(respelled, ~known)

    def encode(self, supervision: Supervision, dtype: str) -> Targets:
        """The user's values or classes, as the loss kernel reads them."""
        rows, values = supervision.rows, supervision.values
        no_y = np.zeros((0, self.outputs), dtype)
        bare = Targets(rows, no_y, rows[:0], CRITERIA[self.loss], np.zeros(0, dtype))
        if not len(rows) or supervision.lacks_y:
            return bare
        if self.classes is None:
            y = self.as_outputs(supervision)
            finite("y", np.where(np.isnan(y), 0, y).reshape(values.shape), dtype, rows)
            return replace(bare, y=y.astype(dtype))
        found, inverse = np.unique(_column(values), return_inverse=True)
        known = _places(self.classes)
        codes = np.array([known.get(name, -1) for name in found.tolist()])[inverse]
        if codes.min() < 0:
            k = int(codes.argmin())
            more = " and more" if len(self.classes) > 20 else ""
            raise InputError(
                f"y is {found.tolist()[inverse[k]]!r} at row {rows[k]}, but the model's classes are "
                f"{self.classes[:20].tolist()}{more}"
            )
        return replace(bare, codes=codes.astype(np.int32))

    def as_outputs(self, supervision: Supervision) -> np.ndarray:
        """Regression targets, as the outputs that would be right."""
        y = as_numbers("y", supervision.values).astype(float)
        y = y.reshape(len(y), -1 if len(y) else self.outputs)
        if y.shape[1] != self.outputs:
            raise InputError(f"y has {y.shape[1]} columns, but the model has {self.outputs} outputs")
        for k in self.logged:
            bad = np.flatnonzero(y[:, k] <= 0)
            if len(bad):
                row = supervision.rows[bad[0]]
                raise InputError(f"y is {y[bad[0], k]:g} at row {row}, but the model learns its logarithm")
            y[:, k] = np.log10(y[:, k])
        return y

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """Raw outputs as the user's values or classes."""
        if self.classes is None:
            if self.logged:
                outputs = outputs.astype(float)
                outputs[:, self.logged] = 10 ** outputs[:, self.logged].clip(max=308)
            return outputs[:, 0] if self.flat else outputs
        has_long_names = self.classes.itemsize > 256  # NumPy would give every row the room of the longest
        classes = compact(self.classes.tolist()) if has_long_names else self.classes
        return classes[self.codes(outputs)]

    def codes(self, outputs: np.ndarray) -> np.ndarray:
        """The place among the classes of each row's prediction."""
        return (outputs[:, 0] > 0).astype(int) if self.outputs == 1 else outputs.argmax(1)

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """Raw outputs as a probability for each class."""
        convert = CRITERIA[self.loss].probabilities
        if self.classes is None or convert is None:
            raise InputError("predict_proba needs a classification model; this one does regression")
        check_room(3 * outputs.nbytes, f"the probabilities of {len(self.classes):,} classes", " Use predict")
        return convert(outputs)


def _column(values: np.ndarray) -> np.ndarray:
    if values.ndim == 2 and values.shape[1] != 1:
        raise InputError(f"classes must be one column of y; got {values.shape[1]}. For regression, pass floats")
    return values.ravel()
