"""A GraphML file. NetworkX decodes its keys and values.

The elements are walked here because `networkx.read_graphml` reorders arcs (which moves positional slots),
merges repeated ids, invents undeclared nodes, drops all graphs but the first, and rejects mixed directions.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from gnn_numba.data.columns import Notes, Places, Source, key
from gnn_numba.data.raw import Ends, Raw, join, take_ids
from gnn_numba.data.readers.files import DEEPEST, Format, Input, to_utf8
from gnn_numba.data.readers.objects import table_of_records
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError

_NS = "{http://graphml.graphdrawing.org/xmlns}"
_DECODING_ERRORS = (KeyError, ValueError, TypeError, AttributeError)  # of NetworkX, besides its own


def _tag(name: str) -> str:
    """ElementTree's tag for expat's "namespace}name". No namespace, or a variant of GraphML's, becomes GraphML's."""
    is_foreign = "}" in name and "graphdrawing" not in name
    return "{" + name if is_foreign else _NS + name.rpartition("}")[2]


def _parse(path: Path, data: bytes, notes: Notes) -> tuple[Element, dict[Element, int]]:
    """The root of an XML document, and the line of each element."""
    declares_encoding = re.match(rb"<\?xml[^>]*encoding=[\"'](?!utf)", data, re.IGNORECASE)
    text = data if declares_encoding else to_utf8(path, data, notes)
    parser = expat.ParserCreate(None if declares_encoding else "utf-8", "}")
    builder = TreeBuilder()
    lines: dict[Element, int] = {}
    opened: list[Element] = []
    blank_lines = text[: len(text) - len(text.lstrip())].count(b"\n")  # at the top, where XML allows none

    def start(name: str, attributes: dict[str, str]) -> None:
        element = builder.start(_tag(name), attributes)
        opened.append(element)
        lines[element] = parser.CurrentLineNumber + blank_lines
        if len(opened) > DEEPEST:
            raise InputError(f"{path}, line {lines[element]}: elements are nested more than {DEEPEST} deep")

    parser.StartElementHandler = start
    parser.CharacterDataHandler = builder.data
    parser.EndElementHandler = lambda name: builder.end(opened.pop().tag)
    try:
        parser.Parse(text.lstrip(), True)
    except InputError:
        raise
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not well-formed XML: {error}") from None
    return builder.close(), lines


class _Decoder:
    """Makes tables of the <data> in a document's elements, by the types and defaults that its <key>s declare."""

    def __init__(self, path: Path, root: Element, lines: dict[Element, int]) -> None:
        """The document's texts are stripped, and its <key>s completed, on the way."""
        from networkx import NetworkXError
        from networkx.readwrite.graphml import GraphMLReader

        for element in root.iter():
            element.text = (element.text or "").strip() or None
            if element.tag == f"{_NS}key":  # both are optional in GraphML
                element.attrib = {"attr.name": element.get("id", ""), "attr.type": "string"} | element.attrib
        self.path, self.lines, self.reader = path, lines, GraphMLReader()
        try:
            self.keys, self.defaults = self.reader.find_graphml_keys(root)
        except (NetworkXError, *_DECODING_ERRORS) as error:
            raise InputError(f"{path}: a <key> has an unknown type or a bad default ({error})") from None

    def values(self, element: Element) -> dict[str, object]:
        """An element's values by name. Of yEd's drawing only the label is kept, as it has an x and a y of its own."""
        drawing = Element("node")
        own = Element("node")
        for data in element.findall(f"{_NS}data"):
            if len(data):  # yEd nests elements in it
                drawing.append(data)
            else:
                own.append(data)
        values = self.reader.decode_data_elements(self.keys, drawing)
        for name in ("x", "y", "shape_type"):
            values.pop(name, None)
        return values | self.reader.decode_data_elements(self.keys, own)

    def table(self, kind: str, elements: list[Element], fixed: Mapping[str, Sequence[object]]) -> Table:
        """A row for each node, edge or graph, as `kind` says, with the `fixed` columns and then its values."""
        from networkx import NetworkXError

        defaults = {}
        for key_id, value in self.defaults.items():
            if self.keys[key_id]["for"] in (kind, "all", None):
                defaults[self.keys[key_id]["name"]] = value
        lines = [self.lines[element] for element in elements]
        records = []
        for element, line in zip(elements, lines, strict=True):
            try:
                values = defaults | self.values(element)
            except (NetworkXError, *_DECODING_ERRORS) as error:
                raise InputError(
                    f"{self.path}, line {line}: this {kind} has a value that does not fit its <key> ({error})"
                ) from None
            records.append({name: None if value == "" else value for name, value in values.items()})
        return table_of_records(records, fixed, Source(str(self.path), Places("line {}", (lines,))))


def _edges(root: Element) -> tuple[list[Element], np.ndarray]:
    """The edges of all graphs, also of nested ones, and a mask of those that are undirected."""
    edges = []
    undirected = []
    for graph in root.iter(f"{_NS}graph"):
        for edge in graph.findall(f"{_NS}edge"):
            direction = edge.get("directed", graph.get("edgedefault", "directed"))
            edges.append(edge)
            undirected.append(key(direction) in ("false", "0", "undirected"))
    return edges, np.array(undirected, bool)


def _is_graphml(file: Input) -> bool:
    start = file.data[:2000].replace(b"\0", b"")
    is_xml = file.name.endswith((".graphml", ".xml")) or b"<?xml" in start or b"<graphml" in start
    return is_xml and not file.is_workbook


def _read(file: Input) -> Raw:
    path = file.path
    root, lines = _parse(path, file.data, file.notes)
    graphs = root.findall(f"{_NS}graph")
    if root.tag != f"{_NS}graphml" or not graphs:
        raise InputError(f"{path} is XML, but not GraphML with a <graph>")
    hyperedge = root.find(f".//{_NS}hyperedge")
    if hyperedge is not None:
        raise InputError(f"{path}, line {lines[hyperedge]}: a hyperedge, which this model has no meaning for")
    decoder = _Decoder(path, root, lines)

    edges, undirected = _edges(root)
    arcs = decoder.table("edge", edges, {end: [edge.get(end) for edge in edges] for end in ("source", "target")})
    ends = Ends(take_ids(arcs, "source"), take_ids(arcs, "target"), arcs, both_ways=undirected)

    graph_ids = [graph.get("id", str(k)) for k, graph in enumerate(graphs)]
    nodes = []
    graph_of_node = []
    for graph, graph_id in zip(graphs, graph_ids, strict=True):
        for node in graph.iter(f"{_NS}node"):
            nodes.append(node)
            graph_of_node.append(graph_id)
    node_table = decoder.table("node", nodes, {"id": [node.get("id") for node in nodes], "graph": graph_of_node})
    graph_table = decoder.table("graph", graphs, {"graph": graph_ids})

    raw = join(ends, node_table, graph_table, file.notes)
    file.notes.append(f"{path.name}: GraphML")
    return raw


GRAPHML = Format(_is_graphml, _read)
