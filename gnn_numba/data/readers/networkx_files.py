"""GML and GEXF files, which NetworkX parses."""

import io
import re
from xml.etree.ElementTree import Element

import numpy as np

from gnn_numba.data.raw import Raw
from gnn_numba.data.readers.files import DEEPEST, Format, Input, errors_of_library
from gnn_numba.data.readers.objects import from_networkx
from gnn_numba.errors import InputError

_START = re.compile(
    rb'\s*+(?:(?:#[^\n]*\n|(?:Creator|Version|Comment)\s+(?:"[^"]*"|\S+))\s*+)*+graph\s*\[', re.IGNORECASE
)
_TOKEN = re.compile(
    r"""
    "[^"]*" | \#[^\n]* | \]                              # a string, a comment or the end of a list
    | \b(?P<key>[A-Za-z]\w*+) (?:\s|\#[^\n]*+)*+         # or a key, and then
      (?: \[ | (?P<value>-?1\.\#[A-Z]+ | [^\s\[\]"\#]+) )  # a list or a value without quotes, such as C's 1.#INF
    """,
    re.VERBOSE,
)
_WHOLE = re.compile(r"[+-]?[0-9]+")
_REAL = re.compile(r"(?P<digits>[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++))(?:[eEdD](?P<exponent>[+-]?[0-9]+))?")
_WORD = re.compile(r"[A-Za-z]\w*", re.ASCII)
_KEYS_OF_NAMES = ("id", "label", "source", "target")
"""The keys whose values NetworkX takes as names, also without quotes."""
_DRAWING = ("graphics", "LabelGraphics")
_PARSER_ERRORS = (ValueError, TypeError, KeyError, IndexError, AttributeError, OverflowError)


def _line_of(token: re.Match[str]) -> int:
    return token.string.count("\n", 0, token.start()) + 1


def _plain_value(file: Input, token: re.Match[str]) -> str:
    """A value without quotes, as NetworkX spells it. It would take 1e-05 for the number 1 and a key e."""
    key = token["key"]
    value = token["value"]
    if _WHOLE.fullmatch(value) or (key in _KEYS_OF_NAMES and _WORD.fullmatch(value)):
        return value
    if real := _REAL.fullmatch(value):
        point = "" if "." in real["digits"] else ".0"
        return f"{real['digits']}{point}e{real['exponent'] or 0}"
    if value.lower().lstrip("+-") in ("nan", "na"):
        return "NAN"
    if value.lower().lstrip("+-") in ("inf", "infinity"):
        return "-INF" if value.startswith("-") else "+INF"
    raise InputError(
        f"{file.path}, line {_line_of(token)}: the value of {key[:60]} is {value[:60]!r}, which is neither a number "
        "with a decimal point nor text in quotation marks"
    )


def _prepared(file: Input) -> str:
    """The text as NetworkX needs it: in ASCII, with strings on one line, and with parallel edges announced."""
    depth = 0

    def rewritten(token: re.Match[str]) -> str:
        nonlocal depth
        text = token[0]
        line_ends = "\n" * text.count("\n")  # kept for the line numbers in messages
        if text.startswith('"'):
            return re.sub(r"(?<!\s)\s*\n\s*", " ", text) + line_ends if line_ends else text
        if text.startswith("#"):
            return ""
        if text == "]":
            depth -= 1
            return text
        if token["value"] is not None:
            if token["key"] == "multigraph":  # which is announced below, whatever the file says
                return line_ends
            return f"{token['key']} {line_ends}{_plain_value(file, token)}"
        depth += 1
        if depth > DEEPEST:
            raise InputError(f"{file.path}, line {_line_of(token)}: lists are nested more than {DEEPEST} deep")
        announcement = " multigraph 1 " if token["key"] == "graph" else ""
        return f"{token['key']} {line_ends}[{announcement}"

    return _TOKEN.sub(rewritten, file.text.decode()).encode("ascii", "xmlcharrefreplace").decode()


def _read_gml(file: Input) -> Raw:
    import networkx as nx

    text = _prepared(file)
    try:
        graph = nx.parse_gml(text, label=None)
    except (nx.NetworkXError, *_PARSER_ERRORS) as error:
        where = re.sub(r"at \((\d+), \d+\)", r"on line \1", str(error).partition("\n")[0][:200])
        raise InputError(f"{file.path} is not valid GML: {where}") from None
    of_nodes = [attributes for _, attributes in graph.nodes(data=True)]
    for *_, attributes in (*graph.nodes(data=True), *graph.edges(data=True)):
        for name in _DRAWING:
            attributes.pop(name, None)
    labels = [str(attributes["label"]) for attributes in of_nodes if "label" in attributes]
    labels_are_ids = len(set(labels)) == len(of_nodes)
    if labels_are_ids:
        for attributes in of_nodes:
            del attributes["label"]
    raw = from_networkx([graph], str(file.path))
    if labels_are_ids:
        raw.node_ids = np.array(labels, object)
    file.notes.append(
        f"{file.path.name}: GML; each node goes by its {'label' if labels_are_ids else 'id'}, and graphics are left out"
    )
    return raw


GML = Format(lambda file: file.name.endswith(".gml") or _START.match(file.text[:5000]) is not None, _read_gml)


def _read_gexf(file: Input) -> Raw:
    from networkx.readwrite.gexf import GEXFReader

    class Reader(GEXFReader):
        def decode_attr_elements(self, keys: dict, element: Element) -> dict:
            """NetworkX's own reader leaves out an edge's kind."""
            values = super().decode_attr_elements(keys, element)
            if "kind" not in element.attrib:
                return values
            is_taken = any(key["title"] == "kind" for key in keys.values())
            return {"edge kind" if is_taken else "kind": element.get("kind")} | values

    with errors_of_library(file.path, "GEXF file"):
        graph = Reader()(io.BytesIO(file.data.lstrip()))
    of_nodes = [attributes for _, attributes in graph.nodes(data=True)]
    of_edges = [attributes for _, _, attributes in graph.edges(data=True)]
    if any("weight" in each for each in of_edges):
        for each in of_edges:
            each.setdefault("weight", 1.0)  # the format's default, which Gephi does not write
    for kind, records in (("node", of_nodes), ("edge", of_edges)):
        labels_are_names = len({each.get("label") for each in records}) == len(records)
        for each in records:
            each.update(graph.graph.get(f"{kind}_default", {}) | each)
            for name in ("id", "viz", "spells", "networkx_key", *["label"] * labels_are_names):
                each.pop(name, None)
    graph.graph.clear()
    file.notes.append(f"{file.path.name}: GEXF, whose drawing is left out")
    return from_networkx([graph], str(file.path))


GEXF = Format(lambda file: b"<gexf" in file.data[:2000].replace(b"\0", b"") or file.name.endswith(".gexf"), _read_gexf)
