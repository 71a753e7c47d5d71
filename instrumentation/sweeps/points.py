"""The points of a sweep: planned and checked all at once, then measured one at a time.

A point is one combination of the varied values, which decides a model and a graph.
"""

import difflib
import itertools
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from gnn_numba import DataWarning, Graph, InputError
from gnn_numba._arrays import fingerprint
from gnn_numba.engine import footprint
from gnn_numba.engine.architecture import KINDS, Architecture
from gnn_numba.engine.bound_graph import Job
from gnn_numba.engine.parameters import open_device
from gnn_numba.errors import choice, non_negative, option, warn, whole
from gnn_numba.graph import MAX_SIZE
from gnn_numba.model import model_of
from gnn_numba.options import NAMES
from gnn_numba.training.problem import Problem
from gnn_numba.training.snapshot import Snapshot
from gnn_numba.training.trainer import Settings

from .. import workloads
from ..counter import Cache
from ..formulas.sizes import divide_up
from ..pages.folders import Rows
from ..profiling import profile

# The sizes of a family's graph, where none are given.
USUAL_NODES = 2000
USUAL_DEGREE = 4
USUAL_LABELS = 2

_SMALLEST = {"nodes": 1, "arcs": 0, "node_label_dim": 0, "arc_label_dim": 0, "graphs": 1}


@dataclass(frozen=True)
class GraphShape:
    """Which graph of a family, or which part of a user's. None leaves a size to the family or the data."""

    family: str | None = None
    nodes: int | None = None
    arcs: int | None = None
    degree: float | None = None
    node_label_dim: int | None = None
    arc_label_dim: int | None = None
    graphs: int | None = None

    def __post_init__(self) -> None:
        choice("family", self.family, (None, *workloads.FAMILIES))
        for name, least in _SMALLEST.items():
            size = getattr(self, name)
            if size is not None and whole(name, size, least) > MAX_SIZE:
                raise InputError(f"{option(name)} can be at most {MAX_SIZE:,}")
        if self.degree is not None:
            non_negative("degree", self.degree)
        if self.arcs is not None and self.degree is not None:
            raise InputError(f"give {option('arcs')} or {option('degree')}, not both: the degree is arcs ÷ nodes")

    def arcs_for(self, nodes: int) -> int | None:
        """The arcs that `arcs` or `degree` asks of a graph of so many nodes, or None if neither is given."""
        return self.arcs if self.degree is None else round(self.degree * nodes)


SHAPES = tuple(field.name for field in fields(GraphShape))
"""The names that a sweep can vary, besides the model's options."""


@dataclass(frozen=True, eq=False)
class OwnData:
    """A user's graph, with its targets if there are any."""

    graph: Graph
    y: np.ndarray | None = None
    train: np.ndarray | None = None
    """A mask of the supervised rows."""


@dataclass(frozen=True)
class Method:
    """How each point is measured. The fields are arguments of `sweep`."""

    epochs: int = 1
    offending: float | None = None
    inference: bool = False
    cache: Cache | None = None


@dataclass(frozen=True, eq=False)
class Point:
    """One measurement of a sweep."""

    values: dict[str, object]
    """The value of each varied name."""
    repeat: int
    model: Snapshot
    shape: GraphShape
    method: Method
    data: OwnData | None
    """None for a graph of a family."""
    settings: Settings | None = None
    """Those of the training that gives the point its score, if it has one."""

    def __repr__(self) -> str:
        """All that the result depends on. A finished point is kept under a hash of this."""
        arrays: list[np.ndarray | None] = list((self.model.weights or {}).values())
        graph = None
        if self.data is not None:
            graph = self.data.graph.derived(_graph_fingerprint)
            arrays += [_as_bytes(self.data.y), self.data.train]
        return repr(
            (self.values, self.repeat, self.model.options, self.shape, self.method, graph, fingerprint(*arrays))
        )

    @property
    def sizes(self) -> tuple[int, int, int, int]:
        """N, E, L and La of a family's graph. Those that the shape leaves open are the model's, or else the usual."""
        shape, trained = self.shape, self.model.architecture
        nodes = shape.nodes or USUAL_NODES
        arcs = shape.arcs_for(nodes)
        L, La = (trained.node_label_dim, trained.arc_label_dim) if trained else (USUAL_LABELS, 0)
        L = L if shape.node_label_dim is None else shape.node_label_dim
        La = La if shape.arc_label_dim is None else shape.arc_label_dim
        return nodes, USUAL_DEGREE * nodes if arcs is None else arcs, L, La


def _graph_fingerprint(graph: Graph) -> str:
    return fingerprint(graph.edge_index, graph.node_labels, graph.arc_labels, graph.graph_index)


def _as_bytes(y: np.ndarray | None) -> np.ndarray | None:
    """Targets in a form that can be hashed, even if they are Python objects."""
    return None if y is None else np.frombuffer(repr(y.tolist()).encode(), np.uint8)


def plan(
    vary: Mapping[str, Iterable[object]],
    model: Snapshot,
    shape: GraphShape,
    method: Method,
    repeats: int = 1,
    data: OwnData | None = None,
) -> list[Point]:
    """Every combination of the values, repeat by repeat. One that no model can have is left out with a warning."""
    variables = _checked_variables(vary)
    if method.offending and "mu" in variables:
        raise InputError(f"{option('offending')} chooses mu at each point, so mu cannot be varied with it")
    points = []
    refusals = []
    for combination in itertools.product(*variables.values()):
        values: dict[str, Any] = dict(zip(variables, combination, strict=True))
        changes = {name: value for name, value in values.items() if name in NAMES}
        options = model.options.changed(changes)
        try:
            Snapshot(options)  # checks that the options go together
        except InputError as error:
            refusals.append(error)
            continue
        point_shape = replace(shape, **{name: values[name] for name in SHAPES if name in values})
        values |= {name: _table_cell(getattr(options, name)) for name in changes}
        point = Point(values, 0, model.with_options(changes), point_shape, method, data)
        if data is None:
            _check_family(point)
            _check_memory(point, *point.sizes)
        else:
            _check_part(point_shape, data.graph)
            part = _part_of(data, point).graph
            _check_memory(point, part.num_nodes, part.num_arcs, 0, 0)  # its labels may be sparse
        points.append(point)
    if not points:
        raise refusals[0]
    if refusals:
        warn(f"{len(refusals)} of the combinations are left out: {refusals[0]}", DataWarning)
    return [replace(point, repeat=repeat) for repeat in range(whole("repeats", repeats)) for point in points]


def _checked_variables(vary: Mapping[str, Iterable[object]]) -> dict[str, list[object]]:
    """`vary`, with its names spelled as in Python and its values as lists."""
    if not isinstance(vary, Mapping) or not vary:
        raise InputError("vary must name at least one size or option with its values, as in {'nodes': [1000, 2000]}")
    known = (*SHAPES, *NAMES)
    variables = {}
    for given, values in vary.items():
        name = str(given).replace("-", "_")
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            guess = f" Did you mean {close[0]!r}?" if close else ""
            raise InputError(f"cannot vary {given!r}.{guess} The names are {', '.join(known)}")
        variables[name] = _checked_values(name, values)
    return variables


def _checked_values(name: str, values: object) -> list[object]:
    listed = []
    if isinstance(values, Iterable) and not isinstance(values, str):
        listed = [value.item() if isinstance(value, np.generic) else value for value in values]
    distinct = {repr(value) for value in listed}
    if not listed or len(distinct) < len(listed):
        raise InputError(f"the values of {name} must be a list of distinct ones; got {values!r}")
    return listed


def _table_cell(value: object) -> object:
    """An option's value as a table holds it. The layers (8,) become 8, (8, 4) become "8x4", and () become "none"."""
    if isinstance(value, tuple) and len(value) == 1:
        return value[0]
    if isinstance(value, tuple) and value:
        return "x".join(map(str, value))
    return value if isinstance(value, numbers.Number | str) else "none"


def _check_family(point: Point) -> None:
    """Refuse sizes that the point's family cannot have."""
    shape = point.shape
    nodes, arcs, _, _ = point.sizes
    if shape.graphs is not None:
        raise InputError("graphs counts the graphs of your own data; a family makes one")
    if shape.family == "grid" and shape.arcs_for(nodes) is not None:
        raise InputError("a grid's arcs follow from its nodes, so arcs and degree do not apply to it")
    most = nodes * (nodes - 1) if shape.family == "geometric" else MAX_SIZE
    if arcs > most:
        raise InputError(
            f"a {shape.family or 'random'} graph of {nodes:,} nodes has at most {most:,} arcs, not {arcs:,}"
        )


def _check_memory(point: Point, nodes: int, arcs: int, node_label_dim: int, arc_label_dim: int) -> None:
    """Refuse a graph that would not fit in memory together with its job."""
    options = point.model.options
    slots = KINDS[options.kind].slots(options, divide_up(arcs, nodes))
    architecture = Architecture(options, node_label_dim, arc_label_dim, point.model.outputs or 1, slots)
    job = Job(architecture, nodes, arcs, graphs=1, training=not point.method.inference)
    to_make_the_graph = 48 * arcs + 8 * (nodes * node_label_dim + arcs * arc_label_dim)
    footprint.check_fits([job], open_device(options), more=to_make_the_graph)


def _check_part(shape: GraphShape, graph: Graph) -> None:
    """Refuse a shape that no part of the user's graph has."""
    for name in ("family", "node_label_dim", "arc_label_dim"):
        if getattr(shape, name) is not None:
            raise InputError(f"{option(name)} does not apply to your own data")
    if shape.nodes is not None and shape.graphs is not None:
        raise InputError("give nodes or graphs, not both")
    for name, wanted, available in (
        ("nodes", shape.nodes, graph.num_nodes),
        ("graphs", shape.graphs, graph.num_graphs),
        ("arcs", shape.arcs_for(graph.num_nodes), graph.num_arcs),
    ):
        if wanted is not None and wanted > available:
            raise InputError(f"the data has only {available:,} {name}, not {wanted:,}")


def measure(point: Point) -> Rows:
    """The point's profile, each row with the varied values and the graph's true sizes."""
    method = point.method
    if point.data is None:  # a family's graph is another in each repeat
        seed = point.model.options.seed + point.repeat
        data = OwnData(workloads.family_graph(point.shape.family or "random", *point.sizes, seed=seed))
    else:
        data = _part_of(point.data, point)
    graph = data.graph
    y = workloads.made_up_targets(point.model, graph) if data.y is None else data.y
    problem = Problem.supervised(point.model, graph, y, data.train)
    if method.offending:
        model = workloads.with_offenders(problem, method.offending)
    else:
        model = problem.result(problem.weights())

    table = profile(
        model_of(model), graph, y, method.epochs, train=data.train, inference=method.inference, cache=method.cache
    )
    if "schedule" in point.values:
        table = table.rename(columns={"schedule": "schedule_used"})
    sizes = {
        "N": graph.num_nodes,
        "E": graph.num_arcs,
        "M": problem.architecture.slots,
        "C": problem.architecture.weight_count("transition"),
    }
    return [point.values | {"repeat": point.repeat} | row | sizes for row in table.to_dict("records")]


def _part_of(data: OwnData, point: Point) -> OwnData:
    """The part of the user's data that has the point's shape. Targets that do not suit it are dropped."""
    graph, y, train = data.graph, data.y, data.train
    shape = point.shape
    per_graph = point.model.options.readout is not None
    if y is not None and len(y) != (graph.num_graphs if per_graph else graph.num_nodes):
        y = train = None  # as where the readout is varied

    kept_nodes = None
    if shape.graphs:
        kept_nodes = graph.graph_index < shape.graphs
    elif shape.nodes:
        kept_nodes = workloads.first_nodes(graph, shape.nodes)
    if kept_nodes is not None:
        kept_rows = np.bincount(graph.graph_index, kept_nodes) > 0 if per_graph else kept_nodes
        graph = graph.subgraph(kept_nodes)
        y = None if y is None else y[kept_rows]
        train = None if train is None else train[kept_rows]

    arcs = shape.arcs_for(graph.num_nodes)
    if arcs is not None:
        if arcs > graph.num_arcs:
            raise InputError(f"{graph.num_nodes:,} nodes of the data have only {graph.num_arcs:,} arcs, not {arcs:,}")
        graph = workloads.some_arcs(graph, arcs, seed=point.repeat)
    if train is not None and not train.any():
        return OwnData(graph)
    return OwnData(graph, y, train)
