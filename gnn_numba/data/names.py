"""The names that give a column its role, also in graph databases' exports. All are in the form that `bare` gives."""

import re
from collections.abc import Sequence
from itertools import product

from gnn_numba.data.columns import key

Pair = tuple[int, int]
"""The indices of a source and a target column."""

SOURCE = ("source", "src", "from", "sourceid", "fromnodeid", "fromnode", "sourcenode", "srcnid", "node1", "id1")
TARGET = (
    *("target", "dst", "to", "dest", "destination", "targetid", "tonodeid", "tonode", "targetnode", "dstnid"),
    *("node2", "id2"),
)
NODE = ("id", "node", "nodeid", "id:id", "vertex", "vertexid", "vid", "nid")
FRAME_INDEX = "the_index"
"""The column that a DataFrame's index becomes. It may be the ids, and is never a label."""
GRAPH = ("graph", "graphid")
INDEX = ("unnamed:0", "unnamed:0.1", "index", "level0", "...1", "#")
"""What pandas, R and spreadsheets call the row numbers."""
ROW = (*INDEX, "idx", "row", "rownumber", "no", "no.", "nr", "rev", "key", "edge", "eid", "edgeid", "relid", "rowid")
"""The names of a column that numbers the rows, if each row has another value."""
OF_NODES = ("y", "target", "label", "class", "category", "group", "type", "split", *GRAPH)
"""Beside an id, these show a table of nodes."""
AMOUNT = ("weight", "weights", "score", "value", "count", "cost", "distance", "length", "capacity", "rating")
KIND = ("kind", "type", "label", "relation", "interaction")
TOTAL = ("total", "totals", "grandtotal", "subtotal", "sum", "all", "mean", "average", "gesamt", "summe")

_ENDS = (
    *product(SOURCE, TARGET),
    *((f"start{tail}", f"end{tail}") for tail in ("id", "node", "nodeid", ":export")),
    *(("outv", "inv"), ("head", "tail"), ("subject", "object"), ("origin", "destination"), ("origin", "dest")),
    *(("src", "tgt"), ("sender", "recipient"), ("sender", "receiver"), ("srcid", "dstid"), ("fromid", "toid")),
)
_OPPOSITES = tuple(
    product(("source", "src", "from", "start", "origin"), ("target", "dst", "to", "end", "dest", "destination", "tgt"))
)
COUPLES = (("u", "v"), ("i", "j"), ("parent", "child"))
_PEOPLE = {
    *("user", "u", "customer", "client", "buyer", "member", "person", "author", "actor", "student", "patient"),
    *("reviewer", "reader", "listener", "player", "voter", "visitor"),
}
_THINGS = {
    *("item", "i", "product", "movie", "film", "book", "song", "track", "artist", "video", "game", "business", "venue"),
    *("paper", "article", "document", "doc", "word", "tag", "course", "group", "event", "drug", "disease", "anime"),
}
_ROLE = re.compile(
    "parent|child|manager|boss|supervis|mentor|follow|friend|partner|neighbo|other|next|prev|left|right|first|second"
    "|cit[ei]|refer|send|rec[ei][ip]|pay|node|vertex|^(source|src|from|start|orig|target|dst|to|end|dest)"
)
_ID_WORD = re.compile(r"(?i:(?<![a-z])(?:ids?|s?uid|uuid|idx|accession)(?![a-z]))|[a-z]I[dD](?![a-z])")


def bare(name: str) -> str:
    """A column's name as it is matched, without the marks of an export: ~from, _from, :START_ID(Person), person:ID."""
    if typed := re.fullmatch(r"(?i).*:(START_ID|END_ID|ID)(\(.*\))?", name):
        return "id:id" if typed[1].upper() == "ID" else key(typed[1])
    if name.lower() in ("_start", "_end"):  # unlike a plain "start" and "end", which may be times
        return f"{key(name)}:export"
    return key(name.lstrip("~:@"))


def _places(names: Sequence[str]) -> dict[str, int]:
    return {bare(name): k for k, name in reversed(list(enumerate(names)))}


def named_ends(names: Sequence[str]) -> list[Pair]:
    """The pairs of columns whose names mean a source and a target."""
    place = _places(names)
    return list(dict.fromkeys((place[one], place[other]) for one, other in _ENDS if one in place and other in place))


def twins(names: Sequence[str]) -> list[Pair]:
    """The pairs of columns that are named alike, such as protein1 and protein2, or from_stop and to_stop."""
    place = {name: k for name, k in _places(names[:50]).items() if not re.search("time|date|day|year", name)}
    directed = [(name, name.replace(one, other, 1)) for name in place for one, other in _OPPOSITES if one in name]
    numbered = [(name, name[:-1] + other) for name in place for one, other in ("12", "ab") if name.endswith(one)]
    couples = [*COUPLES, *(pair for pair in product(place, place) if are_two_kinds(*pair))]
    pairs = [(place[one], place[other]) for one, other in directed if other in place]
    for one, other in (*numbered, *couples):
        if one in place and other in place:  # these names give no direction
            pairs.append((min(place[one], place[other]), max(place[one], place[other])))
    return list(dict.fromkeys(pairs))


def is_id(name: str) -> bool:
    """Whether a name has a word for an id, as in node1_internal_id or sourceId."""
    return _ID_WORD.search(name) is not None


def are_two_kinds(first: str, second: str) -> bool:
    """Whether two columns are named for different kinds of nodes, such as user_id and movie_id."""
    kinds = {re.sub(r"(ids?|idx|index|(?<!s)s)$", "", bare(name)) for name in (first, second)}
    return len(kinds) == 2 and kinds <= _PEOPLE | _THINGS and not kinds <= _PEOPLE


def may_be_two_kinds(first: str, second: str) -> bool:
    """Whether they are known kinds, or else ids of two nouns that are not the roles of one kind in a relation."""
    nouns = [re.sub(r"\d*id\d*$", "", bare(name)) for name in (first, second)]
    are_nouns = is_id(first) and is_id(second) and min(map(len, nouns)) > 2 and nouns[0][:3] != nouns[1][:3]
    is_relation = named_ends([first, second]) or twins([first, second]) or any(map(_ROLE.search, nouns))
    return are_two_kinds(first, second) or (are_nouns and not is_relation)


def without_end(name: str) -> str:
    """A name without a word for an end of the arcs: "y" for source_y."""
    words = "|".join(sorted({word for pair in _OPPOSITES for word in pair}, reverse=True))
    return key(re.sub(rf"(?i)^({words})[\s_.-]|[\s_.-]({words}|[12xy])$", "", name))


def with_ends_numbered(names: list[str]) -> list[str]:
    """The header of a table of arcs. Where both ends have one name, such as node_id, they get _1 and _2."""
    folded = [name.casefold() for name in names]
    repeated = [k for k, name in enumerate(folded[:3]) if name and folded.count(name) == 2]
    if (
        len(repeated) != 2
        or len({folded[k] for k in repeated}) > 1
        or named_ends(names)
        or folded[repeated[0]] in AMOUNT
    ):
        return names
    return [f"{names[repeated[0]]}_{repeated.index(k) + 1}" if k in repeated else name for k, name in enumerate(names)]
