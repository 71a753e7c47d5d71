"""Check a model against its data, and bind both to a device. Every input error is raised here, before a kernel runs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gnn_numba import memory, sharding
from gnn_numba.architecture import Architecture, Degrees, Weights, initial_weights
from gnn_numba.arrays import fingerprint, finite
from gnn_numba.errors import InputError
from gnn_numba.graph import Graph
from gnn_numba.options import Options
from gnn_numba.schedules import Job, Schedule, open_device, schedule_for
from gnn_numba.targets import Head, Supervision, Targets
from gnn_numba.team import ALONE, Team


@dataclass(frozen=True)
class Learned:
    """What a model knows besides its options. Each part is None until data or `set_weights` decides it."""

    weights: Weights | None = None
    architecture: Architecture | None = None
    head: Head | None = None


@dataclass(frozen=True)
class Part:
    """A graph, and the rows of it that a loss is taken over."""

    graph: Graph
    supervision: Supervision | None = None

    @classmethod
    def of(cls, options: Options, graph: Graph, y: Any, rows: Any, name: str) -> "Part":
        return cls(checked(graph, options), Supervision.of(graph, y, rows, name, options))


def checked(graph: Graph, options: Options) -> Graph:
    if not isinstance(graph, Graph):
        raise InputError(
            f"graph must be a Graph; got {type(graph).__name__}. For files and other libraries' graphs, use "
            "gnn_numba.read(...).graph()"
        )
    if options.dtype == "float32":
        for name, labels in (("node_labels", graph.node_labels), ("arc_labels", graph.arc_labels)):
            if labels.dtype != np.float32:
                finite(name, labels, np.float32)
    return graph


def _architecture(
    options: Options, learned: Learned, dims: tuple[int, int], outputs: int, largest_in: int
) -> Architecture:
    if learned.architecture is not None:
        return learned.architecture
    slots = 0
    if options.kind == "positional":
        slots = options.max_neighbours or max(largest_in, 1)
        if learned.weights is not None and options.max_neighbours is None:
            slots = max(1, (learned.weights["transition.W0"].shape[1] - dims[0]) // (options.state_dim + sum(dims)))
    architecture = Architecture(options, *dims, outputs, slots)
    if learned.weights is not None:
        architecture.check(learned.weights)
    return architecture


def _check_graph(graph: Graph, architecture: Architecture) -> None:
    expected = (architecture.node_label_dim, architecture.arc_label_dim)
    if graph.num_nodes and (graph.node_label_dim, graph.arc_label_dim) != expected:
        raise InputError(
            f"the model takes {expected[0]} node labels and {expected[1]} arc labels, but the graph has "
            f"{graph.node_label_dim} and {graph.arc_label_dim}"
        )
    if architecture.slots and graph.in_degree.max(initial=0) > architecture.slots:
        node = int(graph.in_degree.argmax())
        raise InputError(
            f"node {graph.node_name(node)} has {graph.in_degree[node]} neighbours, but the positional model has "
            f"max_neighbours={architecture.slots}: train one with max_neighbours={graph.in_degree[node]} or more"
        )


def _sample(supervision: Supervision, options: Options) -> np.ndarray:
    """Enough of `y` to infer the head from."""
    values = supervision.values
    regression = options.task == "regression" or (options.task is None and values.dtype.kind == "f")
    return values[:1] if regression or values.size != len(values) else np.unique(values)


class Problem:
    """A model and its data, checked. `parts` is the graph to work on, then optionally one to validate on."""

    def __init__(
        self, options: Options, learned: Learned, parts: list[Part], team: Team = ALONE, training: bool = True
    ) -> None:
        self.options, self.parts, self.team, self.training = options, parts, team, training
        self.positions: np.ndarray | None = None
        mine = [
            (
                (part.graph.node_label_dim, part.graph.arc_label_dim) if part.graph.num_nodes else None,
                Degrees.of(part.graph, options),
                None if part.supervision is None else _sample(part.supervision, options),
            )
            for part in parts
        ]
        shared = team.share(
            (options, mine, None if learned.weights is None else fingerprint(*learned.weights.values()))
        )
        with team.together():
            if any(
                theirs[0] != options or len(theirs[1]) != len(parts) or theirs[2] != shared[0][2] for theirs in shared
            ):
                raise InputError("all ranks must have the same options and weights, and all or none must validate")
            self._agree(learned, [facts for _, facts, _ in shared])

    def _agree(self, learned: Learned, facts: list[list[Any]]) -> None:
        """Settle the head, the sizes and the weights from what every rank knows of every part."""
        options, everything = self.options, [fact for rank in facts for fact in rank]
        dims = [rank[0][0] for rank in facts if rank[0][0] is not None]
        if not dims:
            raise InputError("the graph has no nodes")
        outputs = None if learned.weights is None else len(learned.weights[f"output.b{len(options.output_hidden)}"])
        head = learned.head
        if self.parts[0].supervision is not None:
            for k, name in zip(range(len(self.parts)), ("train", "validation"), strict=False):
                if not any(len(rank[k][2]) for rank in facts):
                    raise InputError(
                        f"{name} selects no supervised row: give at least one index, or None for {('all', 'none')[k]}"
                    )
            head = head or Head.infer(options, [sample for _, _, sample in everything if len(sample)], outputs)
            if outputs not in (None, head.outputs):
                raise InputError(f"y needs {head.outputs} outputs, but the model's weights give {outputs}")
        self.head = head or Head.assume(options, outputs or 1)
        largest_in = max(degrees.largest_in for _, degrees, _ in everything)
        self.architecture = _architecture(options, learned, dims[0], self.head.outputs, largest_in)
        for part in self.parts:
            _check_graph(part.graph, self.architecture)
        self._encode()
        trained_on = [rank[0][1] for rank in facts]
        self.degrees = Degrees(max(d.largest_in for d in trained_on), max(d.largest_out for d in trained_on))
        self._weights = learned.weights

    def _encode(self) -> None:
        self.targets: list[Targets | None] = [
            None if part.supervision is None else self.head.encode(part.supervision, self.options.dtype)
            for part in self.parts
        ]

    def fingerprint(self) -> str:
        arrays: list[np.ndarray | None] = []
        for part, targets in zip(self.parts, self.targets, strict=True):
            graph = part.graph
            arrays += [graph.edge_index, graph.node_labels, graph.arc_labels, graph.graph_index]
            arrays += [] if targets is None else [targets.rows, targets.y]
        return fingerprint(*arrays)

    def keep_own_share(self) -> None:
        """Drop the graphs that other ranks will work on."""
        per_graph = self.options.readout is not None
        parts: list[Part] = []
        sharding.check_divisible(self.parts[0].graph, per_graph)
        for part in self.parts:
            assert part.supervision is not None
            keep = sharding.owners(part.graph, self.team.size, per_graph) == self.team.rank
            self.positions = np.flatnonzero(keep) if not parts else self.positions
            parts.append(Part(*sharding.restrict(part.graph, part.supervision, keep, per_graph)))
        self.parts = parts
        self._encode()

    def bind(self, device: Any = None) -> list[Schedule]:
        """A schedule for each part. They share one weight vector."""
        options, architecture = self.options, self.architecture
        device = device or open_device(options)
        jobs = [Job.of(architecture, part.graph, self.training and k == 0) for k, part in enumerate(self.parts)]
        memory.check_fits(jobs, device if options.backend == "cuda" else None)
        weights = device.array(architecture.flatten(self._weights or initial_weights(architecture, self.degrees)))
        return [
            schedule_for(job)(job, part.graph, device, weights, targets)
            for job, part, targets in zip(jobs, self.parts, self.targets, strict=True)
        ]

    def learned(self, weights: np.ndarray) -> Learned:
        return Learned(self.architecture.unflatten(weights), self.architecture, self.head)
