"""Which part of the data each rank trains on: whole graphs where they balance, and else a share of a cut graph."""

from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from gnn_numba._arrays import first_outside, row_numbers
from gnn_numba.engine.solvers import solver_named
from gnn_numba.engine.team import Team
from gnn_numba.errors import InputError
from gnn_numba.options import Options
from gnn_numba.parallel import sharding
from gnn_numba.parallel.halo import share_of
from gnn_numba.parallel.mpi import MpiTeam
from gnn_numba.parallel.partition import partition
from gnn_numba.training.problem import Part
from gnn_numba.training.targets import Supervision


def obstacle(options: Options, batched: bool) -> str | None:
    """What keeps a graph from being cut."""
    in_order = options.solver != "auto" and solver_named(options.solver).in_order
    reasons = {
        f"readout={options.readout!r}": options.readout is not None,
        "batch_size": batched,
        f"solver={options.solver!r}": in_order,
        f"backend={options.backend!r}": options.backend != "cpu",
    }
    return next((name for name, applies in reasons.items() if applies), None)


def _cut(part: Part, ids: np.ndarray, owned: np.ndarray, team: Team) -> Part:
    assert part.supervision is not None
    share, nodes = share_of(part.graph, ids, owned, cast(MpiTeam, team))
    mine, rows = sharding.own_rows(part.graph, part.supervision.rows, owned, False)
    return Part(share, Supervision(rows, part.supervision.values[mine]), part.graph, nodes, ids[nodes])


def own_parts(parts: list[Part], options: Options, batched: bool, team: Team) -> list[Part]:
    """Where every rank was given all the data."""
    per_graph, fixed = options.readout is not None, obstacle(options, batched)
    found: list[Part] = []
    cuts: dict[int, np.ndarray] = {}
    for part in parts:
        assert part.supervision is not None
        graph = part.graph
        with team.together():
            owner = sharding.owners(graph, team.size, per_graph or (batched and graph.num_graphs > 1))
            if fixed and not found and not owner.any():
                raise InputError(
                    f"the data is one {'' if per_graph else 'connected '}graph, which cannot be split across MPI ranks "
                    f"under {fixed}. Leave that out, or run in one process, which uses all its cores"
                )
            whole = fixed or sharding.is_balanced(graph, owner, team.size)
            mine = None if whole or team.rank or id(graph) in cuts else partition(graph, team.size)
        if whole:
            keep = owner == team.rank
            kept, rows = sharding.own_rows(graph, part.supervision.rows, keep, per_graph)
            supervision, nodes = Supervision(rows, part.supervision.values[kept]), np.flatnonzero(keep)
            found.append(Part(graph.subgraph(keep), supervision, graph, nodes, nodes))
        else:
            owner = cuts.setdefault(id(graph), cast(np.ndarray, team.share(mine)[0]))
            found.append(_cut(part, np.arange(graph.num_nodes), owner == team.rank, team))
    return found


def own_pieces(parts: list[Part], owned: ArrayLike, options: Options, batched: bool, team: Team) -> list[Part]:
    """Where each rank was given its own piece of one graph."""
    graph = parts[0].graph
    with team.together():
        if reason := obstacle(options, batched):
            raise InputError(f"owned splits one graph across ranks, which cannot be done under {reason}")
        if graph.num_nodes and any(part.graph is not graph for part in parts):
            raise InputError("with owned, validate on rows of the same graph, not on validation_data")
        ids = np.zeros(0, int) if not graph.num_nodes else graph.node_ids
        ids = None if ids is None else np.array(ids.tolist() or ids) if ids.dtype == object else ids
        if ids is None or ids.dtype.kind not in "iu" or first_outside(ids, 2**62):
            raise InputError("with owned, the graph's node_ids must be the nodes' numbers in the whole graph, from 0")
        mask = np.zeros(graph.num_nodes, bool)
        mask[row_numbers("owned", owned, graph.num_nodes, "node")] = True
        if len(np.unique(ids)) < len(ids):
            raise InputError("node_ids lists a node twice")
    return [_cut(part, ids.astype(np.int64), mask, team) for part in parts]
