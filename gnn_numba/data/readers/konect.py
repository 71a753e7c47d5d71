"""KONECT's edge lists, whose first line says what a row means: "% sym positive"."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gnn_numba.data import layouts
from gnn_numba.data.columns import Notes, Places
from gnn_numba.data.hints import Hints
from gnn_numba.data.raw import Ends
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError

_COUNTING = ("", "unweighted", "positive", "multi", "multiunweighted")
"""The kinds of weights under which the third cell counts the edges that a row stands for."""


class NetworkForm(NamedTuple):
    """What the first line says about the network."""

    directed: bool
    bipartite: bool
    weights: str  # KONECT's word for what the third cell means

    @property
    def repeats(self) -> bool:
        """Whether two rows may join the same nodes."""
        return self.weights in ("positive", "dynamic") or self.weights.startswith("multi")


def form_of(remarks: str) -> NetworkForm | None:
    """The form that a file's comments declare, or None if they are not KONECT's."""
    found = re.match(r"%\s*(sym|asym|bip)\b[ \t]*(\w*)", remarks.lower())
    if not found:
        return None
    return NetworkForm(directed=found[1] == "asym", bipartite=found[1] == "bip", weights=found[2])


def _final_state(ends: Ends, form: NetworkForm, notes: Notes) -> Ends:
    """The edges that stand at the end of a dynamic network. A row with −1 removes one; the fourth cell is the time."""
    table = ends.table
    change, *later = (column.numbers[column.codes] for column in table.columns)
    wrong = np.flatnonzero(np.abs(change) != 1)
    if len(wrong):
        raise InputError(f"{table.source.where(int(wrong[0]))}: in a dynamic network, the third cell is +1 or -1")
    sources = ends.source.texts[ends.source.codes]
    targets = ends.target.texts[ends.target.codes]
    pairs = list(zip(sources.tolist(), targets.tolist(), strict=True))
    by_time = np.argsort(later[0], kind="stable").tolist() if later else range(table.rows)
    last_row = {}  # of each edge
    for row in by_time:
        edge = pairs[row] if form.directed else tuple(sorted(pairs[row]))
        last_row[edge] = row
    rows = np.array(sorted(row for row in last_row.values() if change[row] > 0), int)
    notes.append(f"KONECT's 'dynamic': −1 removes an edge, and the {len(rows):,} edges that stand at the end are read")
    origin = replace(table.source, place=Places("edge {} {}", (sources[rows], targets[rows])))
    labels = [replace(column.take(rows), source=origin) for column in table.columns[1:]]
    nodes = np.array(list(dict.fromkeys(name for pair in pairs for name in pair)), sources.dtype)
    return Ends(ends.source.take(rows), ends.target.take(rows), Table(origin, len(rows), labels), nodes)


def _fill_multiplicities(labels: Table, notes: Notes) -> None:
    """Give the multiplicity 1 to the rows that have none."""
    column = labels.find("weight")
    if column is None or not column.is_text:
        return
    empty = column.values == ""
    if not empty.any():
        return
    notes.append(f"KONECT: {int(empty[column.codes].sum()):,} row(s) without a multiplicity have the multiplicity 1")
    labels.columns[labels.columns.index(column)] = column.replaced(empty, "1")


def ends_of(table: Table, form: NetworkForm, hints: Hints, notes: Notes) -> Ends:
    """The arcs of a table, with the meaning that its form gives them."""
    if form.bipartite and hints.bipartite is None:
        notes.append("KONECT's 'bip': the two columns number different nodes")
        hints = replace(hints, bipartite=True)
    ends = layouts.ends_of(table, replace(hints, layout=hints.layout or "arcs"), notes)
    if form.weights in _COUNTING:
        _fill_multiplicities(ends.table, notes)
    if form.weights == "dynamic" and table.columns:
        ends = _final_state(ends, form, notes)
    if form.directed:
        return ends
    if form.repeats:  # so "1 2" and "2 1" are two edges
        return ends._replace(both_ways=np.ones(ends.table.rows, bool))
    return ends._replace(symmetric=True)
