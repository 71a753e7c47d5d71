"""Which columns of a table name nodes or graphs: a flag, else a known name, else the only reading that fits.

Each rule lists the readings that it finds. The first rule that finds any decides, and if it finds several, reading
stops with the options for each. `labels.py` deals with the columns that remain.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

from gnn_numba.data import matrices, names
from gnn_numba.data.columns import Column, Notes
from gnn_numba.data.hints import MATRIX_LAYOUTS, Hints
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError, option

_COMPARED = 8  # the first columns, among which values may show the ends
_SHARED = 0.3  # of their values. Columns of numbers can have less in common by chance
_MOST_RIVALS = 3
_AS_NODES = "read the table of arcs, and give this one with"


class Reading(NamedTuple):
    """One way to read a table."""

    layout: str  # one of `LAYOUTS`, or "nodes" or "graphs"
    keys: tuple[Column, ...] = ()
    """The source and the target, or the ids. A matrix has none."""


def reading_of(table: Table, kind: str, hints: Hints, notes: Notes, related: Sequence[Column] = ()) -> Reading:
    """The way to read a table of "arcs", "nodes" or "graphs".

    `related` are columns of another table: those that may list the arcs' ends, or those that refer to the ids.
    """
    rules = _EndRules(table, hints, related) if kind == "arcs" else _IdRules(table, hints, related, kind)
    for why, rule in (("asked", rules.by_option), ("the names say", rules.by_name), ("the values show", rules.by_fit)):
        readings = rule()
        if len(readings) > 1:
            ways = "; or ".join(map(rules.describe, readings))
            raise InputError(f"{table.source.name} can be read in {len(readings)} ways. Say which: {ways}")
        if readings:
            notes.append(f"{table.source.name} is read, as {why}, {rules.describe(readings[0])}")
            return readings[0]
    raise rules.refusal()


def _overlap(one: Column, other: Column) -> float:
    """The share of two columns' values that both hold, which is their Jaccard index."""
    return len(one.sample & other.sample) / max(1, len(one.sample | other.sample))


def _share_listed(ids: Column, references: Sequence[Column]) -> float:
    """The share of the first values of some columns that a column of ids lists."""
    wanted = {text.removesuffix(".0") for column in references for text in column.head(1000)}
    missing = wanted.difference(text.removesuffix(".0") for text in ids.texts.tolist())
    return 1 - len(missing) / max(len(wanted), 1)


def _title(table: Table, column: Column) -> str | int:
    """A column as an option gives it."""
    return column.name if table.headed and column.name.isidentifier() else table.columns.index(column) + 1


@dataclass
class _IdRules:
    """The ids of nodes or graphs are a column that lists what another table refers to."""

    table: Table
    hints: Hints
    references: Sequence[Column]
    kind: str

    def _named(self) -> list[Column]:
        known = [*(names.NODE if self.kind == "nodes" else (*names.GRAPH, "id")), "key", "name"]
        if self.kind == "nodes" and "id_column" in self.hints.trained:
            known.insert(0, names.bare(self.hints.trained["id_column"]))
        named = {names.bare(column.name): column for column in reversed(self.table.columns)}
        return [named[name] for name in known if name in named] if self.table.headed else self.table.columns[:1]

    def by_option(self) -> list[Reading]:
        if self.kind != "nodes" or self.hints.id_column is None:
            return []
        return [Reading(self.kind, (self.table.column_for(self.hints.id_column, "id_column"),))]

    def by_name(self) -> list[Reading]:
        listing = (column for column in self._named() if _share_listed(column, self.references) == 1)
        return [Reading(self.kind, (column,))] if (column := next(listing, None)) is not None else []

    def by_fit(self) -> list[Reading]:
        """Where no column lists them all, the best is taken, so that the error names the cell that it lacks."""
        named = self._named()
        candidates = [column for column in self.table.columns[:200] if column.values.dtype.kind != "f"]
        distinct = [column for column in candidates if column.is_distinct and not column.fractions]
        shares = {column: _share_listed(column, self.references) for column in (*named, *distinct)}
        others = [column for column in shares if column in named or not self.table.numbers_rows(column)]
        likely = others if any(shares[column] > 0.5 for column in others) else list(shares)
        if ids := next((column for column in likely if shares[column] == 1), None):
            rivals = [column for column in shares if shares[column] == 1 and column.head(1000) != ids.head(1000)]
            # Ids that are the row numbers in another order are meant as ids.
            rivals = [column for column in rivals if column in others or column.sample != ids.sample]
            if ids.name == names.FRAME_INDEX:  # row numbers can match the arcs by chance where the ids lack a node
                meant = [column for column in shares if column in named or names.is_id(column.name)]
                rivals += [column for column in meant if 0.5 < shares[column] < 1]
            if not any(map(len, self.references)):  # any column lists all of no cells
                rivals = []
            return [Reading(self.kind, (column,)) for column in (ids, *rivals)]
        best = max(likely, key=shares.__getitem__, default=None)
        return [Reading(self.kind, (best,))] if best is not None and (shares[best] or best in named) else []

    def describe(self, reading: Reading) -> str:
        (ids,) = reading.keys
        flag = f" ({option('id_column', _title(self.table, ids))})" if self.kind == "nodes" else ""
        return f"as {self.kind} whose ids are {ids.name!r}{flag}"

    def refusal(self) -> InputError:
        titles = ", ".join(repr(column.name) for column in self.table.columns[:_COMPARED])
        advice = f"choose it with {option('id_column', 'COLUMN')}" if self.kind == "nodes" else "add a column 'graph'"
        return InputError(
            f"{self.table.source.name} has no column 'id', and none of {titles} lists the {self.kind} that the other "
            f"table names, each once: {advice}"
        )


@dataclass
class _EndRules:
    """The ends of arcs are two columns that draw on the same ids. By custom they come first."""

    table: Table
    hints: Hints
    listings: Sequence[Column]

    def __post_init__(self) -> None:
        table, layout = self.table, self.hints.layout
        if layout not in MATRIX_LAYOUTS and len(table.columns) < (3 if layout == "triples" else 2):
            needed = layout or "a source and a target"
            raise InputError(f"{table.source.name} has {len(table.columns)} column(s), too few for {needed}")
        self.titles = [column.name for column in table.columns] if table.headed else []
        self.columns = table.columns[:_COMPARED]
        while len(self.columns) > 2 and table.numbers_rows(self.columns[0]):
            del self.columns[0]
        self.first = tuple(self.columns[:2])

    def _reading(self, ends: Sequence[Column]) -> Reading:
        columns = self.table.columns
        has_relation = list(ends) == columns[:3:2] and not columns[1].is_numeric
        return Reading("triples" if has_relation else self.hints.layout or "arcs", tuple(ends))

    def _ends_at(self, pairs: list[names.Pair]) -> list[tuple[Column, ...]]:
        return [tuple(self.table.columns[k] for k in pair) for pair in pairs]

    def _flaw(self, ends: Sequence[Column]) -> str | None:
        """Why two columns cannot be the ends, if they cannot."""
        for column, other in (ends, ends[::-1]):
            name = names.bare(column.name)
            if name in names.AMOUNT or (
                name in names.KIND and names.bare(other.name) in (*names.SOURCE, *names.TARGET)
            ):
                return f"{column.name!r} is named like a label of the arcs"
            if names.bare(other.name) in names.TARGET and column.has_words != other.has_words and column is ends[1]:
                return f"{column.name!r} is not like the {other.name!r} before it"
            if column.fractions and column.fractions.isdisjoint(other.sample):
                return f"{column.name!r} holds fractions, as weights do"
        return None

    def _are_listed(self, ends: Sequence[Column]) -> bool:
        return any(_share_listed(ids, ends) == 1 for ids in self.listings)

    def by_option(self) -> list[Reading]:
        table, hints = self.table, self.hints
        if hints.layout in MATRIX_LAYOUTS:
            return [Reading(hints.layout or "")]
        given = {name: getattr(hints, name) for name in ("source_column", "target_column")}
        source, target = (None if title is None else table.column_for(title, name) for name, title in given.items())
        if source is not None and target is not None:
            if source is target:
                raise InputError(f"{option('source_column')} and {option('target_column')} name the same column")
            return [self._reading((source, target))]
        if (known := source or target) is not None:
            pairs = (*self._ends_at(names.named_ends(self.titles) + names.twins(self.titles)), self.first)
            ends = next((pair for pair in pairs if known in pair), (known, self.first[0]))
            other = ends[0] if ends[1] is known else ends[1]
            self.first = (known, other) if source else (other, known)
            if self._flaw(self.first):
                raise self.refusal()
            return [self._reading(self.first)]
        if hints.layout == "triples":
            return [Reading("triples", tuple(table.columns[:3:2]))]
        trained = [table.find(hints.trained[name]) for name in given if name in hints.trained]
        if trained and None not in trained and (table.headed or hints.layout or not matrices.is_adjacency(table)):
            return [self._reading([column for column in trained if column is not None])]
        return []

    def by_name(self) -> list[Reading]:
        pairs = self._ends_at(names.named_ends(self.titles))
        if len(pairs) == 1 and not (pairs[0][1].is_indicator and len(self.columns) > 2 and not _overlap(*pairs[0])):
            return [self._reading(pairs[0])]
        if len(pairs) < 2:
            if self.hints.layout:
                return [self._reading(self.first)]
            if matrices.is_adjacency(self.table):
                return [Reading("matrix")]
            if matrices.may_be_adjacency(self.table):
                return []
            pairs = [pair for pair in self._ends_at(names.twins(self.titles)) if not self._flaw(pair)]
            pairs = [pair for pair in pairs if len(self.titles) < 4 or not all(each.is_indicator for each in pair)]
            at_start = [pair for pair in pairs if set(pair) == set(self.first)]
            to_beat = 0 if self.first[0].is_counter or not pairs else 2 * _overlap(*self.first)
            pairs = at_start or [pair for pair in pairs if _overlap(*pair) > to_beat]
        if len(pairs) > 1:
            pairs = list(filter(self._are_listed, pairs)) or pairs
            most = max(_overlap(*pair) for pair in pairs)
            pairs = [pair for pair in pairs if 2 * _overlap(*pair) >= most]
            pairs[1:] = [pair for pair in pairs[1:] if not all(map(Column.renames, pair, pairs[0]))]
        return list(map(self._reading, pairs))

    def by_fit(self) -> list[Reading]:
        first = self.first
        pairs: list[tuple[Column, ...]]
        pairs = [pair for pair in combinations(self.columns, 2) if pair != first and self._may_rival(pair)]
        pairs = sorted(pairs, key=lambda pair: -_overlap(*pair))[:_MOST_RIVALS]
        if self.listings and len(self.columns) > 2:
            listed = [pair for pair in combinations(self.columns, 2) if not self._flaw(pair) and self._are_listed(pair)]
            if len(listed) == 1 or (first in listed and not first[0].is_counter):
                return [self._reading(listed[0])]
            pairs = [pair for pair in pairs if pair in listed]
        if not (self._flaw(first) or (len(pairs) == 1 and self._displaces_first(pairs[0]))):
            pairs.insert(0, first)
            if names.bare(first[0].name) in names.TARGET:
                pairs.append(first[::-1])
        if pairs == [first] and self._may_be_triples():
            pairs.append(tuple(self.columns[::2]))
        readings = list(map(self._reading, pairs))
        if readings and matrices.may_be_adjacency(self.table):
            readings.append(Reading("matrix"))
        if pairs[:1] == [first] and not self.listings and self._may_list_nodes():
            readings.append(Reading("nodes"))
            if len(self.table.columns) > 3 and all(column.is_numeric for column in self.table.columns[1:]):
                readings += [Reading("incidence"), Reading("biadjacency")]
        return readings

    def _may_rival(self, pair: tuple[Column, Column]) -> bool:
        """Whether two columns have more claim to be the ends than the first two, by the values that they share."""
        if self._flaw(pair) or any(column.fractions or column.is_indicator for column in pair):
            return False
        shared, by_first = _overlap(*pair), 0 if self._flaw(self.first) else _overlap(*self.first)
        if pair[0].has_words or pair[1].has_words:
            return shared > 0 and not by_first
        follows_row_numbers = self.first[0].is_counter and list(pair) == self.columns[1:3]
        return shared >= _SHARED and (shared > 2 * by_first or (follows_row_numbers and shared >= by_first))

    def _displaces_first(self, rival: tuple[Column, ...]) -> bool:
        """Whether one of the first two is a date or a relation beside the ends, as in "rome capital_of italy"."""
        return rival[0] in self.first and not _overlap(*self.first) and any(each.has_words for each in self.first)

    def _may_be_triples(self) -> bool:
        """Whether there are three columns of words, and the middle one has the fewest."""
        counts = [len(column.values) for column in self.columns if column.has_words]
        return len(counts) == len(self.columns) == 3 and counts[1] < min(counts[::2]) and not _overlap(*self.first)

    def _may_list_nodes(self) -> bool:
        """Whether each row may be a node: the first column is its id, and the second describes it."""
        (ids, second), table = self.first, self.table
        if table.rows > 2 and len(table.columns) > 3 and second.is_indicator:
            return True
        starts_with_ids = ids.is_distinct or table.columns[0].is_distinct
        if table.rows < 2 or not starts_with_ids:
            return False
        titles = list(map(names.bare, self.titles))
        if titles and titles[0] in names.NODE and not set(titles).isdisjoint(names.OF_NODES):
            return True
        is_plain_list = (not titles or titles[-1].isdigit()) and ids.has_words == second.has_words
        has_few_classes = 1 < len(second.values) <= table.rows / 10
        is_wide = len(table.columns) > 4 and _overlap(ids, second) < _SHARED
        return has_few_classes or is_wide or not (is_plain_list or _overlap(ids, second))

    def describe(self, reading: Reading) -> str:
        if reading.layout == "nodes":
            return f"as a table of nodes ({_AS_NODES} {option('nodes_file', 'FILE')})"
        if reading.layout in MATRIX_LAYOUTS:
            return f"as {matrices.MEANINGS[reading.layout]} ({option('layout', reading.layout)})"
        source, target = (_title(self.table, column) for column in reading.keys)
        flags = f"{option('source_column', source)} {option('target_column', target)}"
        return f"as {reading.layout} from {reading.keys[0].name!r} to {reading.keys[1].name!r} ({flags})"

    def refusal(self) -> InputError:
        layouts = ["nodes", "matrix"] if len(self.table.columns) - self.table.rows in (0, 1) else ["nodes"]
        ways = "; or ".join(map(self.describe, [*map(Reading, layouts), self._reading(self.first)]))
        return InputError(
            f"{self.table.source.name} seems to lack a column for the source or the target: {self._flaw(self.first)}. "
            f"It can be read {ways}"
        )
