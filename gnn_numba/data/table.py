"""A table of columns of one length."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gnn_numba import migrations
from gnn_numba._arrays import Matrix, dense, finite
from gnn_numba.data import names
from gnn_numba.data.columns import Column, Notes, Source, key
from gnn_numba.errors import InputError, option


def _place_among(place: Callable[[int], str], rows: np.ndarray, row: int) -> str:
    """The place of a row of some `rows` of a table. Pickles refer to this function by its name."""
    return place(int(rows[row]))


class Table:
    """Columns of one length, found by name whatever its case.

    A sparse matrix x in `matrices` stands for columns x_0, x_1, ... `headed` says whether the names came with the data.
    """

    def __init__(self, source: Source, rows: int, columns: list[Column]) -> None:
        self.source = source
        self.rows = rows
        self.columns = columns
        self.matrices: dict[str, Matrix] = {}
        self.aside: list[Column] = []
        """Columns that are not labels, unless the user or a saved encoding asks for them."""
        self.headed = True
        seen: dict[str, Column] = {}
        for column in columns:
            if seen.setdefault(column.name.casefold(), column) is not column:
                raise InputError(f"{source.name} has two columns named {column.name!r}")

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(migrations.restored(state, "Table"))

    def _in_matrix(self, name: str) -> tuple[str, int] | None:
        """The sparse matrix and the index of its column that a name such as x_3 means, if any."""
        title, _, number = name.rpartition("_")
        found = title in self.matrices and number.isdecimal() and int(number) < self.matrices[title].shape[1]
        return (title, int(number)) if found else None

    def find(self, *titles: str) -> Column | None:
        """The column with the first of these names that occurs. Case never matters; punctuation only breaks ties."""
        if place := self._in_matrix(titles[0]):
            title, number = place
            cells = self.matrices[title][:, [number]].toarray()[:, 0]
            return Column.of_values(titles[0], cells, self.source)
        for simplify in (str.casefold, key):
            for name in map(simplify, titles):
                for column in self.columns:
                    if simplify(column.name) == name:
                        return column
        return None

    def by_number(self, name: str) -> Column | None:
        """The column that "3", "-1" or "last" means, counted from 1 in the file."""
        columns = self.source.order or [each for each in self.columns if each.name != names.FRAME_INDEX]
        digits = "-1" if name == "last" else name.removeprefix("column_")
        if not re.fullmatch(r"-?[1-9][0-9]{0,8}", digits):
            return None
        number = int(digits)
        if abs(number) > len(columns):
            return None
        column = columns[number - 1] if number > 0 else columns[number]
        return column if column in self.columns else None

    def column_for(self, name: str, argument: str) -> Column:
        """The column that an argument of `read` names."""
        column = self.find(name)
        column = self.by_number(name) if column is None else column
        if column is None:
            titles = ", ".join(repr(each.name) for each in self.columns[:20])
            raise InputError(
                f"{option(argument)}: {self.source.name} has no column {name!r}; it has {titles}, or their numbers "
                "from 1"
            )
        return column

    def numbers_rows(self, column: Column) -> bool:
        """Whether a column holds the row numbers, by its name or its lack of one."""
        name = names.bare(column.name)
        is_index = name == "column1" or (name in names.INDEX and not column.fractions)
        return self.headed and (is_index or (name in names.ROW and column.is_distinct and self.rows > 1))

    def take(self, rows: np.ndarray) -> "Table":
        """A table of these rows only."""
        old = self.source
        source = replace(old, place=partial(_place_among, old.place, rows))
        taken = {column: replace(column.take(rows), source=source) for column in (*old.order, *self.columns)}
        source.columns, source.order = ([taken[column] for column in each] for each in (old.columns, old.order))
        table = Table(source, len(rows), [taken[column] for column in self.columns])
        table.headed = self.headed
        return table

    def remove(self, column: Column) -> None:
        """Take out a column of ids, which also has no say in the table's decimal mark."""
        self.columns = [other for other in self.columns if other is not column]
        self.source.columns = [other for other in self.source.columns if other is not column]

    def set_aside(self, column: Column, why: str | None = None, notes: Notes | None = None) -> None:
        """Keep a column from becoming a label. Given `notes`, tell the user why."""
        self.columns.remove(column)
        self.aside.append(column)
        if notes is not None:
            notes.append(
                f"{self.source.name}: column {column.name!r} is left out, as {why} "
                f"({option('keep', column.name)} uses it)"
            )

    def bring_back(self, name: str) -> None:
        """Undo `set_aside` for the columns of this name."""
        wanted = [column for column in self.aside if key(column.name) == key(name)]
        self.columns = self.columns + wanted
        self.aside = [column for column in self.aside if column not in wanted]

    def pop(self, *titles: str) -> Column | None:
        """Find a column as `find` does, and take it out of the table."""
        column = self.find(*titles)
        self.columns = [other for other in self.columns if other is not column]
        return column

    def add_matrix(self, name: str, matrix: Matrix) -> None:
        """Add a checked copy of a sparse matrix that has a row for each of the table's."""
        matrix = matrix.tocsr(copy=True)
        matrix.sum_duplicates()
        self.matrices[name] = finite(name, matrix, np.result_type(matrix.dtype, np.float32))

    def expand(self, name: str) -> None:
        """Make columns of the matrix that has this name, or that holds the column of this name."""
        place = self._in_matrix(name)
        title = place[0] if place else name
        if title in self.matrices:
            cells = dense(title, self.matrices.pop(title)).T
            self.columns[:0] = [Column.of_values(f"{title}_{k}", each, self.source) for k, each in enumerate(cells)]

    def matrix(self, name: str, width: int) -> Matrix:
        """A matrix that a model was trained on, also where this table has it as columns."""
        from scipy.sparse import csr_array

        named = {column.name: column for column in self.columns}
        if name in self.matrices:
            found = self.matrices[name].shape[1]
        else:
            found = 0
            while f"{name}_{found}" in named:
                found += 1
        if found != width:
            raise InputError(
                f"{self.source.name}: {name} has {found:,} columns, but the model was trained on {width:,}"
            )
        if name in self.matrices:
            return self.matrices[name]
        columns = (named[f"{name}_{k}"] for k in range(width))
        return csr_array(finite(name, np.stack([each.numbers[each.codes] for each in columns], 1), float))
