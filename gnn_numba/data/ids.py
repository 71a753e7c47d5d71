"""Ids are names. This finds the spellings of one id that must be merged, and those that deserve a warning."""

import re
from dataclasses import replace
from decimal import Decimal

import numpy as np

from gnn_numba.data.codes import TEXT, factorize
from gnn_numba.data.columns import Column, Notes, Source, lookalikes

_AS_FLOAT = re.compile(r"-?(0|[1-9]\d{0,30})(\.0+|(\.\d{1,30})?[eE][+-]\d\d)")
_COMPARED = 100_000  # ids that are searched for other spellings


def _as_whole(text: str) -> str | None:
    """The plain digits of a whole number that is written as a float, such as 1e+05. None for any other text."""
    if not _AS_FLOAT.fullmatch(text):
        return None
    number = Decimal(text)
    return str(int(number)) if number == int(number) else None


def _is_whole(texts: np.ndarray) -> np.ndarray:
    """A mask of the texts that are ASCII digits, with or without a sign."""
    whole = np.strings.isdigit(texts) & (texts < ":")  # and not in another script's digits
    unsigned = np.strings.lstrip(texts[~whole], "+-")
    whole[~whole] = np.strings.isdigit(unsigned) & (unsigned < ":")
    return whole


def _respelt(texts: list[str]) -> list[str] | None:
    """Whole numbers that are written as floats, in plain digits. None if any text is neither that nor missing."""
    result = []
    for text in texts:
        whole = text if text in ("NA", "") else _as_whole(text)
        if whole is None:
            return None
        result.append(whole)
    return result


def unified(columns: list[Column], notes: Notes) -> list[Column]:
    """Where some whole numbers went through floats (11.0, 1e+05) and others did not, spell them all as whole."""
    if not any(column.is_text for column in columns):
        return columns
    not_whole = [np.flatnonzero(~_is_whole(column.texts)) for column in columns]
    if not 0 < sum(map(len, not_whole)) < sum(len(column.values) for column in columns):
        return columns
    spellings = []
    for column, places in zip(columns, not_whole, strict=True):
        texts = _respelt(column.texts[places].tolist())
        if texts is None:
            return columns
        spellings.append(texts)
    result = []
    for column, places, texts in zip(columns, not_whole, spellings, strict=True):
        values = column.texts.copy()
        values[places] = np.array(texts, TEXT)
        changed = values != column.texts
        if changed.any():
            row = column.first_row(changed)
            notes.append(f"{column.source.where(row)}: ids such as {column.text(row)} are read as whole numbers")
        codes, values = factorize(values)
        result.append(replace(column, codes=codes[column.codes], values=values))
    return result


def check_spellings(ids: np.ndarray, edge_index: np.ndarray, source: Source, notes: Notes) -> None:
    """Warn about stray words among numbers, and one id that may be spelt twice."""
    whole = _is_whole(ids)
    words = np.flatnonzero(~whole)
    if 0 < len(words) <= len(ids) // 3:
        rows = (edge_index == words[0]).any(axis=0)
        if rows.any():
            notes.warn(
                f"{source.where(int(rows.argmax()))}: the id {str(ids[words[0]])[:60]!r} is not a whole number as most "
                "are; it is a node of its own"
            )
    leading_zero = np.strings.startswith(ids, "0") & (ids != "0")
    unusual = ids[~whole | leading_zero][:_COMPARED]
    if not len(unusual):
        return
    if twins := lookalikes([*unusual.tolist(), *ids[:_COMPARED].tolist()]):
        notes.warn(f"{source.name}: the ids {twins[0]!r} and {twins[1]!r} look alike, but are different nodes")
