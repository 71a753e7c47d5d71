"""From measurements to a verdict. A test holds if the whole interval passes it, and fails if none of it does."""

import math
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import ttest_ind

from gnn_numba.instrumentation.asymptotics.verdicts import FAILS, HOLDS, INCONCLUSIVE, every
from gnn_numba.training import intervals

__all__ = ["FAILS", "HOLDS", "INCONCLUSIVE", "every"]
NOT_RUN = "not run"
NOISE = 1.5
"""The factor by which a single ratio of times is taken to be off, either way."""


class Finding(NamedTuple):
    """The verdict on a statement, and a sentence or two with the figures behind it."""

    verdict: str
    evidence: str


class Measurement(NamedTuple):
    """A measured value, and the interval in which its true value should lie."""

    value: float
    low: float
    high: float

    def within(self, least: float = -math.inf, most: float = math.inf) -> str:
        """The verdict on "the true value lies from `least` to `most`"."""
        if least <= self.low and self.high <= most:
            return HOLDS
        if self.high < least or self.low > most:
            return FAILS
        return INCONCLUSIVE

    def text(self, spec: str = ".2f") -> str:
        """The value in this format, with its interval in brackets unless both ends look the same."""
        value, low, high = (format(number, spec) for number in self)
        if not math.isfinite(self.high - self.low):
            return f"{value} (from a single run)"
        return value if low == high else f"{value} ({low} to {high})"


def spread_text(runs: ArrayLike) -> str:
    """The mean of some runs ± their standard deviation, if there are several."""
    values = pd.Series(runs, dtype=float)
    return f"{values.mean():.1f}" + (f" ± {values.std():.1f}" if values.count() > 1 else "")


def exact(value: float) -> Measurement:
    """A count, which has no noise."""
    return Measurement(value, value, value)


def mean_of(samples: ArrayLike, least: float = -math.inf, most: float = math.inf, overlap: float = 0.0) -> Measurement:
    """The mean of some runs, with its 95% interval cut to the possible values, `least` to `most`.

    Runs on splits of one data set have an `overlap`, as in `intervals.of_mean`.
    """
    values = np.asarray(samples, float)
    runs = len(values)
    mean = float(values.mean()) if runs else math.nan
    if runs < 2:
        return Measurement(mean, -math.inf, math.inf)
    low, high = intervals.of_mean(values, overlap)
    return Measurement(mean, max(low, least), min(high, most))


def difference_of(ours: ArrayLike, theirs: ArrayLike) -> Measurement:
    """The difference of two independent means, with Welch's 95% interval."""
    samples = [np.asarray(each, float) for each in (ours, theirs)]
    lead = float(samples[0].mean() - samples[1].mean())
    if min(map(len, samples)) < 2:
        return Measurement(lead, -math.inf, math.inf)
    if not any(map(np.ptp, samples)):
        return exact(lead)
    with warnings.catch_warnings(action="ignore"):  # of lost precision, where one side's runs all agree
        return Measurement(lead, *ttest_ind(*samples, equal_var=False).confidence_interval())


def outcome_of(lead: Measurement) -> str:
    """A win or a loss needs an interval that excludes zero."""
    return "wins" if lead.low > 0 else "loses" if lead.high < 0 else "no clear difference"


def ratio_of(samples: ArrayLike) -> Measurement:
    """The geometric mean of ratios of times, with its 95% interval. A single ratio is uncertain by `NOISE`."""
    mean, low, high = mean_of(np.log(np.asarray(samples, float)))
    if math.isinf(high):
        low, high = mean - math.log(NOISE), mean + math.log(NOISE)
    return Measurement(math.exp(mean), math.exp(low), math.exp(high))
