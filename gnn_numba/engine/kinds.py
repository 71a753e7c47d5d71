"""What sets the three kinds of model apart. The kernels that run each are chosen in `schedules/`."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from gnn_numba.engine.hooks import Share
from gnn_numba.errors import InputError
from gnn_numba.graph import Graph
from gnn_numba.options import Options
from gnn_numba.spelling import option


class Widths(NamedTuple):
    """The sizes that a network's inputs are made of."""

    state: int
    node_labels: int
    arc_labels: int
    slots: int


def mean_fan_out(graph: Graph) -> np.ndarray:
    """For each node, Σ 1 / in-degree of the target over the arcs that leave it: its out-degree under a mean."""
    source, target = graph.edge_index
    return np.bincount(source, 1 / graph.in_degree[target], graph.num_nodes)


class Kind(ABC):
    """One of the paper's three forms of the transition function F."""

    name: str
    penalised = True
    """Whether only the penalty keeps F a contraction."""
    aggregations: tuple[str, ...] = ("sum",)
    sums_messages = False
    """Whether a state is a sum of network outputs, and so grows with the in-degree."""
    state_network = "transition"
    """The network whose outputs are in the units of the states."""

    @abstractmethod
    def networks(self, widths: Widths) -> dict[str, tuple[int, int]]:
        """The inputs and outputs of each network of F."""

    @abstractmethod
    def inputs(self, slots: int) -> dict[str, tuple[str, ...]]:
        """What each network of F reads, in order: a "state", or the label of a "node" or of an "arc"."""

    def label_runs(self, widths: Widths) -> dict[str, tuple[int, int]] | None:
        """Where each network of F reads node labels: the inputs before them, and how many labels then follow in a row.

        Sparse labels must stand in a row, so this is None for a kind whose labels do not.
        """
        return None

    def arc_scale(self, graph: Graph, options: Options) -> np.ndarray:
        """A factor for each node, which F applies on the arcs at that node. It is empty if there is none."""
        return 1 / np.maximum(graph.in_degree, 1) if options.aggregation == "mean" else np.zeros(0)

    def ends_in_tanh(self, options: Options) -> bool:
        """Whether the last layer of the transition network has a tanh."""
        return options.state_activation == "tanh"

    def slots(self, options: Options, largest_in_degree: int) -> int:
        """M, for a new model. 0 where any number of neighbours will do."""
        return 0

    def slots_of(self, inputs: int, widths: Widths) -> int:
        """M, for a transition network with this many inputs."""
        return 0

    def state_inputs(self, widths: Widths) -> np.ndarray:
        """The inputs of the transition network that are states."""
        return np.arange(widths.state)

    def check(self, options: Options) -> None:
        """Refuse an aggregation that this kind does not have."""
        if options.aggregation not in self.aggregations:
            able = [option("kind", kind.name) for kind in KINDS.values() if options.aggregation in kind.aggregations]
            raise InputError(
                f"{option('aggregation', options.aggregation)} needs {' or '.join(able)}; the {self.name} model takes "
                f"only {', '.join(map(repr, self.aggregations))}"
            )


class Nonlinear(Kind):
    """x_n = Σ h([x_u, l_n, l_u, l_a])"""

    name = "nonlinear"
    aggregations = ("sum", "mean")
    sums_messages = True

    def networks(self, widths: Widths) -> dict[str, tuple[int, int]]:
        return {"transition": (widths.state + 2 * widths.node_labels + widths.arc_labels, widths.state)}

    def inputs(self, slots: int) -> dict[str, tuple[str, ...]]:
        return {"transition": ("state", "node", "node", "arc")}

    def label_runs(self, widths: Widths) -> dict[str, tuple[int, int]]:
        return {"transition": (widths.state, 2)}


class Linear(Kind):
    """x_n = Σ A_a x_u + ρ(l_n), with A_a = μ / (s outdegree(u)) φ([l_n, l_u, l_a])"""

    name = "linear"
    penalised = False  # it contracts by construction
    state_network = "forcing"

    def networks(self, widths: Widths) -> dict[str, tuple[int, int]]:
        s = widths.state
        labels = widths.node_labels
        return {"transition": (2 * labels + widths.arc_labels, s * s), "forcing": (labels, s)}

    def inputs(self, slots: int) -> dict[str, tuple[str, ...]]:
        return {"transition": ("node", "node", "arc"), "forcing": ("node",)}

    def label_runs(self, widths: Widths) -> dict[str, tuple[int, int]]:
        return {"transition": (0, 2), "forcing": (0, 1)}

    def arc_scale(self, graph: Graph, options: Options) -> np.ndarray:
        out_degree = graph.fan_out[:, 0] if isinstance(graph, Share) else graph.out_degree
        return options.mu / (options.state_dim * np.maximum(out_degree, 1.0))

    def ends_in_tanh(self, options: Options) -> bool:
        return True

    def state_inputs(self, widths: Widths) -> np.ndarray:
        return np.arange(0)


class Positional(Kind):
    """x_n = f([l_n, slot_1 … slot_M]), with slot = [x_u, l_u, l_a]"""

    name = "positional"

    @staticmethod
    def _slot_size(widths: Widths) -> int:
        return widths.state + widths.node_labels + widths.arc_labels

    def networks(self, widths: Widths) -> dict[str, tuple[int, int]]:
        return {"transition": (widths.node_labels + widths.slots * self._slot_size(widths), widths.state)}

    def inputs(self, slots: int) -> dict[str, tuple[str, ...]]:
        return {"transition": ("node", *("state", "node", "arc") * slots)}

    def slots(self, options: Options, largest_in_degree: int) -> int:
        return options.max_neighbours or max(largest_in_degree, 1)

    def slots_of(self, inputs: int, widths: Widths) -> int:
        return max(1, (inputs - widths.node_labels) // self._slot_size(widths))

    def state_inputs(self, widths: Widths) -> np.ndarray:
        starts = widths.node_labels + np.arange(widths.slots) * self._slot_size(widths)
        return (starts[:, None] + np.arange(widths.state)).ravel()


NONLINEAR = Nonlinear()
LINEAR = Linear()
POSITIONAL = Positional()
KINDS: dict[str, Kind] = {kind.name: kind for kind in (NONLINEAR, LINEAR, POSITIONAL)}
