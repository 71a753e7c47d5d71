"""An edge list: a row for each arc, then its labels. SNAP's and KONECT's comment lines are understood."""

import re
from pathlib import Path

import numpy as np

from gnn_numba.data.columns import Column, Notes, lookalikes
from gnn_numba.data.readers import delimited
from gnn_numba.data.readers.delimited import SEPARATORS, SPACE, Line, is_number
from gnn_numba.data.readers.formats import Format, Input
from gnn_numba.data.tables import SOURCE, TARGET, Raw, nodes_of_arcs, one_graph, require
from gnn_numba.errors import InputError

_ENDS = [SOURCE, TARGET]
_OTHER_FORMATS = (".gml", ".gexf", ".json", ".dot", ".gv", ".net", ".graph")
_COMPARED = 100_000  # ids that are searched for other spellings


def _is_comment(line: Line) -> bool:
    return line.text.lstrip(' \t"')[:1] in ("#", "%")


def _first_row(rows: list[list[str]], width: int) -> int:
    """Where the arcs start. Rows above are titles or a header: words over numbers, or rows of another shape."""
    body = [row for row in rows[len(rows) // 2 :] if len(row) >= 2]
    numeric = [k for k in range(width) if body and all(is_number(row[k]) for row in body if k < len(row))]
    for start, row in enumerate(rows[: max(1, min(10, len(rows) - 1))]):
        words = [k for k in numeric if k < len(row) and not is_number(row[k])]
        named_below = any(name in other[:2] for name in row[:2] for other in rows[start + 1 :])
        numbered = all(map(is_number, row[:2])) or (any(map(is_number, row[:2])) and len(row) == width)
        if len(row) >= 2 and (named_below or numbered or not (words or len(row) > width)):
            return start
    return max(1, min(10, len(rows) - 1)) if len(rows) > 1 else 0


def _names_nodes(line: Line, separator: str, content: list[Line]) -> bool:
    """Whether a line such as "node1 node2" is an arc: its cells occur in other rows too."""
    cells = line.fields(separator)
    return any(row != cells and set(row[:2]) & set(cells[:2]) for row in (other.fields(separator) for other in content))


def _check_shape(path: Path, line: Line, rows: list[list[str]], above: list[str]) -> None:
    """Refuse files that would parse, as another graph than the one meant. `rows` start at `line`."""
    where, first = f"{path}, line {line.number}", rows[0]
    if len(first) > 2 and first[2].startswith("{") and any(row[2:] != ["{}"] for row in rows):
        raise InputError(
            f"{where}: the labels are Python dicts. Write columns, as with write_edgelist(data=['weight'])"
        )
    if len(first) > 2 and first[1] in ("->", "--", "-", "=>", "<->", "→"):
        raise InputError(f"{where}: write each arc as its two ids, without {first[1]!r} between them")
    if first and first[0].startswith("(") and ")" not in first[0]:
        raise InputError(f"{where}: the ids are tuples that hold the separator. Quote them, or number the nodes")
    if len(rows) > 3 and all(len(row) == len(rows) and set(row) <= {"0", "1"} for row in rows):
        raise InputError(f"{where}: this is an adjacency matrix, not a list of arcs. Save it as Matrix Market")
    if len(above) == len(first) - 1 > 1 and all(row[:1] == [str(k)] for k, row in enumerate(rows, 1)):
        raise InputError(f"{where}: the first column holds row numbers. Write the file without them (row.names=FALSE)")


def _layout(path: Path, lines: list[Line], header: bool | None, notes: Notes) -> tuple[int, str, list[str], bool]:
    """The first line of arcs, the separator, the names of the columns, and whether a header gave them."""
    content = [line for line in lines if not _is_comment(line)]
    if not content:
        raise InputError(f"{path} lists no arcs")
    found = None if header is False else delimited.find_header(content[:12], _ENDS)
    if found and (header or not _names_nodes(*found, content)):
        delimited.note_skipped(path, content[: content.index(found[0])], notes)
        return found[0].number + 1, found[1], found[0].fields(found[1]), True
    separator = delimited.guess_separator(content)
    rows, width = [line.fields(separator) for line in content], delimited.usual_width(content, separator)
    if width < 2:
        raise InputError(
            f"{path}, line {content[0].number}: {content[0].text[:60]!r} is not a source and a target, so this is no "
            "edge list"
        )
    start = 0 if header is False else max(_first_row(rows, width), 1 if header else 0)
    if start == len(rows):
        raise InputError(f"{path} lists no arcs")
    _check_shape(path, content[start], rows[start:], rows[start - 1] if start and header is None else [])
    named = start > 0 and len(rows[start - 1]) >= width and (header or len(rows[start - 1]) == width)
    delimited.note_skipped(path, content[: start - bool(named)], notes)
    if named:
        # Other columns could be the ends, or the lines above could be arcs.
        doubtful = width > 2 or any(len(row) == width for row in rows[: start - 1])
        say = notes.warn if doubtful and header is None else notes.append
        ends = " and ".join(map(repr, rows[start - 1][:2]))
        say(f"{path.name}: line {content[start - 1].number} is a header, and {ends} are taken as source and target")
        return content[start - 1].number + 1, separator, ["source", "target", *rows[start - 1][2:]], True
    first, names = (
        content[start].number,
        ["source", "target", "weight", *(f"column_{k}" for k in range(4, width + 1))][:width],
    )
    above = [
        Line(line.number, line.text.lstrip("#% \t")) for line in lines if _is_comment(line) and line.number < first
    ]
    if above and (found := delimited.find_header(above[-1:], _ENDS)) and len(found[0].fields(found[1])) == width:
        return first, separator, found[0].fields(found[1]), True
    return first, separator, names, False


def _check_ids(raw: Raw, source: Column, target: Column, headed: bool, notes: Notes) -> None:
    """Warn about ids that look like mistakes: stray words, one id spelt twice, a header read as an arc."""
    ids, where = raw.node_ids, raw.arcs.source.where
    digits = np.strings.isdigit(np.strings.lstrip(ids, "+-"))
    odd = np.flatnonzero(~digits)
    if 0 < len(odd) <= len(ids) // 3:
        row = int((raw.edge_index == odd[0]).any(0).argmax())
        notes.warn(
            f"{where(row)}: the id {str(ids[odd[0]])!r} is not a whole number as most are; it is a node of its own"
        )
    if (
        not headed
        and len(source) > 4
        and (source.text(0), target.text(0)) in {(str(len(ids) - k), str(len(source) - 1)) for k in range(3)}
    ):
        notes.warn(f"{where(0)} looks like a count of nodes and arcs, but is read as an arc. To skip it, use --header")
    unusual = ids[~digits | (np.strings.startswith(ids, "0") & (ids != "0"))][:_COMPARED]
    if len(unusual) and (twins := lookalikes([*unusual.tolist(), *ids[:_COMPARED].tolist()])):
        notes.warn(f"{raw.arcs.source.name}: the ids {twins[0]!r} and {twins[1]!r} look alike, but are different nodes")
    if (
        not headed
        and len(odd)
        and odd[0] == 0
        and len(source) > 2
        and not (raw.edge_index[:, 1:] <= raw.edge_index[1, 0]).any()
    ):
        notes.warn(
            f"{where(0)}: {source.text(0)!r} and {target.text(0)!r} occur nowhere else, but are read as an arc. If "
            "this is a header, use --header"
        )


def _read(file: Input) -> Raw:
    path, data, decimal, header, notes = file.path, file.text, file.hints.decimal, file.hints.header, file.notes
    if file.name.endswith(_OTHER_FORMATS):
        raise InputError(
            f"{path}: {Path(file.name).suffix} files are not read. Convert it to GraphML, or name an edge list .txt"
        )
    if file.name in ("nodes.csv", "graphs.csv"):
        raise InputError(f"{path} is one table of a CSV folder: give the folder, {path.parent}")
    if file.name == "edges.csv" and path.with_name("nodes.csv").exists():
        notes.warn(f"nodes.csv beside {path.name} is not read; to use it, give the folder {path.parent}")
    lines = delimited.head(data)
    comments = "\n".join(line.text.strip() for line in lines if _is_comment(line))
    first, separator, names, headed = _layout(path, lines, header, notes)
    notes.append(
        f"{path.name}: an edge list separated by {SEPARATORS[separator]}, {'with' if headed else 'without'} a header"
    )
    start = sum(len(line) + 1 for line in data[: 2**20].split(b"\n")[: first - 1])
    if data.find(b"#", start) >= 0 or data.find(b"%", start) >= 0:
        cleaned = delimited.without_comments(data, separator if headed and separator not in (SPACE, "\t") else None)
        if not cleaned.endswith(data[start:]):
            notes.append(f"{path.name}: lines among the arcs that start with # or % are comments")
        data = cleaned
    arcs = delimited.parse(path, data, first, separator, names, decimal, notes)
    source, target = require(arcs, SOURCE), require(arcs, TARGET)
    if not arcs.rows:
        raise InputError(f"{path} lists no arcs")
    arcs.columns = [column for column in arcs.columns if len(column.values) > 1 or column.text(0) != "{}"]
    konect = re.match(r"%\s*(sym|asym|bip)\b", comments, re.IGNORECASE)
    form = konect[1].lower() if konect else ""
    if form == "bip":
        notes.append("KONECT's 'bip': the two columns number different nodes, named left:ID and right:ID")
        source.values, target.values = np.strings.add("left:", source.values), np.strings.add("right:", target.values)
    raw = one_graph(*nodes_of_arcs(source, target), arcs)
    raw.symmetric = (
        form in ("sym", "bip")
        or re.search(r"^#\s*undirected graph", comments, re.IGNORECASE | re.MULTILINE) is not None
    )
    if form != "bip":
        _check_ids(raw, source, target, headed or header is not None, notes)
    promised = re.search(r"Edges:\s*(\d+)(?![\d,.])", comments) or (
        re.search(r"\n%\s*(\d+)\s+\d+", comments) if konect else None
    )
    if promised and arcs.rows not in (int(promised[1]), 2 * int(promised[1])):
        notes.warn(f"{path.name}: its comments promise {int(promised[1]):,} edges, but it lists {arcs.rows:,}")
    return raw


FORMAT = Format(lambda file: True, _read)
