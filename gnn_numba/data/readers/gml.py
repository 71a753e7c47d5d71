"""A GML file, parsed by NetworkX."""

import re

import numpy as np

from gnn_numba.data.raw import Raw
from gnn_numba.data.readers.formats import Format, Input
from gnn_numba.data.readers.objects import from_networkx
from gnn_numba.data.readers.text import DEEPEST
from gnn_numba.errors import InputError

_START = re.compile(
    rb'\s*+(?:(?:#[^\n]*\n|(?:Creator|Version|Comment)\s+(?:"[^"]*"|\S+))\s*+)*+graph\s*\[', re.IGNORECASE
)
_DRAWING = ("graphics", "LabelGraphics")
_FAULTS = (ValueError, TypeError, KeyError, IndexError, AttributeError, OverflowError)


def _prepared(file: Input) -> str:
    """NetworkX wants ASCII, and refuses parallel edges unless the file announces them."""
    text, depth = file.text.decode().encode("ascii", "xmlcharrefreplace").decode(), 0
    for token in re.finditer(r'"[^"]*"|[\[\]]', text):
        if (depth := depth + (token[0] == "[") - (token[0] == "]")) > DEEPEST:
            line = text.count("\n", 0, token.start()) + 1
            raise InputError(f"{file.path}, line {line}: lists are nested more than {DEEPEST} deep")
    text = re.sub(r'"[^"]*"|\bmultigraph[ \t]+[01]\b', lambda found: found[0] * found[0].startswith('"'), text)
    return re.sub(r'("[^"]*")|\bgraph(\s*)\[', lambda found: found[1] or f"graph{found[2]}[ multigraph 1 ", text)


def _read(file: Input) -> Raw:
    import networkx as nx

    text = _prepared(file)
    try:
        graph = nx.parse_gml(text, label=None)
    except (nx.NetworkXError, *_FAULTS) as error:
        where = re.sub(r"at \((\d+), \d+\)", r"on line \1", str(error).partition("\n")[0][:200])
        raise InputError(f"{file.path} is not valid GML: {where}") from None
    records = [values for _, values in graph.nodes(data=True)]
    for values in (*records, *(values for *_, values in graph.edges(data=True))):
        for name in _DRAWING:
            values.pop(name, None)
    labels = [str(values["label"]) for values in records if "label" in values]
    named = len(set(labels)) == len(records)
    for values in records if named else ():
        del values["label"]
    raw = from_networkx([graph], str(file.path))
    raw.node_ids = np.array(labels, object) if named else raw.node_ids
    file.notes.append(
        f"{file.path.name}: GML; each node goes by its {'label' if named else 'id'}, and graphics are left out"
    )
    return raw


FORMAT = Format(lambda file: file.name.endswith(".gml") or _START.match(file.text[:5000]) is not None, _read)
