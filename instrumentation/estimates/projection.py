"""What an epoch would cost on several ranks. Its traffic is exact for a given cut; its time rests on assumptions."""

import math
from dataclasses import dataclass

from gnn_numba._memory import readable
from gnn_numba.engine.bound_graph import Job, padded
from gnn_numba.engine.schedules import schedule_for
from gnn_numba.engine.schedules.factored import FactoredSchedule
from gnn_numba.engine.schedules.streamed import StreamedSchedule
from gnn_numba.engine.solvers import steps_singly
from gnn_numba.graph import Graph
from gnn_numba.parallel.division import obstacle, uncut_owners
from gnn_numba.parallel.partition import NODE_WORK, Cut, cut_of, partition

LATENCY = 5e-6
"""The assumed seconds of a message."""
BANDWIDTH = 5e9
"""The assumed bytes that a rank sends in a second."""


@dataclass(frozen=True)
class Projection:
    """An epoch's cost on several ranks. It is not measured: each rank is taken to have a machine like this one."""

    ranks: int
    ghosts: int
    """The copies that ranks hold of other ranks' nodes."""
    messages_per_epoch: int
    bytes_per_epoch: int
    seconds_per_epoch: float

    def __str__(self) -> str:
        return (
            f"{self.seconds_per_epoch:.3g} s, with {self.messages_per_epoch:,} messages and "
            f"{readable(self.bytes_per_epoch)} for {self.ghosts:,} ghosts. Not measured: it assumes "
            f"{1e6 * LATENCY:g} µs a message and {readable(BANDWIDTH)}/s"
        )


def project(job: Job, graph: Graph | None, ranks: int, itf: int, itb: int, seconds: float) -> Projection:
    """The projection of an epoch that takes so many `seconds` in one process."""
    cut = cut_for(job, graph, ranks)
    by_instruction = halo_traffic(job, cut, itf, itb).values()
    messages = sum(count for count, _ in by_instruction)
    sent = sum(size for _, size in by_instruction)
    reductions = itf + itb + 3  # for the stopping tests and the gradient
    hops = reductions * math.ceil(math.log2(ranks))
    waiting = LATENCY * (hops + messages / ranks) + sent / ranks / BANDWIDTH
    return Projection(ranks, cut.ghosts, messages, sent, seconds * cut.largest + waiting)


def cut_for(job: Job, graph: Graph | None, ranks: int) -> Cut:
    """The cut that training would make of the graph. Without a graph, it is a random one."""
    if graph is None:
        if obstacle(job.options, batched=False):  # no graph may be cut, so the ranks share out whole ones
            return Cut(ghosts=0, links=0, largest=1 / ranks)
        return _random_cut(job, ranks)
    owners = uncut_owners(graph, job.options, batched=False, ranks=ranks)
    if owners is None:
        owners = partition(graph, ranks)
    return cut_of(graph, owners)


def _random_cut(job: Job, ranks: int) -> Cut:
    """The worst case, in which the arcs ignore the parts."""
    nodes, arcs = job.nodes, job.arcs
    chance_of_being_read = -math.expm1(-arcs / (ranks * nodes))  # for one node, by one other rank
    ghosts = round((ranks - 1) * nodes * chance_of_being_read)
    extra_work = NODE_WORK * ghosts / (arcs + NODE_WORK * nodes)
    return Cut(ghosts, links=min(ghosts, ranks * (ranks - 1)), largest=(1 + extra_work) / ranks)


def halo_traffic(job: Job, cut: Cut, itf: int, itb: int) -> dict[str, tuple[int, int]]:
    """The messages and the bytes that all ranks send in an epoch, by instruction.

    Each exchange takes one message for each link of the cut, and one row for each ghost.
    """
    return {
        name: (cut.links * len(widths), cut.ghosts * job.itemsize * sum(widths))
        for name, widths in _exchanges(job, itf, itb).items()
    }


def _exchanges(job: Job, itf: int, itb: int) -> dict[str, list[int]]:
    """For each instruction, the width of the rows of each of its halo exchanges."""
    options = job.options
    schedule = schedule_for(job)
    s = options.state_dim
    forward = [s] * itf
    backward = [s] * (itf - 1 if options.is_unrolled else itb)
    if schedule in (FactoredSchedule, StreamedSchedule):
        # A fused loop exchanges the padded rows that neighbours read, and the states where they are kept.
        if not steps_singly(options):
            read_by_neighbours = options.hidden[0] if schedule is FactoredSchedule else s
            forward = [padded(read_by_neighbours, options)] * itf + [s] * (itf if job.kept_states else 1)
        if options.backward_steps or not (steps_singly(options) or options.is_unrolled):
            backward = [padded(s, options)] * itb

    exchanges = {"transition": forward}
    if job.training:
        exchanges["adjoint"] = backward
        if schedule.kind.penalised:
            exchanges["column_norms"] = [s, s]  # the parts of a norm go to the node's owner, and their sum comes back
    return exchanges
