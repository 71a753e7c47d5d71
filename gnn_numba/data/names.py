"""The names under which tables hold the ends of arcs and the ids of nodes, also in graph databases' exports.

All the names here are in the form that `bare` gives. Within a tuple, an earlier name is preferred.
"""

import re
from collections.abc import Sequence

from gnn_numba.data.columns import key

Pair = tuple[int, int]
"""The indices of two columns, such as the source and the target."""

SOURCE = ("source", "src", "from", "sourceid", "fromnodeid", "fromnode", "sourcenode", "srcnid", "node1", "id1")
TARGET = (
    *("target", "dst", "to", "dest", "destination", "targetid", "tonodeid", "tonode", "targetnode", "dstnid"),
    *("node2", "id2"),
)
NODE = ("id", "node", "nodeid")
"""The usual names of a column of node ids."""
OTHER_NODE = ("id:id", "key", "vertex", "vertexid", "vid", "nid")
"""The less usual names of such a column."""
GRAPH = ("graph", "graphid")
ROW = ("", "unnamed:0", "index", "idx", "row", "rowid", "id", "key", "rev", "edge", "edgeid", "eid", "relid", "no", "#")
"""The names of a column that numbers the rows."""
CLASS = ("y", "target", "label", "class", "category", "group", "type", "split")
"""The names of a column that classifies a node."""
AMOUNT = ("weight", "weights", "score", "value", "count", "cost", "distance", "length", "capacity", "rating")
"""The names of a column that measures an arc."""
KIND = ("kind", "type", "label", "relation", "interaction")
"""The names of a column that classifies an arc."""
TOTAL = ("total", "totals", "grandtotal", "sum", "all")
"""The names of a row or a column that adds up the others."""
ONLY_OF_NODES = ("y", "split", "graph", "graphid")
"""The names of the columns that have a role in a table of nodes."""

_PEOPLE = {
    *("user", "u", "customer", "client", "buyer", "member", "person", "author", "actor", "student", "patient"),
    *("reviewer", "reader", "listener", "player", "voter", "visitor"),
}
_THINGS = {
    *("item", "i", "product", "movie", "film", "book", "song", "track", "artist", "video", "game", "business", "venue"),
    *("paper", "article", "document", "doc", "word", "tag", "course", "group", "event", "drug", "disease", "anime"),
}
_ID_WORD = re.compile(r"(?i:(?<![a-z])(?:ids?|uid|uuid|idx|index|key|code|accession)(?![a-z]))|[a-z]I[dD](?![a-z])")
_SOURCE_WORDS = ("source", "src", "from", "start", "origin")
_TARGET_WORDS = ("target", "dst", "to", "end", "dest", "destination", "tgt")
_CERTAIN_PAIRS = (
    *((f"start{tail}", f"end{tail}") for tail in ("id", "node", "nodeid", ":export")),
    *(("outv", "inv"), ("head", "tail"), ("subject", "object"), ("origin", "destination"), ("origin", "dest")),
    *(("src", "tgt"), ("sender", "recipient"), ("sender", "receiver"), ("srcid", "dstid"), ("fromid", "toid")),
)
"""Names that mean the source and the target when both occur."""
_LIKELY_PAIRS = (("u", "v"), ("i", "j"), ("parent", "child"), ("start", "end"), ("user", "item"), ("userid", "itemid"))
"""Names that suggest the two ends, but not their order."""


def bare(name: str) -> str:
    """A column's name as it is matched, without the marks of an export: ~from, _from, :START_ID(Person), person:ID."""
    if typed := re.fullmatch(r"(?i).*:(START_ID|END_ID|ID)(\(.*\))?", name):
        return "id:id" if typed[1].upper() == "ID" else key(typed[1])
    if name in ("_start", "_end"):  # unlike a plain "start" and "end", which may be times
        return f"{name[1:]}:export"
    return key(name.lstrip("~:@"))


def place(names: Sequence[str], wanted: Sequence[str]) -> int | None:
    """The index in `names` of the first wanted name that occurs, or None."""
    bare_names = list(map(bare, names))
    for name in wanted:
        if name in bare_names:
            return bare_names.index(name)
    return None


def named_ends(names: Sequence[str]) -> Pair | None:
    """The indices of the source and the target, if the names say which they are."""
    index: dict[str, int] = {}
    for k, name in enumerate(names):
        index.setdefault(bare(name), k)
    sources = [name for name in SOURCE if name in index]
    targets = [name for name in TARGET if name in index]
    if sources and targets:
        return index[sources[0]], index[targets[0]]
    for source, target in _CERTAIN_PAIRS:
        if source in index and target in index:
            return index[source], index[target]
    return None


def is_id(name: str) -> bool:
    """Whether a name has a word for an id, as in node1_internal_id or sourceId."""
    return _ID_WORD.search(name) is not None


def are_two_kinds(first: str, second: str) -> bool:
    """Whether two columns are named for different kinds of nodes, such as user_id and movie_id."""
    kinds = {re.sub(r"(ids?|idx|index|(?<!s)s)$", "", bare(name)) for name in (first, second)}
    return len(kinds) == 2 and kinds <= _PEOPLE | _THINGS and not kinds <= _PEOPLE


def with_ends_numbered(names: list[str]) -> list[str]:
    """The header of a table of arcs. Where both ends have one name, such as node_id, they get _1 and _2."""
    folded = [name.casefold() for name in names]
    repeated = [k for k, name in enumerate(folded[:3]) if name and folded.count(name) == 2]
    if len(repeated) != 2:
        return names
    first, second = repeated
    if folded[first] != folded[second] or named_ends(names) or folded[first] in AMOUNT:
        return names
    numbered = list(names)
    numbered[first] = f"{names[first]}_1"
    numbered[second] = f"{names[first]}_2"
    return numbered


def _names_of_target(source: str) -> list[str]:
    """The names that a target may have, given that of its source: from_stop gives to_stop, end_stop and so on."""
    words = [word for word in _SOURCE_WORDS if word in source]
    return [source.replace(word, opposite, 1) for word in words for opposite in _TARGET_WORDS]


def twin_names(names: Sequence[str]) -> list[Pair]:
    """The pairs of columns that are named alike, such as protein1 and protein2, or from_stop and to_stop.

    Pairs whose names give a direction come first, with the source first. The others are in the table's order.
    """
    index = {bare(name): k for k, name in enumerate(names[:50])}
    directed = []
    undirected = [(index[one], index[other]) for one, other in _LIKELY_PAIRS if one in index and other in index]
    for name, k in index.items():
        directed += [(k, index[twin]) for twin in _names_of_target(name) if twin in index]
        for ending, next_ending in (("1", "2"), ("a", "b")):
            twin = name[:-1] + next_ending
            if name.endswith(ending) and twin in index:
                undirected.append((k, index[twin]))
    in_order = [(min(pair), max(pair)) for pair in undirected]
    return list(dict.fromkeys(directed + in_order))
