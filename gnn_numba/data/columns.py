"""A column of a user's table, which knows where each of its cells came from."""

import contextlib
import math
import re
import reprlib
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from gnn_numba import migrations
from gnn_numba.data.codes import TEXT, factorize
from gnn_numba.errors import DataWarning, InputError, option, warn

MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "null", "NULL", "#N/A", "\\N", "?", "<NA>")
"""What stands for an empty cell among numbers, and in a target."""
_MISSING_NUMBER = (*MISSING, "None", "na", "-", "–", "—", ".")
_SAMPLED = 200_000  # values
_TRUE = ("True", "true", "TRUE")
_FALSE = ("False", "false", "FALSE")
_QUOTING = reprlib.Repr()
_QUOTING.maxstring = 200  # a longer cell loses its middle in a message

# A currency or percent sign, or a space or an apostrophe between groups of digits.
_DECORATION = re.compile(r"^[$€£]|[$€£%]$|(?<=\d)[ '’\u00a0\u202f\u2009](?=\d{3}(?!\d))|\s+(?=[$€£%]$)")
_WHOLE = re.compile(r"0*(\d+)(\.0+)?")
# For each decimal mark, a number that is written plainly, or with the other mark between its thousands.
_NUMBER_WITH_MARK = {
    ".": re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?|[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?(\d+(,\d*)?|,\d+)([eE][+-]?\d+)?|[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}


class Notes(list[str]):
    """The decisions that were taken while reading, as sentences for the user."""

    def __init__(self) -> None:
        super().__init__()
        self.repairs: set[str] = set()

    def warn(self, message: str, category: type[DataWarning] = DataWarning) -> None:
        """Record a repair or a doubtful guess, and issue a `DataWarning`. A repeated message is ignored."""
        if message not in self.repairs:
            self.append(message)
            self.repairs.add(message)
            warn(message, category)


def key(name: str) -> str:
    """A column's name as it is matched: without case, spaces or punctuation between words."""
    return re.sub(r"[\s_-]+", "", name).casefold()


@dataclass(frozen=True, eq=False)
class Places:
    """A function from a row's number to its place in words, such as "entry (3, 7)".

    It fills the template with the row's entry in each sequence. Unlike a lambda, it can be pickled.
    """

    template: str
    sequences: tuple[Sequence[object] | np.ndarray, ...]

    def __call__(self, row: int) -> str:
        return self.template.format(*(sequence[row] for sequence in self.sequences))


@dataclass
class Source:
    """Where a table came from, and how it writes numbers."""

    name: str
    place: Callable[[int], str] = "row {}".format  # a row's place in words, such as "line 7"
    decimal: str | None = None  # the decimal mark that the user gave
    likely_decimal: str | None = None  # the decimal mark that the separator suggests
    columns: list["Column"] = field(default_factory=list, repr=False)  # those that may show the decimal mark
    order: list["Column"] = field(default_factory=list, repr=False)  # all the columns, as a file has them

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(migrations.restored(state, "Source"))

    def where(self, row: int) -> str:
        """The table's name and a row's place in it, for a message."""
        return f"{self.name}, {self.place(row)}"

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks that the table's first cells show beyond doubt."""
        return {mark for mark in ".," if self._shows(mark)}

    def _shows(self, mark: str) -> bool:
        """Whether one of the first cells is a number with this decimal mark, and none with the other."""
        fewest_points = 1 if mark == "." else 2  # without a comma, only the likes of 1.234.567 imply a decimal comma
        for column in self.columns:
            if not column.is_text:
                continue
            for text in column.values[:200].tolist():
                if ("," in text or text.count(".") >= fewest_points) and _marks(text) == [mark]:
                    return True
        return False


def _undecorated(text: str) -> str:
    """The text without currency signs, percent signs and spaces between digits, and with an ASCII minus."""
    return _DECORATION.sub("", text.replace("−", "-"))


def _marks(text: str) -> list[str]:
    """The decimal marks under which the text is a number."""
    return [mark for mark, pattern in _NUMBER_WITH_MARK.items() if pattern.fullmatch(_undecorated(text))]


def _is_fraction(text: str) -> bool:
    """Whether a text is a number that is not whole, with either decimal mark."""
    try:
        return not float(text.replace(",", ".")).is_integer()
    except ValueError:
        return False


def _float_as_text(number: float) -> str:
    if math.isnan(number):
        return ""
    return str(int(number)) if number.is_integer() else repr(number)


@dataclass(eq=False)
class Column:
    """A column that stores each distinct value once: row r holds `values[codes[r]]`.

    The values are in order of appearance. They are either text without surrounding space ("" if empty) or numbers (NaN
    if empty). `texts`, `numbers` and the masks that the methods take have an entry for each value, not for each row.
    """

    name: str
    codes: np.ndarray
    values: np.ndarray
    source: Source
    categorical: bool = False  # numbers in it are names
    logarithmic: bool = False  # the model is to see their logarithms
    typed: bool = False  # its text was declared as text, so words among numbers are no mistake
    part_of: str = ""  # the vector of which it holds one entry

    @classmethod
    def of_text(cls, name: str, cells: np.ndarray, source: Source) -> "Column":
        """Make a column from an array of UTF-8 bytes or of strings."""
        codes, raw = factorize(cells)
        is_ascii = raw.dtype.kind == "S" and raw.view(np.uint8).max(initial=0) < 128
        if is_ascii:
            raw = raw.astype(TEXT)
            values = np.strings.strip(raw)
        else:
            texts = [text.decode() if isinstance(text, bytes) else text for text in raw.tolist()]
            raw = np.array(texts, TEXT)
            cleaned = [unicodedata.normalize("NFC", text).strip().strip("\u200b\ufeff") for text in texts]
            values = np.array(cleaned, TEXT)
        if (values != raw).any():  # cleaning may have made two values equal
            merged, values = factorize(values)
            codes = merged[codes]
        return cls(name, codes, values, source)

    @classmethod
    def of_values(cls, name: object, values: object, source: Source) -> "Column":
        """Make a column from anything that makes a pandas Series."""
        series = pd.Series(values)
        categorical = isinstance(series.dtype, pd.CategoricalDtype)
        series = series.astype(object) if categorical else series.infer_objects()
        if pd.api.types.is_numeric_dtype(series) and not pd.api.types.is_complex_dtype(series):
            numbers = series.to_numpy(float, na_value=np.nan) if series.hasnans else series.to_numpy()
            codes, distinct = pd.factorize(numbers, use_na_sentinel=False)
            return cls(str(name), codes.astype(np.int32), distinct, source)
        cells = np.array(list(map(str, series.to_numpy(object, na_value=""))), TEXT)
        return replace(cls.of_text(str(name), cells, source), categorical=categorical)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def is_text(self) -> bool:
        """Whether the values are stored as text, which may still spell numbers."""
        return self.values.dtype.kind == "T"

    @cached_property
    def texts(self) -> np.ndarray:
        """The values as text. A whole number has no decimal point."""
        if self.is_text:
            return self.values
        if self.values.dtype.kind != "f":
            return self.values.astype(TEXT)
        return np.array(list(map(_float_as_text, self.values.tolist())), TEXT)

    @property
    def is_distinct(self) -> bool:
        """Whether every row has a different value."""
        return len(self.values) == len(self.codes)

    def head(self, count: int) -> list[str]:
        """The first values as text."""
        return replace(self, values=self.values[:count]).texts.tolist()

    @cached_property
    def sample(self) -> frozenset[str]:
        """The first values as ids, to compare columns by. An empty cell is none."""
        return frozenset(text.removesuffix(".0") for text in self.head(_SAMPLED)) - {""}

    @cached_property
    def fractions(self) -> frozenset[str]:
        """Those of the `sample` that are numbers with a fraction, if half of the first values are."""
        first = [] if self.values.dtype.kind in "iub" else list(filter(None, self.head(200)))
        is_of_amounts = bool(first) and 2 * sum(map(_is_fraction, first)) >= len(first)
        return frozenset(filter(_is_fraction, self.sample) if is_of_amounts else ())

    @property
    def has_words(self) -> bool:
        """Whether any of the first values does not start like a number."""
        return self.is_text and not all(text.lstrip("+-.")[:1].isdigit() for text in self.head(200) if text)

    @property
    def is_indicator(self) -> bool:
        """Whether the column holds nothing but 0, 1, −1 and empty cells."""
        return len(self.values) <= 7 and self.sample <= {"0", "1", "-1"}

    @property
    def is_counter(self) -> bool:
        """Whether the rows hold 0, 1, 2, ... or 1, 2, 3, ..."""
        first = self.head(1000) if self.is_distinct and len(self) > 1 and self.head(1)[0] in ("0", "1") else []
        return bool(first) and first == [str(int(first[0]) + k) for k in range(len(first))]

    def renames(self, other: "Column") -> bool:
        """Whether each value goes with one of another column's, and the reverse. Codes count in order of appearance."""
        return np.array_equal(self.codes, other.codes)

    def check_distinct(self) -> None:
        """Raise `InputError` at the first row that repeats a value."""
        if not self.is_distinct:
            row = int((self.codes != np.arange(len(self))).argmax())
            raise self.error(row, f"{self.text(row)!r} is repeated from {self.source.place(int(self.codes[row]))}")

    def replaced(self, mask: np.ndarray, text: str) -> "Column":
        """A copy with this text in place of the values that the mask selects."""
        codes, values = factorize(np.where(mask, text, self.texts).astype(TEXT))
        return replace(self, codes=codes[self.codes], values=values)

    def text(self, row: int) -> str:
        """One row's cell as text."""
        return str(replace(self, values=self.values[[self.codes[row]]]).texts[0])

    def first_row(self, mask: np.ndarray) -> int:
        """The first row that holds one of the values that the mask selects."""
        return int(mask[self.codes].argmax())

    def count_rows(self, mask: np.ndarray) -> int:
        """How many rows hold one of the values that the mask selects."""
        return int(mask[self.codes].sum())

    def error(self, row: int, problem: str) -> InputError:
        """An error that names the file, the place and the column of a cell."""
        return InputError(f"{self.source.where(row)}, column {self.name!r}: {problem}")

    def refuse(self, mask: np.ndarray, problem: str) -> None:
        """If the mask marks any of the distinct values, raise `InputError` with its first cell and the `problem`."""
        if mask.any():
            row = self.first_row(mask)
            raise self.error(row, f"{_QUOTING.repr(self.text(row))} {problem}")

    def take(self, rows: np.ndarray) -> "Column":
        """A column of these rows only."""
        codes, used = pd.factorize(self.codes[rows])
        return replace(self, codes=codes.astype(np.int32), values=self.values[used])

    @cached_property
    def _empty_number(self) -> np.ndarray:
        """A mask of the values that stand for a missing number."""
        return among(self.values, _MISSING_NUMBER)

    @cached_property
    def _plain_numbers(self) -> np.ndarray | None:
        """The values as floats, if they are all booleans or all numbers as Python writes them, or missing."""
        if not self.is_text:
            return self.values.astype(float)
        if (np.strings.find(self.values, "_") >= 0).any():  # Python reads "1_2" as 12
            return None
        with contextlib.suppress(ValueError):
            return self.values.astype(float)
        true = among(self.values, _TRUE)
        false = among(self.values, _FALSE)
        if (true | false | self._empty_number).all():
            return np.select([true, false], [1.0, 0.0], np.nan)
        numbers = np.full(len(self.values), np.nan)
        try:
            numbers[~self._empty_number] = self.values[~self._empty_number].astype(float)
        except ValueError:
            return None
        return numbers

    @cached_property
    def _styles(self) -> np.ndarray:
        """Shape (values, 2): whether each value is a number with a decimal point, and with a decimal comma."""
        styles = [("." in marks, "," in marks) for marks in map(_marks, self.values.tolist())]
        return np.array(styles).reshape(-1, 2)

    @property
    def is_numeric(self) -> bool:
        """Whether at least half of the filled cells are numbers. The rest are then mistakes."""
        if self.categorical:
            return False
        if self._plain_numbers is not None:
            return True
        if self.typed:
            return bool((self._styles.any(1) | self._empty_number).all())
        counts = np.bincount(self.codes, minlength=len(self.values))
        return 2 * counts[self._styles.any(1)].sum() >= counts[~self._empty_number].sum()

    def _decimal_mark(self) -> str:
        """The decimal mark that the user gave, or that this column or its table shows. Doubt is an error."""
        source = self.source
        if source.decimal:
            return source.decimal
        fits_point, fits_comma = self._styles.T
        only_point = self.count_rows(fits_point & ~fits_comma)
        only_comma = self.count_rows(fits_comma & ~fits_point)
        if only_point or only_comma:
            return "." if only_point >= only_comma else ","
        # What is left fits both, such as 1,234: its mark may be a decimal mark or a thousands separator.
        with_comma = fits_point & (np.strings.find(self.values, ",") >= 0)
        with_point = fits_point & (np.strings.find(self.values, ".") >= 0)
        if not with_comma.any() and ("," not in source.marks or not with_point.any()):
            return "."
        comma_is_likely = source.marks == {","} if source.marks else source.likely_decimal == ","
        if not with_point.any() and comma_is_likely:
            return ","
        row = self.first_row(with_comma | with_point)
        raise self.error(
            row,
            f"{self.text(row)!r} may have a decimal mark or a thousands separator: say which with "
            f"{option('decimal', '.')} or {option('decimal', ',')}",
        )

    def _formatted_numbers(self) -> np.ndarray:
        """Parse values that may have decimal commas, thousands separators, or currency and percent signs."""
        mark = self._decimal_mark()
        fits_point, fits_comma = self._styles.T
        valid = fits_point if mark == "." else fits_comma
        stray = ~valid & ~self._empty_number
        if stray.any():
            if not self.is_numeric:
                self.refuse(stray, "is not a number, but numbers are needed here")
            style = f" with the decimal mark {mark!r}" if _marks(self.text(self.first_row(stray))) else ""
            remedy = f"Correct it, or use {option('ignore', self.name)} or {option('categorical', self.name)}"
            self.refuse(stray, f"is not a number{style}, though the column holds numbers. {remedy}")
        thousands = "," if mark == "." else "."
        to_plain = str.maketrans({mark: ".", thousands: None})
        numbers = np.full(len(valid), np.nan)
        numbers[valid] = [float(_undecorated(text).translate(to_plain)) for text in self.values[valid].tolist()]
        is_percent = np.strings.endswith(self.values, "%")
        if is_percent.any():
            example = self.text(self.first_row(is_percent))
            self.refuse(valid & ~is_percent & (numbers != 0), f"has no %, but {example!r} has: write all alike")
        return numbers

    @cached_property
    def numbers(self) -> np.ndarray:
        """The values as floats, NaN where empty. Anything else in the column is an error."""
        numbers = self._plain_numbers
        if numbers is None or (self.is_text and self._may_group_with_points()):
            numbers = self._formatted_numbers()
        self.refuse(np.isinf(numbers), "is not a finite number")
        return numbers

    def indices(self, first: int, last: int, what: str) -> np.ndarray:
        """Each row's number as an index from 0. The numbers must be whole, from `first` to `last`."""
        numbers = pd.to_numeric(self.values.astype(object), errors="coerce") if self.is_text else self.values
        valid = (numbers >= first) & (numbers <= last) & (numbers == np.floor(numbers))
        if not valid.all():
            row = self.first_row(~valid)
            raise InputError(
                f"{self.source.where(row)}: {self.text(row)[:40]!r} is not {what}, which run from {first} to {last}"
            )
        return (numbers - first).astype(np.int32)[self.codes]

    @property
    def has_fractions(self) -> bool:
        """Whether the column holds anything but plainly written whole numbers and empty cells."""
        numbers = self._plain_numbers
        return numbers is None or bool((numbers[np.isfinite(numbers)] % 1).any())

    def _may_group_with_points(self) -> bool:
        """Whether 1.234 may mean 1234, as the table's decimal mark is a comma."""
        if self.source.decimal is not None:
            return self.source.decimal == ","
        return self.source.marks == {","} and self in self.source.columns

    def check_filled(self, what: str) -> None:
        """Raise `InputError` at the first empty cell. `what` is what the cells are, such as "id"."""
        if self.values.dtype.kind == "i":
            return
        empty = self.texts == ""
        if empty.any():
            raise self.error(self.first_row(empty), f"the {what} is empty")

    def check_spelling(self, notes: Notes) -> None:
        """Warn about two names that are probably one."""
        if twins := lookalikes(self.texts.tolist()):
            where = self.source.where(self.first_row(self.texts == twins[1]))
            notes.warn(f"{where}, column {self.name!r}: {twins[1]!r} looks like {twins[0]!r}, but they are kept apart")


def lookalikes(texts: list[str]) -> tuple[str, str] | None:
    """Two texts that differ only in case, width, a final point, or the zeros around a whole number."""
    seen: dict[str, str] = {}
    for text in texts:
        plain = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
        if number := _WHOLE.fullmatch(plain):
            plain = number[1]
        if seen.setdefault(plain, text) != text:
            return seen[plain], text
    return None


def among(values: np.ndarray, texts: tuple[str, ...]) -> np.ndarray:
    """A mask of the values that equal one of a few short texts."""
    mask = np.zeros(len(values), bool)
    short = np.flatnonzero(np.strings.str_len(values) <= max(map(len, texts)))
    for text in texts:
        mask[short[values[short] == text]] = True
    return mask
