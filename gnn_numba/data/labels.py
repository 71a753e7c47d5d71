"""The columns that must not become labels, as they give the targets away: the split, ids, and targets on arcs.

They are set aside in any format. `keep` brings one back, and a saved encoding still finds it.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from gnn_numba.data import names
from gnn_numba.data.columns import MISSING, Column, Notes, key
from gnn_numba.data.hints import Hints
from gnn_numba.data.raw import Raw
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError, option

PARTS = ("train", "validation", "test")
NO_PART = -1
_WORDS = (("train", "training"), ("validation", "valid", "val", "dev"), ("test", "testing"))
_PART_OF = {word: k for k, words in enumerate(_WORDS) for word in words}
_MASK = re.compile(rf"(?P<before>is|in|mask)?(?P<part>{'|'.join(_PART_OF)})(?P<after>masks?|set)?\d*")
_TRUTH = dict.fromkeys(("1", "1.0", "true", "t", "yes", "y", "x"), True)
_TRUTH |= dict.fromkeys(("0", "0.0", "false", "f", "no", "n", *map(str.casefold, MISSING)), False)
_MANY_ROWS = 20  # from which no measurement runs 1, 2, 3, ... by chance
_BEYOND_CHANCE = 4  # ids of an end, and rows that repeat one


def parts_of_rows(column: Column) -> np.ndarray:
    """For each row of a column that gives the split, its index in `PARTS`, or `NO_PART`."""
    parts = [NO_PART if text in MISSING else _PART_OF.get(key(text)) for text in column.texts.tolist()]
    column.refuse(pd.isna(parts), f"is none of {', '.join(PARTS)}. Leave it empty for no part")
    return np.array(parts, int)[column.codes]


def _names_parts(column: Column) -> bool:
    """Whether a column gives a split: by its name, or by words such as train and test."""
    if key(column.name) == "split":
        return True
    words = {key(text) for text in column.head(12) if text not in MISSING} if column.is_text else set()
    parts = {_PART_OF[word] for word in words if word in _PART_OF}
    strays = words - _PART_OF.keys()
    return len(parts) > 1 and (not strays or (len(strays) == 1 and PARTS.index("train") in parts))


def _masks_among(columns: list[Column]) -> dict[int, list[Column]]:
    """For each part, its masks: one for each split. A name such as "test" is a mask only beside its like."""
    masks, is_certain = defaultdict(list), False
    for column in columns:
        if found := _MASK.fullmatch(key(column.name)):
            is_named_so = "mask" in found[0]
            if is_named_so or {text.casefold() for text in column.head(8)} <= _TRUTH.keys():
                masks[_PART_OF[found["part"]]].append(column)
                is_certain |= is_named_so or (bool(found["before"] or found["after"]) and _PART_OF[found["part"]] != 1)
    return dict(sorted(masks.items())) if is_certain or len(masks) > 1 else {}


def _split_of_masks(table: Table, masks: dict[int, list[Column]], index: int, notes: Notes) -> Column:
    parts = np.full(table.rows, "", object)
    for part, columns in masks.items():
        mask = columns[index if index < len(columns) else 0]
        truths = [_TRUTH.get(text.casefold()) for text in mask.texts.tolist()]
        mask.refuse(pd.isna(truths), "is in a mask, which has one true or false in each row")
        chosen = np.array(truths, bool)[mask.codes]
        if twice := int((chosen & (parts != "")).sum()):
            notes.warn(f"{mask.name} shares {twice:,} row(s) with an earlier mask, and takes them")
        parts[chosen] = PARTS[part]
    return Column.of_values("split", parts, table.source)


def take_split(table: Table, hints: Hints, notes: Notes) -> tuple[Column | None, int]:
    """Take all splits out of a table. Returns the chosen one, as a column of the parts' names, and their number."""
    free = [column for column in table.columns if key(column.name) == "split" or not hints.mention(column.name)]
    free = [column for column in free if key(column.name) not in map(key, hints.trained.get("ignore", ()))]
    named = sorted(filter(_names_parts, free), key=lambda column: key(column.name) != "split")
    masks = _masks_among(free)
    for column in (*named, *(mask for of_part in masks.values() for mask in of_part)):
        table.set_aside(column)
    count = len(named) + max(map(len, masks.values()), default=0)
    index = (hints.split_index or 0) if count > 1 else 0
    if count > 1:
        notes.append(f"the data has {count} splits, and number {index} is used; {option('split_index')} chooses")
    if index >= count:
        return None, count
    split = named[index] if index < len(named) else _split_of_masks(table, masks, index - len(named), notes)
    return split if index < len(named) or (split.texts != "").any() else None, count


def check_split_index(hints: Hints, count: int) -> None:
    """Refuse to choose a split that the data does not have."""
    if (hints.split_index or 0) >= max(count, 1):
        raise InputError(
            f"{option('split_index')} is {hints.split_index}, but the data has {count} split(s), numbered from 0"
        )


def _tells_rows_apart(column: Column, table: Table) -> bool:
    if table.numbers_rows(column):
        return True
    if table.rows < 2 or not column.is_distinct or names.bare(column.name) in names.AMOUNT:
        return False
    comes_first = any(column is each for each in table.source.order[:1])
    return names.is_id(column.name) or (column.is_counter and (comes_first or table.rows >= _MANY_ROWS))


def _renames_an_end(column: Column, raw: Raw) -> bool:
    """Whether a column of the arcs has one id or whole number for each source, or for each target."""
    count = len(column.values)
    is_telling = min(count, len(column) - count) >= _BEYOND_CHANCE and names.bare(column.name) not in names.AMOUNT
    if count < 2 or not (names.is_id(column.name) or is_telling) or column.fractions:
        return False
    return any(column.renames(Column.of_values("end", end, column.source)) for end in raw.edge_index)


def set_aside_leaks(raw: Raw, targets: Iterable[str], hints: Hints, notes: Notes) -> None:
    """Leave out what follows the order of the rows, which is often that of the classes, and the arcs' own targets."""
    of_targets = {"y", "target", "split", "trainmask", "valmask", "testmask", *map(key, targets)}
    for table in (raw.nodes, raw.graphs, raw.arcs):
        for column in list(table.columns):
            if key(column.name) in map(key, (*hints.keep, *hints.categorical, *hints.log)):
                continue
            if table is raw.arcs and names.without_end(column.name) in of_targets:
                table.set_aside(column, "targets and splits belong to nodes or graphs", notes)
            elif not raw.arrays and _tells_rows_apart(column, table):
                table.set_aside(column, "it only tells the rows apart", notes)
            elif not raw.arrays and table is raw.arcs and _renames_an_end(column, raw):
                table.set_aside(column, "it only renames an end of the arcs", notes)
