"""Number the distinct cells of an array, without making Python objects of them."""

import numpy as np
import pandas as pd

TEXT = np.dtypes.StringDType()


def first_rows(codes: np.ndarray, count: int) -> np.ndarray:
    """Where each of `count` codes first occurs, or len(codes) if it does not."""
    rows = np.full(count, len(codes), np.int32)
    np.minimum.at(rows, codes, np.arange(len(codes), dtype=np.int32))
    return rows


def factorize(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Codes, and the distinct cells in order of appearance. Bytes are hashed as words, without Python objects."""
    if cells.dtype.kind == "T" and len(cells) and (width := int(np.strings.str_len(cells).max())) <= 32:
        try:
            codes, values = factorize(cells.astype(f"S{width // 8 * 8 + 8}"))
            return codes, values.astype(TEXT)
        except UnicodeError:
            pass
    if cells.dtype.kind == "i" and len(cells) and cells.min() >= 0 and (span := int(cells.max()) + 1) <= 4 * len(cells):
        rows, numbers = first_rows(cells, span), np.empty(span, np.int32)  # a table is faster than a hash
        values = np.argsort(rows)[: np.count_nonzero(rows < len(cells))]
        numbers[values] = np.arange(len(values))
        return numbers[cells], values.astype(cells.dtype)
    if cells.dtype.kind != "S":
        codes, values = pd.factorize(cells.astype(object) if cells.dtype.kind == "T" else cells)
        return codes.astype(np.int32), values.astype(cells.dtype)
    words = cells.view(np.uint64).reshape(len(cells), cells.itemsize // 8).T
    codes = pd.factorize(words[0])[0]
    for word in filter(np.any, words[1:]):
        more, distinct = pd.factorize(word)
        codes *= len(distinct)
        codes += more
        codes = pd.factorize(codes)[0]
    first = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    return codes.astype(np.int32), cells[first]
