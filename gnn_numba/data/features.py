"""How one column becomes labels: numbers are standardised, text is one-hot, and indicators can stay as they are."""

import re
from dataclasses import dataclass, field

import numpy as np

from gnn_numba._arrays import Matrix, is_sparse
from gnn_numba.data.columns import Column, Notes
from gnn_numba.errors import option

MAX_CATEGORIES = 256
_DECADES = 5  # from which a skewed column is better learned as its logarithm
_FAR = 10  # widths of the training range, beyond which a single cell gets a warning


@dataclass(frozen=True)
class Feature:
    """One column's encoding, or that of a sparse matrix."""

    table: str  # nodes, graphs or arcs
    name: str
    categories: list[str] | None = None
    mean: float = 0.0
    scale: float = 1.0
    empty: float = 0.0  # the label of an empty cell
    log_shift: float | None = None  # if set, the number is log10(cell + log_shift)
    columns: int = 0  # of a sparse matrix, whose entries are only divided by `scale`
    low: float | None = field(default=None, compare=False)  # the range of the numbers in training, if it is known
    high: float | None = field(default=None, compare=False)
    coverage: float = field(default=1.0, compare=False)  # the share of the training data's cells that have a category

    @property
    def width(self) -> int:
        """The number of labels that the feature makes."""
        return max(1, self.columns) if self.categories is None else len(self.categories)

    def __str__(self) -> str:
        if self.categories is not None:
            shown = [name[:40] for name in self.categories[:6]]
            if self.width > 6:
                shown.append("...")
            how = f"one-hot over {self.width} ({', '.join(shown)})"
        elif self.columns:
            how = f"{self.columns:,} sparse columns, " + ("as given" if self.scale == 1 else f"÷ {self.scale:.4g}")
        elif self.is_indicator:
            how = "an indicator, as given"
        else:
            how = "numeric" if self.log_shift is None else "logarithm"
            how += f", standardised (mean {self.mean:.4g}, deviation {self.scale:.4g})"
        return f"{self.name!r} of the {self.table}: {how}"

    @property
    def is_indicator(self) -> bool:
        """Whether this is a column of zeros and ones that is passed on unchanged."""
        unchanged = self.mean == 0 and self.scale == 1 and self.log_shift is None
        return unchanged and self.low == 0 and self.high == 1

    @classmethod
    def fit(cls, table: str, column: Column, rows: np.ndarray, notes: Notes, indicators: bool) -> "Feature | None":
        """Fit a column's encoding on a mask of its rows. Returns None, with a warning, if the column is of no use.

        With `indicators`, a column of zeros and ones is not standardised.
        """
        where = f"{column.source.name}, column {column.name!r}"
        counts = np.bincount(column.codes[rows], minlength=len(column.values))
        if column.is_numeric or column.logarithmic:
            known = ~np.isnan(column.numbers) & (counts > 0)
            if known.any():
                return cls._of_numbers(table, column, known, counts[known], notes, indicators)
        else:
            filled = column.texts != ""
            filled_rows = column.count_rows(filled)
            if not column.categorical and filled.sum() == filled_rows and filled_rows > max(1, len(column) / 2):
                notes.warn(f"{where} has a different text in every row, and is left out")
                return None
            seen = np.flatnonzero(filled & (counts > 0))
            if len(seen) > MAX_CATEGORIES:
                notes.warn(f"{where} has {filled.sum():,} categories; the {MAX_CATEGORIES} commonest are encoded")
                seen = seen[np.argsort(-counts[seen], kind="stable")[:MAX_CATEGORIES]]
            if len(seen):
                column.check_spelling(notes)
                coverage = float(np.bincount(column.codes)[seen].sum() / filled_rows)
                return cls(table, column.name, sorted(column.texts[seen].tolist()), coverage=coverage)
        part = "" if rows.all() else " in the training part"
        notes.warn(f"{where} has no values{part}, and is left out")
        return None

    @classmethod
    def fit_matrix(cls, table: str, name: str, matrix: Matrix) -> "Feature":
        """Fit the encoding of a sparse matrix, which divides it by the mean size of its stored entries."""
        entries = np.abs(matrix.data)
        scale = float(entries.mean(dtype=float)) if entries.any() else 1.0
        return cls(table, name, scale=scale, columns=matrix.shape[1])

    @classmethod
    def _of_numbers(
        cls, table: str, column: Column, known: np.ndarray, counts: np.ndarray, notes: Notes, indicators: bool
    ) -> "Feature":
        """Fit on the values that the mask `known` selects, which occur `counts` times."""
        numbers = column.numbers[known]
        shift = None
        if column.logarithmic:
            shift = 0.0
            if (column.numbers == 0).any():  # zeros take the place just below the smallest other value
                positive = numbers[numbers > 0]
                shift = float(positive.min()) if len(positive) else 1.0
            numbers = _logarithms(column, shift)[known]
        elif indicators and ((numbers == 0) | (numbers == 1)).all():
            return cls(table, column.name, empty=float(numbers @ counts / counts.sum()), low=0.0, high=1.0)
        else:
            note_decades(column, numbers, counts, notes)
        mean, deviation = _moments(numbers, counts)
        low, high = float(numbers.min()), float(numbers.max())
        return cls(table, column.name, mean=mean, scale=deviation or 1.0, log_shift=shift, low=low, high=high)

    def translate(self, column: Column, notes: Notes) -> np.ndarray:
        """For each distinct value of the column, its label, or the number of its category (-1 for none)."""
        if self.categories is None:
            return self._standardised(column, notes)
        categories = places_among(self.categories, column.texts.tolist())
        empty = column.texts == ""
        unseen = (categories < 0) & ~empty
        was_covered = self.coverage > 0.75 and self.width < MAX_CATEGORIES
        if was_covered and column.count_rows(unseen) > column.count_rows(categories >= 0):
            remedy = f"Spell them as they were, or train with {option('ignore', self.name)}"
            column.refuse(unseen, f"and most other cells are categories unseen in training, which had {self}. {remedy}")
        _warn_of_cells(column, empty, "empty cell(s) get no category", notes)
        _warn_of_cells(column, unseen, "cell(s) of a category unseen in training get no category", notes)
        return categories

    def _standardised(self, column: Column, notes: Notes) -> np.ndarray:
        numbers = column.numbers if self.log_shift is None else _logarithms(column, self.log_shift)
        empty = np.isnan(numbers)
        _warn_of_cells(column, empty, "empty cell(s) get the training mean", notes)
        with np.errstate(over="ignore"):
            scaled = np.where(empty, self.empty, (numbers - self.mean) / self.scale)
        column.refuse(np.abs(scaled) > 1e30, "is far outside the range that the model was trained on")
        self._check_range(column, numbers, notes)
        return scaled

    def _check_range(self, column: Column, numbers: np.ndarray, notes: Notes) -> None:
        """Warn if most cells lie outside the training range, if one lies far outside, or if all fall on one spot."""
        low = self.mean - 4 * self.scale if self.low is None else self.low
        high = self.mean + 4 * self.scale if self.high is None else self.high
        span = (high - low) or abs(high) or 1.0
        known = ~np.isnan(numbers)
        if not known.any():
            return
        numbers = numbers[known]
        least, most = float(numbers.min()), float(numbers.max())
        collapsed = len(numbers) >= 8 and most - least < 1e-4 * min(span, self.scale) and high > low
        if low <= least and most <= high and not collapsed:
            return
        counts = np.bincount(column.codes, minlength=len(known))[known]
        beyond = np.maximum(low - numbers, numbers - high) / span
        outside = int(counts[beyond > 0.05].sum())
        if collapsed or 2 * outside > counts.sum() or beyond.max() > _FAR:
            how = f"{outside:,} cell(s) lie outside" if outside else "the cells all lie on one spot of"
            notes.warn(
                f"{column.source.name}, column {column.name!r}: {how} the training range. "
                f"{'The values' if self.log_shift is None else 'Their logarithms'} run from {least:.4g} to {most:.4g}, "
                f"and in training from {low:.4g} to {high:.4g}. Check the unit"
            )


@dataclass(frozen=True)
class GraphSize:
    """A last label for every node: the logarithm of its graph's nodes, standardised. Other sizes are held in range."""

    mean: float
    scale: float
    fewest: int
    most: int

    @classmethod
    def fit(cls, graph_index: np.ndarray) -> "GraphSize | None":
        """Fit on the graphs of some nodes. Returns None if all have one size."""
        _, sizes = np.unique(graph_index, return_counts=True)
        if not len(sizes) or sizes.min() == sizes.max():
            return None
        return cls(float(np.log(sizes).mean()), float(np.log(sizes).std()), int(sizes.min()), int(sizes.max()))

    def added_to(self, labels: Matrix, graph_index: np.ndarray) -> Matrix:
        """The nodes' labels with this one after them."""
        sizes = np.bincount(graph_index).clip(self.fewest, self.most)
        column = ((np.log(sizes) - self.mean) / self.scale)[graph_index, None].astype(labels.dtype)
        if not is_sparse(labels):
            return np.hstack([labels, column])
        from scipy import sparse

        return sparse.csr_array(sparse.hstack([labels, sparse.csr_array(column)]))


def places_among(categories: list[str], texts: list[str]) -> np.ndarray:
    """The place of each text's category, or -1. Failing an exact match, "Red" is "red" and "3.0" is "3"."""
    exact = {name: k for k, name in enumerate(categories)}
    alike = {_plain(name): k for name, k in exact.items()}
    return np.array([exact[text] if text in exact else alike.get(_plain(text), -1) for text in texts], np.int32)


def _plain(category: str) -> str:
    """A category without its case, and without the zeros that a whole number gains as a float."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", category).casefold()


def _warn_of_cells(column: Column, mask: np.ndarray, what: str, notes: Notes) -> None:
    """If the mask selects any values, say how many cells hold them and where the first is."""
    if not mask.any():
        return
    row = column.first_row(mask)
    first = column.source.place(row)
    if column.text(row):
        first += f", {column.text(row)[:60]!r}"
    notes.warn(f"{column.source.name}, column {column.name!r}: {column.count_rows(mask):,} {what} (first at {first})")


def _moments(numbers: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The mean and standard deviation of numbers that occur `counts` times, scaled on the way against overflow."""
    peak = max(np.abs(numbers).max(), 1e-300)
    mean = np.multiply(numbers / peak, counts).sum() / counts.sum()
    deviation = np.sqrt(np.multiply((numbers / peak - mean) ** 2, counts).sum() / counts.sum())
    if deviation <= 1e-14:  # the rounding error of a constant column
        deviation = 0.0
    return float(mean * peak), float(deviation * peak)


def _logarithms(column: Column, shift: float) -> np.ndarray:
    """log10(value + shift) for each of the column's values."""
    bad = (column.numbers < 0) | (column.numbers + shift == 0)
    if bad.any():
        row = column.first_row(bad)
        raise column.error(
            row, f"{column.text(row)} has no logarithm, which {option('log', column.name)} asked for when training"
        )
    return np.log10(column.numbers + shift)


def note_decades(column: Column, numbers: np.ndarray, counts: np.ndarray, notes: Notes) -> None:
    """Suggest the logarithm where standardising would leave most cells looking alike."""
    if len(numbers) < 8 or numbers.min() < 0:
        return
    positive = numbers > 0
    decades = np.log10(numbers.max()) - np.log10(numbers[positive].min(initial=np.inf))
    if decades < _DECADES:
        return
    numbers, counts = numbers[positive], counts[positive]
    _, deviation = _moments(numbers, counts)
    near_zero = counts[numbers < deviation / 10].sum()
    if 2 * near_zero >= counts.sum():
        notes.warn(
            f"{column.source.name}, column {column.name!r} spans {decades:.0f} decades, so most of its values look "
            f"alike to the model: try {option('log', column.name)}"
        )
