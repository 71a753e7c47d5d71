"""The options of a model, validated once."""

import difflib
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

from gnn_numba.errors import InputError, choice, non_negative, option, whole

KINDS = ("nonlinear", "linear", "positional")  # each an object in engine/architecture.py
SOLVERS = ("plain", "settling", "gauss-seidel", "anderson")  # each a class in engine/solvers.py
LOSSES = ("cross_entropy", "squared")  # each a criterion in training/losses.py
CHOICES: dict[str, tuple[str | None, ...]] = {
    "kind": KINDS,
    "state_activation": ("linear", "tanh"),
    "output_activation": ("linear", "sigmoid", "tanh"),
    "aggregation": ("sum", "mean"),
    "task": (None, "regression", "classification"),
    "loss": (None, *LOSSES),
    "readout": (None, "mean", "sum", "first"),
    "dtype": ("float32", "float64"),
    "schedule": ("auto", "table", "factored", "affine", "packed", "streamed"),
    "solver": ("auto", *SOLVERS),
    "backend": ("cpu", "cuda"),
    "backward": ("implicit", "unrolled"),
}


def _sizes(name: str, value: object) -> tuple[int, ...]:
    """Layer sizes as a tuple. One number stands for one layer."""
    sizes = [value] if isinstance(value, numbers.Integral) else value
    if not isinstance(sizes, list | tuple | range | np.ndarray):
        raise InputError(f"{option(name)} must be a tuple of layer sizes, such as (16,) or (); got {value!r}")
    return tuple(whole(f"each size in {option(name)}", size) for size in sizes)


@dataclass(frozen=True)
class Options:
    """The arguments of `GNN`, which describes them. Each is checked here; `Snapshot` checks how they combine."""

    kind: str = "nonlinear"
    state_dim: int = 8
    hidden: tuple[int, ...] = (16,)
    output_hidden: tuple[int, ...] = (16,)
    state_activation: str = "linear"
    aggregation: str = "sum"
    task: str | None = None
    mu: float = 0.9
    penalty_weight: float = 1.0
    max_neighbours: int | None = None
    readout: str | None = None
    tol: float = 1e-3
    max_iter: int | None = None
    dtype: str = "float32"
    schedule: str = "auto"
    backend: str = "cpu"
    seed: int = 0
    loss: str | None = None
    solver: str = "auto"
    outputs: int | None = None
    dropout: float = 0.0
    output_activation: str = "linear"
    backward: str = "implicit"
    backward_steps: int | None = None

    def __post_init__(self) -> None:
        clean = vars(self)  # the way to normalise the fields of a frozen dataclass
        if self.dtype is not None and any(self.dtype == kind for kind in (np.float32, np.float64)):
            clean["dtype"] = np.dtype(self.dtype).name
        if isinstance(self.loss, str) and self.loss not in CHOICES["loss"]:
            clean["loss"] = self.loss.replace("-", "_")
        for name, valid in CHOICES.items():
            choice(name, clean[name], valid)
        for name, least in (("state_dim", 1), ("seed", 0)):
            clean[name] = whole(name, clean[name], least)
        for name in ("hidden", "output_hidden"):
            clean[name] = _sizes(name, clean[name])
        for name in ("penalty_weight", "tol", "dropout"):
            clean[name] = non_negative(name, clean[name])
        for name in ("max_neighbours", "max_iter", "outputs", "backward_steps"):
            clean[name] = None if clean[name] is None else whole(name, clean[name])
        if not isinstance(self.mu, numbers.Real) or not 0 < float(self.mu) < 1:
            raise InputError(f"{option('mu')} must be a number between 0 and 1, both excluded; got {self.mu!r}")
        clean["mu"] = float(self.mu)
        if self.dropout >= 1:
            raise InputError(
                f"{option('dropout')} is the share of the labels to drop, and must be below 1; got {self.dropout!r}"
            )

    @property
    def fixed_steps(self) -> int:
        """The steps of each loop under tol = 0."""
        return self.max_iter or 50

    @property
    def seeks_fixed_point(self) -> bool:
        """Whether the loops take the steps that they need. Otherwise the user has chosen where they stop."""
        return self.max_iter is None and self.tol > 0

    @property
    def is_unrolled(self) -> bool:
        """Whether BACKWARD goes back through the steps of FORWARD."""
        return self.backward == "unrolled"

    @property
    def solves_for_z(self) -> bool:
        """Whether BACKWARD is the paper's, which seeks the fixed point of z = z A + b."""
        return not self.is_unrolled and self.backward_steps is None

    def changed(self, changes: Mapping[str, object]) -> "Options":
        """A copy with some other values."""
        check_names(changes)
        return replace(self, **changes)  # type: ignore[arg-type]  # __post_init__ checks the types


class UnknownOptionError(InputError, TypeError):
    """A keyword that `GNN` does not take."""


NAMES = tuple(field.name for field in fields(Options))


def check_names(names: Iterable[str]) -> None:
    """Refuse a name that is no option, and suggest the nearest."""
    for name in names:
        if name not in NAMES:
            guess = "".join(f" Did you mean {close!r}?" for close in difflib.get_close_matches(name, NAMES, 1))
            raise UnknownOptionError(f"unknown option {name!r}.{guess} The options are {', '.join(NAMES)}")
