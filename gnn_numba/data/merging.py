"""Several graphs that were read one by one, as one set."""

from dataclasses import dataclass

import numpy as np

from gnn_numba.data.codes import TEXT
from gnn_numba.data.columns import Column, Source
from gnn_numba.data.raw import Raw
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError


# A pickled Dataset names this class.
@dataclass(frozen=True, eq=False)
class _Within:
    """A function from a row of the merged table to its place in words, in the item that it came from."""

    sources: list[Source]
    starts: np.ndarray  # the first row of each source

    def __call__(self, row: int) -> str:
        k = int(np.searchsorted(self.starts, row, "right")) - 1
        return f"item {k} ({self.sources[k].where(row - int(self.starts[k]))})"


def _column(name: str, pieces: list[Column | int], source: Source) -> Column:
    """Concatenate one column of several tables. For a table that lacks it, the piece is its number of rows."""
    found = [piece for piece in pieces if isinstance(piece, Column)]
    if all(piece.is_numeric for piece in found):
        numbers = [np.full(each, np.nan) if isinstance(each, int) else each.numbers[each.codes] for each in pieces]
        column = Column.of_values(name, np.concatenate(numbers), source)
        column.logarithmic = any(piece.logarithmic for piece in found)
        column.part_of = found[0].part_of
        return column
    texts = [np.full(each, "", TEXT) if isinstance(each, int) else each.texts[each.codes] for each in pieces]
    column = Column.of_text(name, np.concatenate(texts), source)
    column.categorical = any(piece.categorical for piece in found)
    column.typed = True
    return column


def _table(title: str, tables: list[Table]) -> Table:
    """Concatenate tables, which need not have the same columns."""
    starts = np.cumsum([0, *(table.rows for table in tables)])
    source = Source(title, _Within([table.source for table in tables], starts))
    for table in tables:
        for name in list(table.matrices):
            table.expand(name)
    named = [{column.name: column for column in table.columns} for table in tables]
    columns = []
    for name in dict.fromkeys(name for own in named for name in own):
        pieces = [own.get(name, int(table.rows)) for own, table in zip(named, tables, strict=True)]
        columns.append(_column(name, pieces, source))
    return Table(source, int(starts[-1]), columns)


def merged(raws: list[Raw]) -> Raw:
    """One set of graphs. A node's id becomes the pair of its item's index in the list and its own id."""
    check_none_empty([len(raw.node_ids) for raw in raws])
    first_node = np.cumsum([0, *(len(raw.node_ids) for raw in raws)], dtype=np.int32)
    first_graph = np.cumsum([0, *(len(raw.graph_ids) for raw in raws)], dtype=np.int32)
    return Raw(
        edge_index=np.hstack([raw.edge_index + first_node[k] for k, raw in enumerate(raws)]),
        node_ids=np.fromiter(((k, name) for k, raw in enumerate(raws) for name in raw.node_ids.tolist()), object),
        nodes=_table("the nodes", [raw.nodes for raw in raws]),
        arcs=_table("the arcs", [raw.arcs for raw in raws]),
        graphs=_table("the graphs", [raw.graphs for raw in raws]),
        graph_ids=np.arange(first_graph[-1]),
        graph_index=np.concatenate([raw.graph_index + first_graph[k] for k, raw in enumerate(raws)]),
        both_ways=np.concatenate([raw.mirrored_rows() for raw in raws]),
        spare_targets=tuple(dict.fromkeys(name for raw in raws for name in raw.spare_targets)),
        targets=raws[0].targets,
        continuous=raws[0].continuous,
        classes=all(raw.classes for raw in raws),
        arrays=all(raw.arrays for raw in raws),
    )


def check_none_empty(sizes: list[int]) -> None:
    """Refuse a list of several graphs with these numbers of nodes, if one has none."""
    if len(sizes) > 1 and 0 in sizes:
        raise InputError(f"graph {sizes.index(0)} of the list has no nodes: leave it out")
