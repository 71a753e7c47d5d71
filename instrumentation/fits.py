"""Exponents of power laws, fitted to the rows of profiles."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

TAIL = 4
"""Exponents are fitted to this many of the largest sizes, where lower-order terms have faded."""
MEASURES = ("flops", "bytes", "seconds")
TOTAL = "total"
_COLUMNS = ("instruction", "variable", "measure", "exponent", "low", "high", "bound_exponent")


class Exponent(NamedTuple):
    value: float
    margin: float  # half the width of the 95% interval


def exponent(sizes: ArrayLike, values: ArrayLike, tail: int = TAIL) -> Exponent:
    """The least-squares slope of log value against log size. Sizes may repeat. NaN without two positive values."""
    from scipy import stats

    x, y = np.asarray(sizes, float), np.asarray(values, float)
    keep = np.isin(x, np.unique(x)[-tail:]) & (x > 0) & (y > 0)
    x, y = np.log(x[keep]), np.log(y[keep])
    if len(np.unique(x)) < 2:
        return Exponent(math.nan, math.nan)
    if np.ptp(y) < 1e-12:
        return Exponent(0.0, 0.0)
    fit = stats.linregress(x, y)
    return Exponent(float(fit.slope), float(fit.stderr * stats.t.ppf(0.975, len(x) - 2)) if len(x) > 2 else math.nan)


def totals(table: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """For each value of the keys and each instruction, an epoch's mean figures. `TOTAL` is the whole epoch."""
    rows = table.assign(bytes=table["bytes_read"] + table["bytes_written"])
    means = rows.groupby([*keys, "instruction"], sort=False, dropna=False)[[*MEASURES, "bound"]].mean().reset_index()
    by_point = means.groupby(list(keys), sort=False, dropna=False) if keys else means.groupby(lambda _: 0)
    whole = by_point[list(MEASURES)].sum(min_count=1).reset_index(drop=not keys).assign(instruction=TOTAL)
    return pd.concat([means, whole], ignore_index=True)


def sized(table: pd.DataFrame, variable: str) -> pd.Series | None:
    """The variable as a size to fit against, if it is one: a part of a user's graph has only about the size asked."""
    values = table[{"nodes": "N", "arcs": "E"}.get(variable, variable)]
    values = values.groupby(table[variable]).transform("mean") if values.name != variable else values
    numeric = pd.api.types.is_numeric_dtype(values) and variable != "seed"
    return values if numeric and values[values > 0].nunique() > 1 else None


def exponents(table: pd.DataFrame, variables: Sequence[str]) -> pd.DataFrame:
    """For each variable that is a size, and each combination of the others, the exponents of the measures."""
    rows = []
    for variable in variables:
        if (sizes := sized(table, variable)) is None:
            continue
        others = [name for name in variables if name != variable]
        means = totals(table.assign(size=sizes), [*others, "size", "repeat"])
        for keys, group in means.groupby([*others, "instruction"], sort=False):
            bound = exponent(group["size"], group["bound"]).value
            for measure in MEASURES:
                if not math.isnan((fit := exponent(group["size"], group[measure])).value):
                    figures = (
                        keys[-1],
                        variable,
                        measure,
                        fit.value,
                        fit.value - fit.margin,
                        fit.value + fit.margin,
                        bound,
                    )
                    rows.append(dict(zip(_COLUMNS, figures, strict=True)) | dict(zip(others, keys, strict=False)))
    return pd.DataFrame(rows, columns=[*_COLUMNS, *(variables if len(variables) > 1 else ())])


def exponent_texts(fitted: pd.DataFrame) -> pd.DataFrame:
    """The exponents with a column for each measure, as "value ± half the interval"."""
    others = fitted.drop(columns=list(_COLUMNS)).dropna(axis=1, how="all").map(plain)
    rows = fitted[["variable"]].join(others).assign(instruction=fitted["instruction"])
    texts = [
        f"{row.exponent:z.2f}" + ("" if math.isnan(row.high) else f" ± {row.high - row.exponent:.2f}")
        for row in fitted.itertuples()
    ]
    rows["bound"] = fitted["bound_exponent"].map(lambda value: "–" if math.isnan(value) else f"{value:z.2f}")
    wide = rows.assign(measure=fitted["measure"], text=texts).pivot_table(
        "text", list(rows), "measure", "first", sort=False
    )
    return wide.reindex(columns=list(MEASURES)).fillna("–").reset_index().rename_axis(columns=None)


def plain(value: object) -> str:
    """A value as text, the same whether or not it has passed through a column of floats."""
    return "–" if pd.isna(value) else f"{value:.12g}" if isinstance(value, float) else str(value)
