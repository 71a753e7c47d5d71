"""A folder with a table of arcs, and optionally tables of nodes and graphs."""

import re
from dataclasses import replace
from pathlib import Path

from gnn_numba.data.raw import Raw
from gnn_numba.data.readers import unread
from gnn_numba.data.readers.documents import TITLES
from gnn_numba.data.readers.edge_list import read_tables
from gnn_numba.data.readers.formats import Format, Input
from gnn_numba.data.readers.text import plain_name
from gnn_numba.errors import InputError
from gnn_numba.spelling import option

_ENDINGS = ("csv", "tsv", "parquet", "xlsx", "json", "jsonl")
_TABLE = rf".*\.({'|'.join(_ENDINGS)}|txt|tab|dat)$"
_LIKELY_NAMES = {
    "edges": rf"(?={_TABLE}).*({TITLES['arcs']})|.*\.(cites|edges|edgelist)$",
    "nodes": rf"(?={_TABLE}).*({TITLES['nodes']})|.*\.(content|nodes)$",
}


def _standard_file(folder: Path, stem: str) -> Path | None:
    """The folder's STEM.csv, or else a table of that name in another format. It may be compressed."""
    for endings in (_ENDINGS[:2], _ENDINGS[2:]):
        paths = sorted(path for path in folder.iterdir() if plain_name(path) in [f"{stem}.{each}" for each in endings])
        if len(paths) > 1:
            raise InputError(f"{folder} has both {paths[0].name} and {paths[1].name}: keep one")
        if paths:
            return paths[0]
    return None


def _likely_files(folder: Path, kind: str) -> list[Path]:
    """The files whose names suggest a table of this kind, which is "edges" or "nodes"."""
    visible = [path for path in folder.iterdir() if not path.name.startswith((".", "~$"))]
    return sorted(path for path in visible if re.match(_LIKELY_NAMES[kind], plain_name(path)))


def _guess_files(folder: Path, nodes: Path | None) -> tuple[Path, Path | None]:
    """The files of the arcs and the nodes in a folder without edges.csv. That of the nodes may be known."""
    for_arcs = _likely_files(folder, "edges")
    for_nodes = [nodes] if nodes else [path for path in _likely_files(folder, "nodes") if path not in for_arcs]
    if not for_arcs:
        for path in sorted(folder.glob("edges.*")):
            unread.refuse_by_ending(path, plain_name(path), binary=True)
    if len(for_arcs) != 1 or len(for_nodes) > 1:
        raise InputError(
            f"{folder} has neither edges.csv (a CSV folder), NAME_A.txt (a TU folder) nor num-node-list.csv (OGB). "
            f"Read the table of arcs, and give that of the nodes with {option('nodes_file', 'FILE')}"
        )
    return for_arcs[0], for_nodes[0] if for_nodes else None


def _read(given: Input) -> Raw:
    folder = given.path
    arcs = _standard_file(folder, "edges")
    nodes = given.hints.nodes_file or _standard_file(folder, "nodes")
    if arcs is None:
        arcs, nodes = _guess_files(folder, nodes)
    and_nodes = f" and the nodes in {nodes.name}" if nodes else ""
    given.notes.append(f"{folder}: a CSV folder, with the arcs in {arcs.name}{and_nodes}")
    graphs = given.hints.graphs_file or _standard_file(folder, "graphs")
    return read_tables(replace(given, path=arcs), nodes, graphs)


FORMAT = Format(lambda given: given.path.is_dir(), _read, tables=True)
