"""JSON with a list of nodes and one of links, as NetworkX and D3 write it. A list of such graphs is a set."""

from typing import Any

import pandas as pd

from gnn_numba.data.columns import Source
from gnn_numba.data.layouts import graph_of
from gnn_numba.data.merging import merged
from gnn_numba.data.names import FRAME_INDEX
from gnn_numba.data.raw import Raw
from gnn_numba.data.readers.formats import Format, Input
from gnn_numba.data.readers.objects import table_of_frame, table_of_records
from gnn_numba.data.readers.text import errors_of_library


def _is_graph(content: object) -> bool:
    return isinstance(content, dict) and "nodes" in content and ("edges" in content or "links" in content)


def _graph(file: Input, content: dict[str, Any]) -> Raw:
    name = "edges" if "edges" in content else "links"
    with errors_of_library(file.path, "node-link graph"):
        links = pd.DataFrame(content[name]) if content[name] else pd.DataFrame(columns=["source", "target"])
        nodes = pd.DataFrame(content["nodes"])
        attributes = {title: value for title, value in dict(content.get("graph") or {}).items() if title != "name"}
    if content.get("multigraph"):
        links = links.drop(columns="key", errors="ignore")
    arcs = table_of_frame(str(file.path), links, "arcs", file.hints)
    raw = graph_of(arcs, table_of_frame(str(file.path), nodes, "nodes", file.hints), None, file.hints, file.notes)
    titles = raw.nodes.find("id", "name")
    if (
        raw.keys["id_column"] == FRAME_INDEX and titles is not None and titles.is_distinct and all(titles.texts)
    ):  # the links give positions
        raw.nodes.set_aside(titles)
        raw.node_ids = titles.values
    if len(raw.graph_ids) == 1:
        raw.graphs = table_of_records([attributes], {}, Source(str(file.path)))
    raw.both_ways = None if content.get("directed") else raw.edge_index[0] >= 0
    return raw


def _read(file: Input) -> Raw:
    file.notes.append(f'{file.path.name}: node-link JSON, which is undirected unless it says "directed": true')
    return _graph(file, file.json) if _is_graph(file.json) else merged([_graph(file, each) for each in file.json])


def _is_node_link(file: Input) -> bool:
    return _is_graph(file.json) or (isinstance(file.json, list) and bool(file.json) and all(map(_is_graph, file.json)))


FORMAT = Format(_is_node_link, _read, tables=True)
