"""Columns that mean something else than they seem to: directions, drawings, vectors, and marks for a missing target."""

import re

import numpy as np

from gnn_numba.data.columns import Column, Notes, key
from gnn_numba.data.hints import Hints
from gnn_numba.data.raw import Raw
from gnn_numba.data.table import Table
from gnn_numba.errors import TargetWarning, option

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_VECTOR = re.compile(rf"[\[({{]?\s*{_NUMBER}(?:(?:\s*[,;|]\s*|\s+){_NUMBER})++,?\s*[\])}}]?")
_DRAWING = ("x", "y", "z", "size", "r", "g", "b", "a", "alpha", "color", "colour")
_MANY_VALUES = 20  # from which a numeric column is more likely a coordinate than a class


def take_gephi_directions(raw: Raw, notes: Notes) -> None:
    """Read the arcs' directions from the column Type of a table from Gephi, if this is one."""
    kind = raw.arcs.find("type")
    if kind is None or raw.both_ways is not None:
        return
    if set(map(key, kind.texts[:3].tolist())) <= {"directed", "undirected"}:
        raw.both_ways = (np.strings.lower(kind.texts) == "undirected")[kind.codes]
        raw.arcs.columns = [column for column in raw.arcs.columns if key(column.name) not in ("type", "id")]
        notes.append("the arcs' column 'Type' gives their direction; it and 'Id' are not labels")


def _has_drawing(columns: dict[str, Column]) -> bool:
    """Whether the columns give each node a position, a size and a colour."""
    coloured = {"r", "g", "b"} <= columns.keys() or "color" in columns
    if not coloured or not {"x", "y", "size"} <= columns.keys():
        return False
    if not all(columns[name].is_numeric for name in ("x", "y", "size")):
        return False
    y = columns["y"]
    has_point = y.is_text and (np.strings.find(y.values, ".") >= 0).any()
    return len(y.values) >= 3 or bool(has_point) or y.has_fractions


def leave_out_drawing(nodes: Table, hints: Hints, notes: Notes) -> None:
    """Set aside the columns in which Gephi saves how it drew each node. The colour often gives the class away."""
    columns = {key(column.name): column for column in nodes.columns}
    if not _has_drawing(columns):
        return
    drawing = [columns[name] for name in _DRAWING if name in columns and not hints.mention(name)]
    if not drawing:
        return
    for column in drawing:
        nodes.set_aside(column)
    say = notes.append if hints.target else notes.warn
    say(
        f"{nodes.source.name}: {', '.join(repr(column.name) for column in drawing)} are drawing attributes, and are "
        f"left out ({option('keep', 'COLUMN')} uses one as a label, and {option('target', 'COLUMN')} as the target)"
    )


def _is_continuous(column: Column) -> bool:
    return column.is_numeric and (len(column.values) >= _MANY_VALUES or column.has_fractions)


def is_y_coordinate(column: Column, nodes: Table) -> bool:
    """Whether a column is named y, and both it and a column x look like coordinates."""
    if key(column.name) != "y":
        return False
    x = nodes.find("x")
    return x is not None and _is_continuous(x) and _is_continuous(column)


def check_default_target(target: Column, nodes: Table, notes: Notes) -> None:
    """Warn if the column y, which is the target by default, seems to be a coordinate."""
    if is_y_coordinate(target, nodes):
        others = [column.name for column in nodes.columns if key(column.name) != "x"]
        example = f" (such as {option('target', others[-1])})" if others else ""
        notes.warn(
            f"{nodes.source.name}: {target.name!r} is taken as the target, but beside 'x' it looks like a "
            f"coordinate. Choose the target with {option('target', 'COLUMN')}{example}; "
            f"{option('target', target.name)} keeps it",
            TargetWarning,
        )


def _vectors(column: Column) -> np.ndarray | None:
    """Shape (values, length), if every filled cell is a list of numbers of one length. Otherwise None."""
    if not column.is_text or column.categorical or column.logarithmic:
        return None
    filled = column.values != ""
    if not filled.any() or not _VECTOR.fullmatch(str(column.values[filled.argmax()])) or column.is_numeric:
        return None
    texts = column.values[filled].tolist()
    if not all(map(_VECTOR.fullmatch, texts)):
        return None
    spaces = str.maketrans("[](){},;|", " " * 9)
    rows = [np.array(text.translate(spaces).split(), float) for text in texts]
    if len({len(row) for row in rows}) > 1:
        return None
    numbers = np.full((len(filled), len(rows[0])), np.nan)
    numbers[filled] = rows
    return numbers


def expand_vectors(table: Table, notes: Notes) -> None:
    """Replace each column whose cells are lists of numbers by columns NAME_0, NAME_1, ..."""
    taken = {column.name for column in table.columns}
    columns = []
    for column in table.columns:
        numbers = _vectors(column)
        if numbers is None or f"{column.name}_0" in taken:
            columns.append(column)
            continue
        notes.append(
            f"{table.source.name}: each cell of {column.name!r} holds {numbers.shape[1]:,} numbers, which become as "
            f"many labels ({option('categorical', column.name)} reads it as names)"
        )
        table.aside.append(column)
        for k, cells in enumerate(numbers.T):
            part = Column.of_values(f"{column.name}_{k}", cells, column.source)
            part.codes = part.codes[column.codes]
            columns.append(part)
    table.columns = columns


def mark_unlabelled(target: Column, hints: Hints, continuous: bool, notes: Notes) -> Column:
    """Empty the target's cells that `hints.unlabelled` lists. Without that hint, warn about −1 beside 0, 1, 2."""
    texts = [text.removesuffix(".0").replace("−", "-") for text in target.texts.tolist()]
    if hints.unlabelled:
        marked = np.isin(texts, [text.removesuffix(".0") for text in hints.unlabelled])
        notes.append(f"{target.count_rows(marked):,} row(s) of {target.name!r} are unlabelled, as asked")
        return target.replaced(marked, "")
    others = set(texts) - {"-1", ""}
    suspect = "-1" in texts and len(others) > 1 and all(map(str.isdigit, others))
    if suspect and not (continuous or target.categorical):
        count = int((target.codes == texts.index("-1")).sum())
        notes.warn(
            f"{target.source.name}, column {target.name!r}: -1 is read as a class of {count:,} row(s). If it means "
            f"unlabelled, use {option('unlabelled', -1)}; if it is a class, "
            f"{option('categorical', target.name)} says so",
            TargetWarning,
        )
    return target
