"""The names under which tables hold the ends of arcs and the ids of nodes, also in graph databases' exports."""

import re
from collections.abc import Sequence

from gnn_numba.data.columns import key

SOURCE = ("source", "src", "from", "sourceid", "fromnodeid", "fromnode", "sourcenode", "srcnid", "node1", "id1")
TARGET = (
    *("target", "dst", "to", "dest", "destination", "targetid", "tonodeid", "tonode", "targetnode", "dstnid"),
    *("node2", "id2"),
)
NODE = ("id", "node", "nodeid")
OTHER_NODE = ("id:id", "key", "vertex", "vertexid", "vid", "nid", "name")
GRAPH = ("graph", "graphid")
ROW = ("", "unnamed:0", "index", "idx", "row", "rowid", "id", "key", "rev", "edge", "edgeid", "eid", "relid", "no", "#")
"""Of a column that numbers the rows."""
CLASS = ("y", "target", "label", "class", "category", "group", "type", "split")

_STARTS = ("source", "src", "from", "start", "origin")
_ENDS = ("target", "dst", "to", "end", "dest", "destination", "tgt")
_DIRECTED = (
    *((f"start{tail}", f"end{tail}") for tail in ("id", "node", "nodeid", ":export")),
    *(("outv", "inv"), ("head", "tail"), ("subject", "object"), ("origin", "destination"), ("origin", "dest")),
    *(("src", "tgt"), ("sender", "recipient"), ("sender", "receiver"), ("srcid", "dstid"), ("fromid", "toid")),
)
_PLAIN = (("u", "v"), ("i", "j"), ("parent", "child"), ("start", "end"), ("user", "item"), ("userid", "itemid"))


def bare(name: str) -> str:
    """Without the marks of an export: ~from, _from, :START_ID(Person), person:ID."""
    if typed := re.fullmatch(r"(?i).*:(START_ID|END_ID|ID)(\(.*\))?", name):
        return "id:id" if typed[1].upper() == "ID" else key(typed[1])
    return f"{name[1:]}:export" if name in ("_start", "_end") else key(name.lstrip("~:@"))


def place(names: Sequence[str], wanted: Sequence[str]) -> int | None:
    keys = list(map(bare, names))
    return next((keys.index(name) for name in wanted if name in keys), None)


def named_ends(names: Sequence[str]) -> tuple[int, int] | None:
    """The places of the source and the target, if the names say which they are."""
    keys = {name: k for k, name in reversed(list(enumerate(map(bare, names))))}
    usual = next((name for name in SOURCE if name in keys), None), next((name for name in TARGET if name in keys), None)
    return next(((keys[a], keys[b]) for a, b in (usual, *_DIRECTED) if a and b and a in keys and b in keys), None)


def twin_names(names: Sequence[str]) -> list[tuple[int, int]]:
    """Pairs of columns that are named alike, such as protein1 and protein2, or from_stop and to_stop."""
    keys = {name: k for k, name in enumerate(map(bare, names[:50]))}
    pairs = [(keys[a], keys[b]) for a, b in _PLAIN if a in keys and b in keys]
    pairs += [
        (k, keys[twin])
        for name, k in keys.items()
        for a, b in ("12", "ab")
        if name.endswith(a) and (twin := name[:-1] + b) in keys
    ]
    directed = [
        (k, keys[twin])
        for name, k in keys.items()
        for a in _STARTS
        for b in _ENDS
        if a in name and (twin := name.replace(a, b, 1)) in keys
    ]
    return list(dict.fromkeys([*directed, *((min(pair), max(pair)) for pair in pairs)]))
