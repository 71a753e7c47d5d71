"""Ids are names. This finds the spellings of one id that must be merged, and those that deserve a warning."""

import re
from dataclasses import replace
from decimal import Decimal

import numpy as np

from gnn_numba.data.codes import TEXT, factorize
from gnn_numba.data.columns import Column, Notes, lookalikes

_AS_FLOAT = re.compile(r"-?(0|[1-9]\d{0,30})(\.0+|(\.\d{1,30})?[eE][+-]\d\d)")
_COMPARED = 100_000  # ids that are searched for other spellings


def _as_whole(text: str) -> str | None:
    return str(int(number)) if _AS_FLOAT.fullmatch(text) and (number := Decimal(text)) == int(number) else None


def _is_whole(texts: np.ndarray) -> np.ndarray:
    whole = np.strings.isdigit(texts) & (texts < ":")  # and not in another script's digits
    unsigned = np.strings.lstrip(texts[~whole], "+-")
    whole[~whole] = np.strings.isdigit(unsigned) & (unsigned < ":")
    return whole


def unified(columns: list[Column], notes: Notes) -> list[Column]:
    """Where some whole numbers went through floats (11.0, 1e+05) and others did not, spell them all as whole."""
    if not any(column.is_text for column in columns):
        return columns
    odd = [np.flatnonzero(~_is_whole(column.texts)) for column in columns]
    if not 0 < sum(map(len, odd)) < sum(len(column.values) for column in columns):
        return columns
    spelt: list[list[str]] = []
    for column, places in zip(columns, odd, strict=True):
        spelt.append([])
        for text in column.texts[places].tolist():
            if (whole := _as_whole(text)) is None and text not in ("NA", ""):
                return columns
            spelt[-1].append(whole or text)
    result = []
    for column, places, texts in zip(columns, odd, spelt, strict=True):
        values = column.texts.copy()
        values[places] = np.array(texts, TEXT)
        if (changed := values != column.texts).any():
            row = column.first_row(changed)
            notes.append(f"{column.source.where(row)}: ids such as {column.text(row)} are read as whole numbers")
        codes, values = factorize(values)
        result.append(replace(column, codes=codes[column.codes], values=values))
    return result


def check_spellings(ids: np.ndarray, edge_index: np.ndarray, where: Column, notes: Notes) -> None:
    """Warn about stray words among numbers, and one id that may be spelt twice."""
    digits = _is_whole(ids)
    odd = np.flatnonzero(~digits)
    if 0 < len(odd) <= len(ids) // 3 and (rows := (edge_index == odd[0]).any(0)).any():
        notes.warn(
            f"{where.source.where(int(rows.argmax()))}: the id {str(ids[odd[0]])[:60]!r} is not a whole number as most "
            "are; it is a node of its own"
        )
    unusual = ids[~digits | (np.strings.startswith(ids, "0") & (ids != "0"))][:_COMPARED]
    if len(unusual) and (twins := lookalikes([*unusual.tolist(), *ids[:_COMPARED].tolist()])):
        notes.warn(f"{where.source.name}: the ids {twins[0]!r} and {twins[1]!r} look alike, but are different nodes")
