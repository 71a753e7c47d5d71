"""Labels and targets that are far from unit size.

Initial weights, the optimisers' steps and the penalty all suit numbers of about 1. So training works on
(value − shift) ÷ scale, with weights to match. Outside training, the shift and the scale are folded into the first and
the last layers, so that the weights read and give the user's own numbers.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gnn_numba._arrays import Matrix, is_sparse
from gnn_numba.engine.architecture import Architecture, Weights
from gnn_numba.engine.protocols import Communicator
from gnn_numba.errors import InputError, option
from gnn_numba.graph import Graph, with_labels
from gnn_numba.storage import Json

_USUAL = 1 / 8, 4
"""A column whose scale lies in this range, and whose shift is no larger, is left as it is."""
_MARGIN = 1e6  # between a scale and the ends of the precision's range, for the weights that it multiplies
_CELLS_AT_ONCE = 2**18


class Scaling(NamedTuple):
    """A shift and a scale for each column of a table."""

    shift: np.ndarray
    scale: np.ndarray

    @classmethod
    def none(cls, columns: int) -> "Scaling":
        return cls(np.zeros(columns), np.ones(columns))

    @classmethod
    def of(cls, table: Matrix, columns: int, comm: Communicator, may_shift: bool = True) -> "Scaling":
        """What brings each column to unit size, over the tables of all processes. NaN stands for an unknown cell.

        A column that keeps away from zero is standardised. Any other is only divided, by the typical size of its
        entries that are not zero, so that a sparse column stays sparse.
        """
        mean, deviation, share_set = _moments(table if table.shape[0] else np.zeros((0, columns)), comm)
        is_shifted = may_shift & (np.abs(mean) > deviation)
        shift = np.where(is_shifted, mean, 0)
        spread = np.where(deviation > 1e-12 * np.abs(mean), deviation, np.abs(mean))
        scale = np.where(is_shifted, spread, np.hypot(mean, deviation) / np.sqrt(np.where(share_set, share_set, 1)))
        least, most = _USUAL
        is_far = (scale > 0) & ((scale < least) | (scale > most) | (np.abs(shift) > most))
        return cls(np.where(is_far, shift, 0), np.where(is_far, scale, 1))

    @property
    def changes_anything(self) -> bool:
        return bool(self.shift.any() or (self.scale != 1).any())

    def check(self, names: Iterable[str], dtype: str, least_resolution: int = 50) -> None:
        """Refuse a column that weights in this precision could not read, or give.

        Its scale must be `least_resolution` times the rounding error of its shift.
        """
        limits = np.finfo(dtype)
        wider = f"use {option('dtype', 'float64')}, or " if dtype == "float32" else ""
        for name, shift, scale in zip(names, self.shift.tolist(), self.scale.tolist(), strict=True):
            if not float(limits.tiny) * _MARGIN < scale < float(limits.max) / _MARGIN:
                raise InputError(f"{name} is of size {scale:.3g}, beyond {dtype}: {wider}rescale it")
            if abs(shift) * float(limits.eps) * least_resolution > scale:
                raise InputError(
                    f"{name} is {shift:.6g} ± {scale:.2g}, which varies too little for its size in {dtype}: {wider}"
                    "subtract its mean"
                )

    def applied_to(self, table: Matrix) -> Matrix:
        """(table − shift) ÷ scale, in the table's own form."""
        if not (self.changes_anything and table.shape[0]):
            return table
        if not is_sparse(table):
            return ((table - self.shift) / self.scale).astype(table.dtype)
        from scipy.sparse import csr_array

        shifts = csr_array(np.ones((table.shape[0], 1))) @ csr_array(self.shift[None])
        return csr_array((table - shifts).multiply(1 / self.scale), dtype=table.dtype)


def _moments(table: Matrix, comm: Communicator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's mean, its standard deviation, and the share of its cells that are not zero."""
    if is_sparse(table):
        highest = abs(table).max(axis=0).toarray().ravel()
        lowest = -highest
    else:
        lowest, highest = np.fmin.reduce(table, 0, initial=np.inf), np.fmax.reduce(table, 0, initial=-np.inf)
    lowest = np.min(comm.allgather(lowest), 0).astype(float)
    highest = np.max(comm.allgather(highest), 0).astype(float)
    is_unknown = lowest > highest
    lowest[is_unknown] = highest[is_unknown] = 0

    # The sums are of values between −1 and 1, so that they neither overflow nor cancel.
    centre = lowest / 2 + highest / 2
    reach = np.where(highest > lowest, highest / 2 - lowest / 2, 1)
    sums = np.zeros((4, table.shape[1]))
    if is_sparse(table) and not centre.any():
        values = table.data / reach[table.indices]
        sums[0] = table.shape[0]
        sums[1:] = [np.bincount(table.indices, each, table.shape[1]) for each in (None, values, values**2)]
    else:
        rows_at_once = math.ceil(_CELLS_AT_ONCE / max(table.shape[1], 1))
        for start in range(0, table.shape[0], rows_at_once):
            rows = table[start : start + rows_at_once]
            rows = rows.toarray() if is_sparse(rows) else rows
            is_known = ~np.isnan(rows)
            values = np.where(is_known, (rows - centre) / reach, 0)
            sums += [each.sum(0) for each in (is_known, is_known & (rows != 0), values, values**2)]
    count, *totals = np.sum(comm.allgather(sums), 0)
    share_set, mean, mean_square = totals / np.maximum(count, 1)
    return centre + reach * mean, reach * np.sqrt(np.maximum(mean_square - mean**2, 0)), share_set


@dataclass(frozen=True)
class Units:
    """The units in which a model is trained. Its first data decides them."""

    nodes: Scaling
    arcs: Scaling
    targets: Scaling
    centres: dict[str, np.ndarray] = field(default_factory=dict)
    """For each network whose inputs could not be shifted, their means. The optimiser turns the weights about those."""

    @property
    def scalings(self) -> dict[str, Scaling]:
        return {"node_labels": self.nodes, "arc_labels": self.arcs, "y": self.targets}

    def to_json(self) -> Json:
        scalings = {name: np.array(scaling).tolist() for name, scaling in self.scalings.items()}
        return scalings | {"centres": {net: centre.tolist() for net, centre in self.centres.items()}}

    @classmethod
    def from_json(cls, stored: Json) -> "Units":
        nodes, arcs, targets = (Scaling(*np.array(stored[name], float)) for name in ("node_labels", "arc_labels", "y"))
        return cls(nodes, arcs, targets, {net: np.array(centre, float) for net, centre in stored["centres"].items()})

    @property
    def changes_anything(self) -> bool:
        return bool(self.centres) or any(scaling.changes_anything for scaling in self.scalings.values())

    def for_slots(self, architecture: Architecture, shares_filled: np.ndarray) -> "Units":
        """For the positional model, in which no label can be shifted: an empty slot holds zeros in any units."""
        if not (self.nodes.shift.any() or self.arcs.shift.any()):
            return self
        nodes, arcs = (np.maximum(scale, np.abs(shift) / _USUAL[1]) for shift, scale in (self.nodes, self.arcs))
        state, node, arc = np.zeros(architecture.options.state_dim), self.nodes.shift / nodes, self.arcs.shift / arcs
        slots = np.outer(shares_filled, np.r_[state, node, arc])
        centres = {"transition": np.r_[node, slots.ravel()], "output": np.r_[state, node]}
        return Units(Scaling(0 * nodes, nodes), Scaling(0 * arcs, arcs), self.targets, centres)

    def centred(self, weights: Weights) -> Weights:
        """Initial weights, with biases that make up for the `centres`."""
        biases = {f"{net}.b0": weights[f"{net}.b0"] - weights[f"{net}.W0"] @ mean for net, mean in self.centres.items()}
        return weights | {name: bias.astype(weights[name].dtype) for name, bias in biases.items()}

    def for_labels_only(self) -> "Units":
        return replace(self, targets=Scaling.none(len(self.targets.scale)))

    def applied_to(self, graph: Graph) -> Graph:
        """The graph with its labels in these units."""
        if not (self.nodes.changes_anything or self.arcs.changes_anything):
            return graph
        return with_labels(graph, self.nodes.applied_to(graph.node_labels), self.arcs.applied_to(graph.arc_labels))

    def folded_into(self, weights: Weights, architecture: Architecture) -> Weights:
        """From weights in these units, those that compute the same from the user's numbers."""
        result = {name: array.astype(float) for name, array in weights.items()}
        for net, (shift, scale) in self._of_inputs(architecture).items():
            result[f"{net}.W0"] /= scale
            result[f"{net}.b0"] -= result[f"{net}.W0"] @ shift
        last = len(architecture.options.output_hidden)
        result[f"output.W{last}"] *= self.targets.scale[:, None]
        result[f"output.b{last}"] = result[f"output.b{last}"] * self.targets.scale + self.targets.shift
        return architecture.unflatten(np.concatenate([array.ravel() for array in result.values()]))

    def taken_out_of(self, weights: Weights, architecture: Architecture) -> Weights:
        """The reverse of `folded_into`."""
        nodes, arcs, targets = (Scaling(-shift / scale, 1 / scale) for shift, scale in self.scalings.values())
        return Units(nodes, arcs, targets).folded_into(weights, architecture)

    def _of_inputs(self, architecture: Architecture) -> dict[str, Scaling]:
        """The scaling of each network's inputs."""
        of_part = {"state": Scaling.none(architecture.options.state_dim), "node": self.nodes, "arc": self.arcs}
        inputs = architecture.kind.inputs(architecture.slots)
        return {net: Scaling(*np.hstack([of_part[part] for part in parts])) for net, parts in inputs.items()}
