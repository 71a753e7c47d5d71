"""Cytoscape's simple interaction format: a node, a relation, and the nodes that it has that relation to."""

from gnn_numba.data.raw import Raw, join, listed_ends
from gnn_numba.data.readers.formats import Format, Input
from gnn_numba.errors import InputError


def _read(file: Input) -> Raw:
    text, nodes, arcs = file.text.decode(), {}, []
    for number, line in enumerate(text.split("\n"), 1):
        # The format's own rule: if the file holds a tab, names may hold spaces.
        cells = [
            cell.strip()
            for cell in line.split("\t" if b"\t" in file.text[: 2**16] or "\t" in line else None)
            if cell.strip()
        ]
        if len(cells) == 2:
            raise InputError(
                f"{file.path}, line {number}: a line of SIF is one node, or a node, a relation and more nodes"
            )
        nodes.update(dict.fromkeys(cells[:1] + cells[2:]))
        arcs += [(number, cells[0], target, cells[1]) for target in cells[2:]]
    file.notes.append(f"{file.path.name}: SIF; the relation is each arc's label")
    ends = listed_ends(file.path, arcs, list(nodes), "relation")
    ends.table.columns[0].categorical = True
    return join(ends, None, None, file.notes)


FORMAT = Format(lambda file: file.name.endswith(".sif") and not file.hints.layout, _read)
