"""Several graphs that were read one by one, as one set."""

from dataclasses import dataclass

import numpy as np

from gnn_numba.data.codes import TEXT
from gnn_numba.data.columns import Column, Source
from gnn_numba.data.raw import Raw
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError


@dataclass(frozen=True, eq=False)
class _Within:
    """Names a row by its own source."""

    sources: list[Source]
    starts: np.ndarray

    def __call__(self, row: int) -> str:
        k = int(np.searchsorted(self.starts, row, "right")) - 1
        return f"item {k} ({self.sources[k].where(row - int(self.starts[k]))})"


def _column(name: str, pieces: list[Column | int], source: Source) -> Column:
    """A piece is a table's column, or the number of rows of a table without it."""
    found = [piece for piece in pieces if isinstance(piece, Column)]
    if all(piece.is_numeric for piece in found):
        numbers = [np.full(each, np.nan) if isinstance(each, int) else each.numbers[each.codes] for each in pieces]
        return Column.of_values(name, np.concatenate(numbers), source)
    texts = [np.full(each, "", TEXT) if isinstance(each, int) else each.texts[each.codes] for each in pieces]
    column = Column.of_text(name, np.concatenate(texts), source)
    column.categorical = any(piece.categorical for piece in found)
    column.typed = True
    return column


def _table(title: str, tables: list[Table]) -> Table:
    starts = np.cumsum([0, *(table.rows for table in tables)])
    source = Source(title, _Within([table.source for table in tables], starts))
    for table in tables:
        for name in list(table.matrices):
            table.expand(name)
    named = [{column.name: column for column in table.columns} for table in tables]
    columns = [
        _column(name, [own.get(name, int(table.rows)) for own, table in zip(named, tables, strict=True)], source)
        for name in dict.fromkeys(name for own in named for name in own)
    ]
    return Table(source, int(starts[-1]), columns)


def merged(raws: list[Raw]) -> Raw:
    if empty := [k for k, raw in enumerate(raws) if not len(raw.node_ids)]:
        raise InputError(f"graph {empty[0]} of the list has no nodes: leave it out")
    nodes = np.cumsum([0, *(len(raw.node_ids) for raw in raws)], dtype=np.int32)
    graphs = np.cumsum([0, *(len(raw.graph_ids) for raw in raws)], dtype=np.int32)
    return Raw(
        np.hstack([raw.edge_index + start for raw, start in zip(raws, nodes, strict=False)]),
        np.fromiter(((k, name) for k, raw in enumerate(raws) for name in raw.node_ids.tolist()), object),
        _table("the nodes", [raw.nodes for raw in raws]),
        _table("the arcs", [raw.arcs for raw in raws]),
        _table("the graphs", [raw.graphs for raw in raws]),
        graph_ids=np.arange(graphs[-1]),
        graph_index=np.concatenate([raw.graph_index + start for raw, start in zip(raws, graphs, strict=False)]),
        both_ways=np.concatenate([raw.mirrored_rows() for raw in raws]),
        spare_targets=tuple(dict.fromkeys(name for raw in raws for name in raw.spare_targets)),
        targets=raws[0].targets,
        continuous=raws[0].continuous,
    )
