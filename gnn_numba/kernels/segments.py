"""The GPU's sums over segments, such as the arcs into each node.

Each entry of a result has a thread, so neighbouring threads read a row together. A long segment would keep its threads
busy for long after the others, so its *runs* are added up beforehand, by threads of their own. Run k is the members
k RUN .. (k + 1) RUN - 1, counted over all segments, if they are all in one.
"""

from typing import NamedTuple

import numpy as np

from gnn_numba.kernels.blocks import divide, get, like, put, tiled, together, view
from gnn_numba.kernels.jit import inline, named, routine
from gnn_numba.kernels.layout import Array, Kernel, Segments, Tile

RUN = 64


class Runs(NamedTuple):
    """The runs of some segments."""

    listed: Array  # for each run, its number and its segment
    sums: Array  # by their numbers


def list_runs(indptr: np.ndarray) -> np.ndarray:
    """`Runs.listed` for the segments of a CSR index."""
    numbers = np.arange(indptr[-1] // RUN)
    segments = np.searchsorted(indptr, numbers * RUN, "right") - 1
    is_run = indptr[segments + 1] >= (numbers + 1) * RUN
    return np.column_stack([numbers, segments])[is_run].astype(np.int32)


def summing(term: Kernel) -> tuple[Kernel, Kernel]:
    """Make the two parts of a sum of `term(terms, k, n, j)`, which is column j of member k, in segment n.

    They are the kernel `sum_runs`, and the routine `total`, for a kernel that is launched after it.
    """

    @routine
    @named(f"add_{term.__name__}")
    def add_members(total: float, terms: tuple, first: int, end: int, n: int, j: int) -> float:
        for k in range(first, end):
            total += term(terms, k, n, j)
        return total

    @tiled(panels=0, by_entry=True)
    @named(f"runs_of_{term.__name__}")
    def sum_runs(tile: Tile, terms: tuple, runs: Runs) -> None:
        """Add up the members of each run."""
        sums = view(runs.sums)
        width = runs.sums.shape[1]
        for entry in together(tile.size * width):
            r, j = divide(entry, width)
            number = get(view(runs.listed), tile.start + r, 0)
            n = get(view(runs.listed), tile.start + r, 1)
            first = number * RUN
            total = like(get(sums, number, j), term(terms, first, n, j))
            put(sums, number, j, add_members(total, terms, first + 1, first + RUN, n, j))

    @routine
    @named(f"total_of_{term.__name__}")
    def total(initial: float, terms: tuple, indptr: Array, runs: Runs, n: int, j: int) -> float:
        """`initial` plus column j of segment n's sum, in the precision of `initial`."""
        first = get(view(indptr), 0, n)
        end = get(view(indptr), 0, n + 1)
        if end - first < RUN:
            return add_members(initial, terms, first, end, n, j)
        first_run = (first + RUN - 1) // RUN
        end_run = end // RUN
        exact = np.float64(add_members(initial, terms, first, first_run * RUN, n, j))
        for number in range(first_run, end_run):
            exact += get(view(runs.sums), number, j)
        return add_members(like(initial, exact), terms, end_run * RUN, end, n, j)

    return sum_runs, total


@inline
def rows(terms: tuple[Array, Array], k: int, n: int, j: int) -> float:
    """Column j of the table's row that is member k."""
    indices, table = terms
    return get(view(table), get(view(indices), 0, k) if len(indices) else k, j)


runs_of_rows, _total_of_rows = summing(rows)


@tiled(panels=0, by_entry=True)
def segment_sum(tile: Tile, segments: Segments, runs: Runs, table: Array, start: Array, out: Array) -> None:
    """Set out[n] = scale[n] (start[n] + Σ table[members of n]), which is added up in float64."""
    width = out.shape[1]
    for entry in together(tile.size * width):
        r, j = divide(entry, width)
        n = tile.start + r
        initial = np.float64(get(view(start), n, j)) if len(start) else np.float64(0)
        total = _total_of_rows(initial, (segments.indices, table), segments.indptr, runs, n, j)
        value = like(get(view(out), n, j), total)
        put(view(out), n, j, value * get(view(segments.scale), 0, n) if len(segments.scale) else value)
