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


def of_mean(samples: ArrayLike) -> Interval:
    """Student's interval for the mean of independent samples. That of a single sample has no ends."""
    from scipy.special import stdtrit

    values = np.asarray(samples, float)
    if len(values) < 2:
        return -math.inf, math.inf
    margin = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / math.sqrt(len(values))
    return float(values.mean() - margin), float(values.mean() + margin)


def of_root_mean_square(errors: np.ndarray) -> Interval:
    """The interval of an RMSE, from that of the mean of the rows' squared errors."""
    unit = float(errors.max(initial=0)) or 1.0  # so that the squares cannot overflow
    low, high = of_mean((errors / unit) ** 2)
    return unit * math.sqrt(max(low, 0)), unit * math.sqrt(high)
