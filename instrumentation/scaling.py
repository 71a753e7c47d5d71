"""Exponents of power laws."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

TAIL = 4
"""Exponents are fitted to this many of the largest sizes, where lower-order terms have faded."""


class Exponent(NamedTuple):
    value: float
    margin: float  # half the width of the 95% interval


def exponent(sizes: ArrayLike, values: ArrayLike, tail: int = TAIL) -> Exponent:
    """The least-squares slope of log value against log size. Sizes may repeat. NaN without two positive values."""
    from scipy import stats

    x, y = np.asarray(sizes, float), np.asarray(values, float)
    keep = np.isin(x, np.unique(x)[-tail:]) & (y > 0)
    x, y = np.log(x[keep]), np.log(y[keep])
    if len(np.unique(x)) < 2:
        return Exponent(math.nan, math.nan)
    if np.ptp(y) == 0:
        return Exponent(0.0, 0.0)
    fit = stats.linregress(x, y)
    return Exponent(float(fit.slope), float(fit.stderr * stats.t.ppf(0.975, len(x) - 2)) if len(x) > 2 else math.nan)
