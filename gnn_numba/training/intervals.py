"""How far a score can be trusted: 95% intervals, over the rows of one part or over several splits."""

import math

import numpy as np
from numpy.typing import ArrayLike

Interval = tuple[float, float]
_Z = 1.96


def of_share(share: float, rows: int) -> Interval:
    """Wilson's interval for a share of independent rows, such as an accuracy. It stays within 0 and 1."""
    centre = share + _Z**2 / (2 * rows)
    margin = _Z * math.sqrt(share * (1 - share) / rows + _Z**2 / (4 * rows**2))
    scale = 1 + _Z**2 / rows
    return max((centre - margin) / scale, 0.0), min((centre + margin) / scale, 1.0)


def of_mean(samples: ArrayLike, overlap: float = 0.0) -> Interval:
    """Student's interval for the mean of some samples. That of a single sample has no ends.

    Scores on splits of one data set are not independent. For those, `overlap` is a split's test rows ÷ its other rows,
    which widens the interval as Nadeau and Bengio (2003) propose.
    """
    from scipy.special import stdtrit

    values = np.asarray(samples, float)
    if len(values) < 2:
        return -math.inf, math.inf
    margin = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) * math.sqrt(1 / len(values) + overlap)
    return float(values.mean() - margin), float(values.mean() + margin)


def clipped(interval: Interval, least: float, most: float = math.inf) -> Interval:
    """The part of an interval that a score can reach."""
    return max(interval[0], least), min(interval[1], most)


def of_accuracies(accuracies: ArrayLike, overlap: float, rows: int) -> Interval:
    """The interval of a mean accuracy over splits. However well those agree, they have only so many test `rows`."""
    lows, highs = zip(of_mean(accuracies, overlap), of_share(float(np.asarray(accuracies).mean()), rows), strict=True)
    return clipped((min(lows), max(highs)), 0, 1)


def of_root_mean_square(errors: np.ndarray) -> Interval:
    """The interval of an RMSE, from that of the mean of the rows' squared errors."""
    unit = float(errors.max(initial=0)) or 1.0  # so that the squares cannot overflow
    low, high = of_mean((errors / unit) ** 2)
    return unit * math.sqrt(max(low, 0)), unit * math.sqrt(high)
