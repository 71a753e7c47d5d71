"""From measurements to a verdict. A figure holds if its whole interval passes, and fails if none of it does."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

HOLDS, FAILS, INCONCLUSIVE, NOT_RUN = "holds", "fails", "inconclusive", "not run"
NOISE = 1.5
"""How far a single ratio of times is taken to be off, either way."""


class Finding(NamedTuple):
    verdict: str
    evidence: str


class Figure(NamedTuple):
    """A measured value, and the interval in which noise leaves it."""

    value: float
    low: float
    high: float

    def within(self, least: float = -math.inf, most: float = math.inf) -> str:
        if least <= self.low and self.high <= most:
            return HOLDS
        return FAILS if self.high < least or self.low > most else INCONCLUSIVE

    def text(self, form: str = ".2f") -> str:
        if not math.isfinite(self.high - self.low):
            return f"{self.value:{form}} (from a single run)"
        ends = f"{self.low:{form}}", f"{self.high:{form}}"
        return f"{self.value:{form}}" + f" ({ends[0]} to {ends[1]})" * (ends[0] != ends[1])


def exact(value: float) -> Figure:
    """A count, which has no noise."""
    return Figure(value, value, value)


def mean_of(samples: ArrayLike, least: float = -math.inf, most: float = math.inf) -> Figure:
    """The mean of independent runs, with its 95% interval, cut to the range that the figure can have."""
    from scipy import stats

    values = np.asarray(samples, float)
    mean = float(values.mean()) if len(values) else math.nan
    if len(values) < 2:
        return Figure(mean, -math.inf, math.inf)
    margin = float(stats.t.ppf(0.975, len(values) - 1) * values.std(ddof=1) / math.sqrt(len(values)))
    return Figure(mean, max(mean - margin, least), min(mean + margin, most))


def ratio_of(samples: ArrayLike) -> Figure:
    """The same for ratios of times, in logarithms. A single one gets the usual noise."""
    logs = mean_of(np.log(np.asarray(samples, float)))
    if math.isinf(logs.high):
        logs = Figure(logs.value, logs.value - math.log(NOISE), logs.value + math.log(NOISE))
    return Figure(*map(math.exp, logs))


def every(verdicts: Iterable[str]) -> str:
    """The verdict on "all of these". One counter-example decides, and nothing follows from no cases."""
    found = set(verdicts)
    return FAILS if FAILS in found else HOLDS if found == {HOLDS} else INCONCLUSIVE
