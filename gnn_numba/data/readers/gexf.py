"""A GEXF file, parsed by NetworkX."""

import io

from gnn_numba.data.raw import Raw
from gnn_numba.data.readers.formats import Format, Input
from gnn_numba.data.readers.objects import from_networkx
from gnn_numba.data.readers.text import errors_of_library


def _read(file: Input) -> Raw:
    import networkx as nx

    with errors_of_library(file.path, "GEXF file"):
        graph = nx.read_gexf(io.BytesIO(file.data.lstrip()))
    of_nodes = [attributes for _, attributes in graph.nodes(data=True)]
    of_edges = [attributes for _, _, attributes in graph.edges(data=True)]
    for kind, records in (("node", of_nodes), ("edge", of_edges)):
        labels_are_names = len({each.get("label") for each in records}) == len(records)
        for each in records:
            each.update(graph.graph.get(f"{kind}_default", {}) | each)
            for name in ("id", "viz", "spells", "networkx_key", *["label"] * labels_are_names):
                each.pop(name, None)
    graph.graph.clear()
    file.notes.append(f"{file.path.name}: GEXF, whose drawing is left out")
    return from_networkx([graph], str(file.path))


FORMAT = Format(lambda file: b"<gexf" in file.data[:2000].replace(b"\0", b"") or file.name.endswith(".gexf"), _read)
