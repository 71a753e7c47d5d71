"""JSON with a list of nodes and one of links, as NetworkX and D3 write it. A list of such graphs is a set."""

from typing import Any

import pandas as pd

from gnn_numba.data.columns import Source
from gnn_numba.data.layouts import graph_of
from gnn_numba.data.merging import merged
from gnn_numba.data.names import FRAME_INDEX
from gnn_numba.data.raw import Raw
from gnn_numba.data.readers.files import Format, Input, errors_of_library
from gnn_numba.data.readers.objects import table_of_frame, table_of_records


def _is_graph(content: object) -> bool:
    return isinstance(content, dict) and "nodes" in content and ("edges" in content or "links" in content)


def _frame(records: list[Any]) -> pd.DataFrame:
    """The table of some records. Graphology nests their columns in "attributes"."""
    is_nested = isinstance(records, list) and all(isinstance(each, dict) for each in records)
    frame = pd.DataFrame([each.get("attributes", {}) | each for each in records] if is_nested else records)
    return frame.drop(columns="attributes", errors="ignore")


def _graph(file: Input, content: dict[str, Any]) -> Raw:
    name = "edges" if "edges" in content else "links"
    with errors_of_library(file.path, "node-link graph"):
        links = _frame(content[name]) if content[name] else pd.DataFrame(columns=["source", "target"])
        nodes = _frame(content["nodes"])
        options = dict(content.get("options") or {})
        attributes = {title: value for title, value in dict(content.get("graph") or {}).items() if title != "name"}
    if content.get("multigraph"):
        links = links.drop(columns="key", errors="ignore")
    arcs = table_of_frame(str(file.path), links, "arcs", file.hints)
    raw = graph_of(arcs, table_of_frame(str(file.path), nodes, "nodes", file.hints), None, file.hints, file.notes)
    titles = raw.nodes.find("id", "name")
    links_give_positions = raw.keys["id_column"] == FRAME_INDEX
    if links_give_positions and titles is not None and titles.is_distinct and all(titles.texts):
        raw.nodes.set_aside(titles)
        raw.node_ids = titles.values
    if len(raw.graph_ids) == 1:
        raw.graphs = table_of_records([attributes], {}, Source(str(file.path)))
    is_directed = content.get("directed") or options.get("type") == "directed"
    raw.both_ways = None if is_directed else raw.edge_index[0] >= 0
    return raw


def _read(file: Input) -> Raw:
    file.notes.append(f'{file.path.name}: node-link JSON, which is undirected unless it says "directed": true')
    return _graph(file, file.json) if _is_graph(file.json) else merged([_graph(file, each) for each in file.json])


def _is_node_link(file: Input) -> bool:
    return _is_graph(file.json) or (isinstance(file.json, list) and bool(file.json) and all(map(_is_graph, file.json)))


NODE_LINK = Format(_is_node_link, _read, tables=True)
