"""A Pajek network.

NetworkX's parser is not used, as it skips *Arcslist and *Edgeslist, takes one section of arcs or edges for the next,
and merges vertices that have one label.
"""

import re
from collections.abc import Iterator
from itertools import dropwhile
from typing import NamedTuple

import numpy as np

from gnn_numba.data.columns import Places, Source
from gnn_numba.data.raw import Raw, check_node_count, listed_ends, one_graph
from gnn_numba.data.readers.files import Format, Input
from gnn_numba.data.readers.lines import Line, is_number, note_skipped
from gnn_numba.data.readers.objects import table_of_records
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError

_START = re.compile(
    rb"""(?ix)
    \s*+ (?:%[^\n]*\n\s*+)*+ \*(?:network|vertices)\b  # after any comments,
    | (?:[^\n]*+\n){1,50}? [ \t]*\*vertices[ \t]+\d     # or after a title
    """
)
_SHAPES = {"ellipse", "box", "diamond", "triangle", "cross", "empty", "house", "man", "woman"}
_DRAWING = {"s_size", "x_fact", "y_fact", "phi", "r", "q", "ic", "bc", "bw", "lc", "la", "lr", "lphi", "fos", "font"}
_KNOWN = ("*network", "*vertices", "*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix")


class _Section(NamedTuple):
    """A heading such as "*Arcs :1 likes", and the lines below it."""

    line: int
    name: str  # in lower case
    title: list[str]  # the heading's other words
    rows: list[tuple[int, list[str]]]  # the number and the words of each line


def _sections(file: Input) -> list[_Section]:
    """The *Vertices, and then the sections of links."""
    found = [_Section(0, "*network", [], [])]
    for number, text in enumerate(file.text.decode().split("\n"), 1):
        words = [quoted or plain for quoted, plain in re.findall(r'"([^"]*)"|(\S+)', text)]
        if re.match(r"\s*\*[A-Za-z]", text):
            if words[0].lower() != "*vertices" or found[-1].name in _KNOWN:  # a *Vector has such a line of its own
                found.append(_Section(number, words[0].lower(), words[1:], []))
        elif words and not words[0].startswith("%"):
            found[-1].rows.append((number, words))
    kept: list[_Section] = []
    for section in found:
        where = f"{file.path}, line {section.line}"
        if section.name == "*network":
            note_skipped(file.path, [Line(number, " ".join(words)) for number, words in section.rows], file.notes)
        elif section.name not in _KNOWN:
            file.notes.warn(f"{where}: the section {section.name[:40]} is not read")
        elif section.name == "*vertices" and kept:
            raise InputError(f"{where}: a second network starts here: keep one in a file")
        else:
            kept.append(section)
    if not kept or kept[0].name != "*vertices" or not re.match(r"[0-9]{1,18}( [0-9]{1,18})?$", " ".join(kept[0].title)):
        raise InputError(f"{file.path}, line {kept[0].line if kept else 1}: *Vertices and their number must come first")
    return kept


def _links(file: Input, section: _Section, count: int, first_mode: int) -> Iterator[tuple[int, str, str, str, str]]:
    """The line, the two vertices, the weight and the relation of each link.

    A two-mode matrix has a row for each of the `first_mode` vertices of one kind, and a column for each other one.
    """
    relation = section.title[-1].lstrip(":") if section.title else ""
    for row, (number, words) in enumerate(section.rows, 1):
        if section.name == "*matrix":
            if len(words) != count - first_mode or row > (first_mode or count) or not all(map(is_number, words)):
                shape = f"{first_mode or count} rows of {count - first_mode} numbers"
                raise InputError(f"{file.path}, line {number}: the matrix must have {shape}")
            for column, weight in enumerate(words, first_mode + 1):
                if float(weight.replace(",", ".")):
                    yield number, str(row), str(column), weight.replace(",", "."), relation
        elif section.name.endswith("list"):
            for target in words[1:]:
                yield number, words[0], target, "1", relation
        else:
            own_relation = words.pop(0)[:-1] if words[0].endswith(":") else relation
            source, target, weight = [*words, "", "", ""][:3]
            yield number, source, target, weight.replace(",", ".") if is_number(weight) else "1", own_relation


def _vertices(file: Input, section: _Section, count: int) -> tuple[list[str], Table]:
    """The labels of the vertices, and a table of the pairs of a name and a value that follow their drawing."""
    listed = listed_ends(file.path, [(number, words[0], "") for number, words in section.rows], []).source
    listed.check_distinct()
    numbers = range(1, count + 1)
    labels = list(map(str, numbers))
    records: list[dict[str, str]] = [{}] * count
    for k, (_, words) in zip(listed.indices(1, count, "a vertex"), section.rows, strict=True):
        labels[k] = words[1] if len(words) > 1 else words[0]
        rest = list(dropwhile(lambda word: is_number(word) or word in _SHAPES, words[2:]))
        records[k] = {name: value for name, value in zip(rest[::2], rest[1::2], strict=False) if name not in _DRAWING}
    return labels, table_of_records(records, {}, Source(str(file.path), Places("vertex {}", (numbers,))))


def _read(file: Input) -> Raw:
    vertices, *sections = _sections(file)
    count, first_mode = map(int, [*vertices.title, "0"][:2])
    check_node_count(count, str(file.path))
    labels, nodes = _vertices(file, vertices, count)
    links, undirected = [], []
    for section in sections:
        of_section = list(_links(file, section, count, first_mode))
        are_edges = section.name.startswith("*edges") or (section.name == "*matrix" and first_mode > 0)
        links += of_section
        undirected += [are_edges] * len(of_section)
    source, target, arcs, *_ = listed_ends(file.path, links, [], "weight", "relation")
    weight, relation = arcs.columns
    relation.categorical = True
    if (weight.numbers == 1).all():
        arcs.remove(weight)
    if len(relation.values) < 2:
        arcs.remove(relation)
    labels_are_ids = len(set(labels)) == count
    edge_index = np.array([end.indices(1, count, "a vertex") for end in (source, target)])
    raw = one_graph(edge_index, np.array(labels, object) if labels_are_ids else np.arange(1, count + 1), arcs, nodes)
    raw.both_ways = np.array(undirected, bool)
    goes_by = "label" if labels_are_ids else "number"
    file.notes.append(f"{file.path.name}: Pajek; each vertex goes by its {goes_by}, and its drawing is left out")
    return raw


PAJEK = Format(lambda file: file.name.endswith(".paj") or _START.match(file.text[: 2**16]) is not None, _read)
