"""The settings that suit a dataset, by rules that docs/commands.md states, and those that `--tune` tries."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from gnn_numba.engine.architecture import KINDS
from gnn_numba.errors import InputError
from gnn_numba.graph import Graph, adjacency_matrix
from gnn_numba.options import NAMES, Options
from gnn_numba.training.snapshot import Snapshot
from gnn_numba.training.trainer import Settings

Choices = dict[str, Any]
"""Options of the model and settings of its training, by name."""
_SETTINGS = tuple(each.name for each in fields(Settings))
USUAL: Choices = {
    "epochs": 3000,
    "patience": 200,
    "min_improvement": 0.01,
    "validate_every": 10,
    "weight_decay": 0.1,
    "decay_after": 100,
}
_FOR_ADAM = ("dropout", "batch_size", "learning_rate")
WIDE = 100
"""From this many node labels, a model can learn a few training nodes by heart."""
MANY = 100
"""From this many graphs, `--tune` tries batches."""
DEEP = 16
"""From this many hops across a typical piece, `--tune` tries settings under which information travels far."""
THIN = 3
"""It does so only up to this many arcs a node. On denser graphs, F does not settle without the penalty."""
_WIDER: Choices = {"state_dim": 16, "hidden": (64,), "output_hidden": (32,)}


@dataclass(frozen=True)
class Shape:
    """The sizes of the training data and the type of its targets, from which the default settings follow."""

    labels: int
    """The size of a node's label."""
    rows: int
    """The number of nodes or graphs to train on."""
    per_graph: bool
    classes: bool
    """Whether the targets are classes."""
    pieces: int = 1
    """The number of graphs, or of connected components, with a training row."""
    hops: int = 0
    """About the longest shortest path in a typical one of those, if the graph is `THIN`. Otherwise 0."""

    @property
    def overfits(self) -> bool:
        """Whether there are so many labels for so few training nodes that the model needs strong regularisation."""
        return not self.per_graph and self.labels >= WIDE and 2 * self.labels > self.rows

    @property
    def is_deep(self) -> bool:
        """Whether a target could depend on labels that are too far away for the default settings."""
        return self.hops >= DEEP

    def rule(self) -> str:
        """The reason for the default settings, in words."""
        facts = f"{self.labels:,} node label(s) and {self.rows:,} training {'graphs' if self.per_graph else 'nodes'}"
        if self.overfits:
            return f"{facts}: regularised, as it has at least {WIDE} labels and under 2 training nodes for each"
        return f"{facts}: the usual settings"

    def decay(self, on_the_mean: float) -> Choices:
        """The weight decay that acts on our summed loss as this one would on a mean over the rows."""
        return {"weight_decay": float(f"{on_the_mean * self.rows:.2g}")}


def _usual_decay(shape: Shape) -> Choices:
    """For classes, a decay that grows as the noise in a sum over the rows does. It would bias a regression."""
    return {"weight_decay": float(f"{0.03 * math.sqrt(shape.rows):.2g}")} if shape.classes else {}


def _regularised(shape: Shape) -> Choices:
    """The default for data that `overfits`.

    Without hidden layers little can be memorised. A weak penalty lets labels travel far, which at full strength the
    column norm of any hub would forbid.
    """
    model = {"aggregation": "mean", "hidden": (), "output_hidden": (), "dropout": 0.6, "penalty_weight": 3e-4}
    steps = {"tol": 0.01, "optimizer": "adam", "epochs": 500, "patience": 60, "validate_every": 5}
    return model | steps | shape.decay(0.01) | {"min_improvement": 0.0, "decay_after": 0}


def _lighter_or_stronger(shape: Shape) -> list[Choices]:
    """The changes that `--tune` tries on data that `overfits`."""
    squared = {"loss": "squared", "patience": 100} if shape.classes else {"learning_rate": 0.003}
    hidden = {"state_dim": 16, "hidden": (32,), "penalty_weight": 0.01, "dropout": 0.5, "patience": 100}
    wide = {"state_dim": 16}
    dropout = {"dropout": 0.8}
    return [squared | dropout, hidden, wide, dropout, squared | wide, shape.decay(0.003), hidden | shape.decay(0.001)]


def _batches(shape: Shape) -> Choices:
    """A wider model, trained by Adam in about 12 batches."""
    steps = {
        "optimizer": "adam",
        "learning_rate": 0.005,
        "epochs": 300,
        "patience": 60,
        "validate_every": 2,
        "decay_after": 0,
    }
    return steps | {"batch_size": min(max(32, shape.pieces // 12), 512)} | _WIDER


def _other_shapes(shape: Shape) -> list[Choices]:
    """The changes to the default settings that `--tune` tries, unless the data `overfits`."""
    mean = {"aggregation": "mean"}
    wide = {"state_dim": 16, "hidden": (32,)}
    decay = {"weight_decay": 0.1 if shape.classes else 1.0}
    squared = {"loss": "squared"} if shape.classes else {"weight_decay": 0.01}
    if shape.pieces >= MANY:
        narrow = {name: getattr(Options, name) for name in _WIDER} | {"learning_rate": 0.01}
        return [_batches(shape), decay, squared, _batches(shape) | narrow, wide, mean]
    weak_penalty = mean | {"optimizer": "adam", "penalty_weight": 0.01, "epochs": 1000}
    return [weak_penalty, mean, decay, mean | squared, mean | wide, weak_penalty | {"dropout": 0.2}]


def long_range() -> list[Choices]:
    """Whole settings under which a label can reach the end of a long chain. docs/depth.md explains them."""
    unpenalised = {"aggregation": "sum", "penalty_weight": 0.0, "tol": 1e-5}
    run = USUAL | {"weight_decay": 0.0, "epochs": 600, "min_improvement": 0.0} | unpenalised
    saturating = {"state_activation": "tanh", "hidden": (), "output_hidden": ()}
    diffusing = {"kind": "linear", "state_dim": 1, "mu": 0.999}
    return [run | saturating, run | {"state_dim": 16, "hidden": (32,)}, run | diffusing]


def _unregularised(given: Mapping[str, Any]) -> Choices:
    """The usual layers, dropout and optimiser, stated outright.

    On data with many labels, `train` has other defaults for these. Printed flags that left them out would get those.
    """
    optimizer = "adam" if given.get("dropout") or given.get("batch_size") else "rprop"
    return {"hidden": Options.hidden, "output_hidden": Options.output_hidden, "dropout": 0.0, "optimizer": optimizer}


def implied_by(given: Mapping[str, Any]) -> Choices:
    """What the user has left open, but can only have meant in one way."""
    return {"hidden": ()} if given.get("schedule") == "affine" and "hidden" not in given else {}


def _with_given(choices: Choices, given: Mapping[str, Any]) -> Choices:
    """The choices under those that the user has `given`. A choice that cannot go with those is dropped."""
    choices = choices | implied_by(given) | dict(given)
    kind = KINDS[choices.get("kind", "nonlinear")]
    if "aggregation" not in given and choices.get("aggregation") not in kind.aggregations:
        choices.pop("aggregation", None)
    if given.get("optimizer") not in (None, "adam"):  # these are Adam's
        choices = {name: value for name, value in choices.items() if name in given or name not in _FOR_ADAM}
    for setting, companion in (("patience", "min_improvement"), ("weight_decay", "decay_after")):
        if setting in given and companion not in given:
            choices.pop(companion, None)
    for schedule, fixed in (("streamed", "state_dim"), ("factored", "hidden")):
        if choices.get("schedule") == schedule and fixed not in given:
            choices.pop(fixed, None)
    is_weak = choices.get("penalty_weight") and "penalty_weight" not in given
    if is_weak and "aggregation" not in given and choices.get("aggregation") != "mean":
        choices.pop("penalty_weight", None)  # under a sum, only the full penalty keeps F a contraction
    return choices


def suited(shape: Shape, given: Mapping[str, Any]) -> Choices:
    """The default choices for data of this shape, with those that the user has given."""
    return _with_given(USUAL | (_regularised(shape) if shape.overfits else _usual_decay(shape)), given)


def _go_together(options: Options) -> bool:
    try:
        Snapshot(options)
    except InputError:
        return False
    return True


def candidates(shape: Shape, given: Mapping[str, Any]) -> list[Choices]:
    """The distinct choices that `--tune` tries, with the default first."""
    changes = _lighter_or_stronger(shape) if shape.overfits else _other_shapes(shape)
    distinct: dict[tuple[Options, str], Choices] = {}
    default = suited(shape, given)
    plain = _unregularised(given) if shape.overfits else {}
    far_reaching = [plain | each for each in long_range()] if shape.is_deep else []
    for whole in [default, *far_reaching, *(default | each for each in changes)]:
        choices = _with_given(whole, given)
        options, settings = applied(choices)
        if whole is default or _go_together(options):
            distinct.setdefault((options, repr(settings)), choices)
    return list(distinct.values())


def applied(choices: Choices, options: Options | None = None) -> tuple[Options, Settings]:
    """Choices as the options of a model and the settings of its training."""
    settings = Settings(**{name: value for name, value in choices.items() if name in _SETTINGS})
    return replace(options or Options(), **{name: value for name, value in choices.items() if name in NAMES}), settings


def with_hops(shape: Shape, graph: Graph, nodes: np.ndarray) -> Shape:
    """The shape with the hops across the components of a mask of nodes, if the graph is `THIN`."""
    if graph.num_arcs > THIN * graph.num_nodes:
        return shape
    return replace(shape, hops=int(np.median(hops_across(graph)[nodes])))


def hops_across(graph: Graph) -> np.ndarray:
    """For each node, the diameter of its component, whichever way the arcs point. It is exact on trees.

    A search from any node finds one that is far away, and a search from that one gives a lower bound.
    """
    from scipy.sparse import csgraph

    adjacency = adjacency_matrix(graph)
    component = graph.components()
    last_of_each = np.cumsum(np.bincount(component)) - 1
    distance = np.zeros(graph.num_nodes)
    for _ in range(2):
        farthest = np.lexsort((distance, component))[last_of_each]
        distance = csgraph.dijkstra(adjacency, directed=False, indices=farthest, unweighted=True, min_only=True)
    farthest = np.lexsort((distance, component))[last_of_each]
    return distance[farthest].astype(int)[component]
