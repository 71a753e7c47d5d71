"""The options of a model, validated once."""

import difflib
import numbers
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from gnn_numba.errors import InputError, choice, non_negative, whole

KINDS = ("nonlinear", "linear", "positional")
CHOICES: dict[str, tuple[str | None, ...]] = {
    "kind": KINDS,
    "state_activation": ("linear", "tanh"),
    "aggregation": ("sum", "mean"),
    "task": (None, "regression", "classification"),
    "loss": (None, "cross_entropy", "squared"),
    "readout": (None, "mean", "sum", "first"),
    "dtype": ("float32", "float64"),
    "schedule": ("auto", "table", "factored"),
    "backend": ("cpu", "cuda"),
}


def _sizes(name: str, value: Any) -> tuple[int, ...]:
    sizes = [value] if isinstance(value, numbers.Integral) else value
    if not isinstance(sizes, list | tuple | range | np.ndarray):
        raise InputError(f"{name} must be a tuple of layer sizes, such as (16,) or (); got {value!r}")
    return tuple(whole(f"each size in {name}", size) for size in sizes)


@dataclass(frozen=True)
class Options:
    """The arguments of `GNN`; docs/python.md describes each."""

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
    max_iter: int = 50
    dtype: str = "float32"
    schedule: str = "auto"
    backend: str = "cpu"
    seed: int = 0
    loss: str | None = None

    def __post_init__(self) -> None:
        clean = vars(self)  # frozen to others
        if self.dtype is not None and any(self.dtype == kind for kind in (np.float32, np.float64)):
            clean["dtype"] = np.dtype(self.dtype).name
        if isinstance(self.loss, str):
            clean["loss"] = self.loss.replace("-", "_")
        for name, valid in CHOICES.items():
            choice(name, clean[name], valid)
        for name, least in (("state_dim", 1), ("max_iter", 1), ("seed", 0)):
            clean[name] = whole(name, clean[name], least)
        for name in ("hidden", "output_hidden"):
            clean[name] = _sizes(name, clean[name])
        for name in ("penalty_weight", "tol"):
            clean[name] = non_negative(name, clean[name])
        if self.max_neighbours is not None:
            clean["max_neighbours"] = whole("max_neighbours", self.max_neighbours)
        if not isinstance(self.mu, numbers.Real) or not 0 < float(self.mu) < 1:
            raise InputError(f"mu must be a number between 0 and 1, both excluded; got {self.mu!r}")
        clean["mu"] = float(self.mu)
        if self.aggregation == "mean" and self.kind != "nonlinear":
            raise InputError(f"aggregation='mean' needs kind='nonlinear'; the {self.kind} model takes only 'sum'")
        if self.task == "regression" and self.loss == "cross_entropy":
            raise InputError("loss='cross_entropy' needs classes; task='regression' takes only loss='squared'")
        if self.schedule == "factored" and (obstacle := self.obstacle_to_factoring):
            raise InputError(f"schedule='factored' does not apply to {obstacle}; use schedule='auto' or 'table'")

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> "Options":
        names = [field.name for field in fields(cls)]
        for name in keywords:
            if name not in names:
                guess = "".join(f" Did you mean {close!r}?" for close in difflib.get_close_matches(name, names, 1))
                raise UnknownOptionError(f"unknown option {name!r}.{guess} The options are {', '.join(names)}")
        return cls(**keywords)

    @property
    def obstacle_to_factoring(self) -> str | None:
        """Why the factored schedule cannot run these options, if it cannot."""
        if self.backend != "cpu":
            return f"backend={self.backend!r}"
        if self.kind != "nonlinear":
            return f"kind={self.kind!r}"
        if len(self.hidden) != 1:
            return f"hidden={self.hidden} (it needs exactly one hidden layer)"
        return "state_activation='tanh'" if self.state_activation == "tanh" else None


class UnknownOptionError(InputError, TypeError):
    """A keyword that `GNN` does not take."""
