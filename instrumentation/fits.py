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
"""Stands in the place of an instruction's name for the whole epoch."""
_COLUMNS = ("instruction", "variable", "measure", "exponent", "low", "high", "bound_exponent")


class Exponent(NamedTuple):
    """The k of a cost that grows as size^k, and half the width of its 95% interval."""

    value: float
    margin: float


def exponent(sizes: ArrayLike, values: ArrayLike, tail: int = TAIL) -> Exponent:
    """Fit the slope of log value against log size by least squares, on the `tail` largest sizes.

    Sizes may repeat. The slope is NaN unless two sizes have positive values, and its margin needs three points.
    """
    from scipy import stats

    x, y = np.asarray(sizes, float), np.asarray(values, float)
    keep = np.isin(x, np.unique(x)[-tail:]) & (x > 0) & (y > 0)
    x, y = np.log(x[keep]), np.log(y[keep])
    if len(np.unique(x)) < 2:
        return Exponent(math.nan, math.nan)
    if np.ptp(y) < 1e-12:
        return Exponent(0.0, 0.0)
    fit = stats.linregress(x, y)
    if len(x) == 2:
        return Exponent(float(fit.slope), math.nan)
    margin = fit.stderr * stats.t.ppf(0.975, len(x) - 2)
    return Exponent(float(fit.slope), float(margin))


def measures_of(table: pd.DataFrame) -> list[str]:
    """`MEASURES`, and the traffic from main memory if a cache was simulated."""
    return [*MEASURES, "memory_bytes"] if "memory_bytes" in table else list(MEASURES)


def totals(table: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """The mean costs of an epoch, for each instruction at each value of the `keys` columns.

    Each value of the keys also gets a row `TOTAL`, with the sum over its instructions.
    """
    rows = table.assign(bytes=table["bytes_read"] + table["bytes_written"])
    measures = measures_of(table)
    groups = rows.groupby([*keys, "instruction"], sort=False, dropna=False)
    means = groups[[*measures, "bound"]].mean().reset_index()
    if keys:
        sums = means.groupby(list(keys), sort=False, dropna=False)[measures].sum(min_count=1).reset_index()
    else:
        sums = means.groupby(lambda _: 0)[measures].sum(min_count=1)  # all rows are one group
    return pd.concat([means, sums.assign(instruction=TOTAL)], ignore_index=True)


def whole_epochs(table: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """The `TOTAL` rows of `totals`."""
    means = totals(table, keys)
    return means[means["instruction"] == TOTAL]


def sizes_of(table: pd.DataFrame, variable: str) -> pd.Series | None:
    """Each row's value of a varied name, as a size to fit against. None if that name is not a size."""
    if variable in ("nodes", "arcs"):
        # A part of a user's graph has only about the size that was asked for, so take its true size.
        true_sizes = table["N" if variable == "nodes" else "E"]
        values = true_sizes.groupby(table[variable]).transform("mean")
    else:
        values = table[variable]
    if variable == "seed" or not pd.api.types.is_numeric_dtype(values):
        return None
    return values if values[values > 0].nunique() > 1 else None


def _fitted_measures(costs: pd.DataFrame) -> list[dict[str, object]]:
    """A row for each measure of one instruction that has an exponent in the column `size`."""
    bound = exponent(costs["size"], costs["bound"])
    rows = []
    for measure in measures_of(costs):
        distinct = costs.drop_duplicates(["size", measure])  # a repeat with the same count is no further evidence
        fit = exponent(distinct["size"], distinct[measure])
        if not math.isnan(fit.value):
            interval = {"low": fit.value - fit.margin, "high": fit.value + fit.margin}
            rows.append({"measure": measure, "exponent": fit.value, **interval, "bound_exponent": bound.value})
    return rows


def exponents(table: pd.DataFrame, variables: Sequence[str]) -> pd.DataFrame:
    """Fit each instruction's measures against each variable that is a size, at each combination of the others."""
    rows = []
    for variable in variables:
        sizes = sizes_of(table, variable)
        if sizes is None:
            continue
        others = [name for name in variables if name != variable]
        means = totals(table.assign(size=sizes), [*others, "size", "repeat"])
        keys = [*others, "instruction"]
        for values, costs in means.groupby(keys, sort=False):
            labels = dict(zip(keys, values, strict=True), variable=variable)
            rows += [labels | row for row in _fitted_measures(costs)]
    columns = list(_COLUMNS)
    if len(variables) > 1:
        columns += variables
    return pd.DataFrame(rows, columns=columns)


def _exponent_text(value: float, high: float = math.nan) -> str:
    if math.isnan(value):
        return "–"
    if math.isnan(high):
        return f"{value:z.2f}"
    return f"{value:z.2f} ± {high - value:.2f}"


def exponent_texts(fitted: pd.DataFrame) -> pd.DataFrame:
    """The table of `exponents` for reading: a column for each measure, as "value ± half the interval"."""
    other_variables = fitted.drop(columns=list(_COLUMNS)).dropna(axis=1, how="all").map(plain)
    labels = fitted[["variable"]].join(other_variables)
    labels["instruction"] = fitted["instruction"]
    labels["bound"] = fitted["bound_exponent"].map(_exponent_text)
    texts = [_exponent_text(row.exponent, row.high) for row in fitted.itertuples()]
    rows = labels.assign(measure=fitted["measure"], text=texts)
    wide = rows.pivot_table("text", index=list(labels), columns="measure", aggfunc="first", sort=False)
    return wide.reindex(columns=measures_of(wide)).fillna("–").reset_index().rename_axis(columns=None)


def plain(value: object) -> str:
    """A value as text, the same whether or not it has passed through a column of floats."""
    if pd.isna(value):
        return "–"
    return f"{value:.12g}" if isinstance(value, float) else str(value)
