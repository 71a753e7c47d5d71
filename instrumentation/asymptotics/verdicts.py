"""Whether counts keep within a multiple of a bound. docs/bounds.md gives the rule and its limits.

A bound holds if count ÷ bound stays bounded as each size grows. So the verdict rests on how that ratio rises. The
yardstick is the slowest growth that we try to detect, that of a logarithm which the bound has left out.
"""

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..fits import TAIL, exponent

HOLDS = "holds"
FAILS = "fails"
INCONCLUSIVE = "inconclusive"
FEWEST_SIZES = 3
LEAST_SPAN = 4
"""The factor by which the sizes must differ. Over a shorter span, one step of a staircase can pass for any growth."""
_LEAST_STEP = 1.2
"""Between sizes that are nearer than this factor, rounding hides the trend."""

# The growth of the ratio, as a share of that of a logarithm.
_ROUNDING, _NEGLIGIBLE, _SLIGHT, _PLAIN = 1e-9, 0.05, 0.3, 0.6
# If the ratio's rise in the k-th doubling goes as k to some power, the ratio is bounded just where that is below −1.
_DIES_AWAY, _KEEPS_UP = -1.5, -0.5


class Verdict(NamedTuple):
    """What some counts say of one bound."""

    lowest: float
    highest: float
    """The range of count ÷ bound."""
    variable: str
    exponent: float
    """The largest growth of that ratio, which is that in `variable`."""
    verdict: str


COLUMNS = ["function", "bound", *Verdict._fields]


def every(verdicts: Iterable[str]) -> str:
    """The verdict on "all of these". One counter-example decides, and nothing follows from no cases."""
    found = set(verdicts)
    if FAILS in found:
        return FAILS
    return HOLDS if found == {HOLDS} else INCONCLUSIVE


def _judged(ratios: pd.Series) -> pd.Series:
    """The ratios at the largest sizes, where lower-order terms have faded: `TAIL` or more, over a factor of 8."""
    ratios = ratios[(ratios > 0) & (ratios.index > 0)]
    apart: list[float] = []
    for size in sorted(ratios.index, reverse=True):
        if not apart or _LEAST_STEP * size <= apart[0]:
            apart.insert(0, size)
    ratios = ratios.loc[apart]
    return ratios.tail(max(TAIL, (ratios.index > ratios.index.max() / 8).sum() + 1))


def growth(ratios: pd.Series) -> float:
    """The exponent of the ratios, which are indexed by their sizes. NaN for fewer than two."""
    tail = _judged(ratios)
    return exponent(tail.index, tail, len(tail)).value


def stays_bounded(ratios: pd.Series) -> str:
    """The verdict on ratios of count to bound, which are indexed by their sizes."""
    tail = _judged(ratios)
    if len(tail) < FEWEST_SIZES or tail.index[-1] < LEAST_SPAN * tail.index[0]:
        return INCONCLUSIVE
    logarithms = np.log(tail.index.to_numpy(float))
    share = growth(tail) / growth(pd.Series(np.log1p(tail.index), tail.index))
    rises = np.diff(tail) / np.diff(logarithms)
    last_share = rises[-1] / tail.iloc[-1] * logarithms[-1]
    if (rises > 0).all():
        powers = np.diff(np.log(rises)) / np.diff(np.log(logarithms[1:] + logarithms[:-1]))
        if (powers <= _DIES_AWAY).all():
            return HOLDS if last_share < _PLAIN else INCONCLUSIVE
        keeps_up = (powers >= _KEEPS_UP).all()
        if keeps_up and share >= _NEGLIGIBLE:
            return FAILS if len(powers) > 1 or share >= _SLIGHT else INCONCLUSIVE  # one power may be chance
        if keeps_up and len(powers) > 1 and share > _ROUNDING:
            return INCONCLUSIVE  # a term that is still small
    if share >= _PLAIN and last_share > share / 3:
        return FAILS
    turns_upward = (np.diff(rises) > 0).all() and last_share >= _PLAIN
    return HOLDS if share < _SLIGHT and not turns_upward else INCONCLUSIVE


def _degree(sizes: pd.Series, values: pd.Series) -> float:
    """The degree of a polynomial on which the values lie exactly, with a point to spare. NaN if there is none."""
    x = list(map(Fraction, sizes.tolist()))
    differences = list(map(Fraction, values.tolist()))
    for degree in range(len(x) - 1):
        steps = zip(pairwise(differences), x, x[degree + 1 :], strict=False)
        differences = [(after - before) / (last - first) for (before, after), first, last in steps]
        if not any(differences):
            return degree
    return math.nan


def _along(sizes: pd.DataFrame, name: str, counts: pd.Series, bound: pd.Series) -> str:
    """The verdict on the highest ratio at each value of one size.

    At small sizes, a bounded ratio such as (n + 1) ÷ (n + 9) rises as a logarithm does. So a bound does not fail if
    the counts are exactly a polynomial of no higher degree. It then holds only if no other size varies: n·m is linear
    in each size, and still outgrows n + m.
    """
    size = sizes[name]
    ratios = (counts / bound).dropna()
    highest = ratios.groupby(size).idxmax()
    verdict = stays_bounded(highest.map(ratios))
    if verdict == FAILS and _degree(size[highest], counts[highest]) <= _degree(size[highest], bound[highest]):
        return HOLDS if len(sizes.columns) == 1 else INCONCLUSIVE
    return verdict


def _on_grid(sizes: pd.DataFrame, counts: pd.Series, values_of_bound: ArrayLike) -> str:
    """The verdict along each size, unless the bound fails as all sizes grow together.

    In n log n + m log m against n + m, the largest m sets the highest ratio at every n, and the reverse.
    """
    bound = pd.Series(values_of_bound, counts.index, float)
    together = sizes.rank(method="dense", ascending=False).nunique(axis=1) == 1
    if any(_along(sizes, name, counts[together], bound[together]) == FAILS for name in sizes):
        return FAILS
    return every(_along(sizes, name, counts, bound) for name in sizes)


def _with_own_constants(counts: pd.Series, terms: np.ndarray) -> np.ndarray:
    """The sum of the terms, each times the constant that best fits the counts. It is the same bound, as an order."""
    from scipy.optimize import nnls

    shares = terms[:, counts > 0] / counts[counts > 0].to_numpy()
    scales = shares.max(axis=1, keepdims=True)
    constants, _ = nnls((shares / scales).T, np.ones(shares.shape[1]))
    return constants @ (terms / scales)


def judge(
    points: pd.DataFrame, sizes: Iterable[str], counts: pd.Series, bound: ArrayLike, terms: ArrayLike = ()
) -> Verdict:
    """Judge the counts at some points against the values of a bound there.

    Args:
        points: a row for each point, with all that differs between them.
        sizes: the columns of `points` that are sizes.
        counts: one for each point. So are the values of `bound`, and of each of its `terms`.
        terms: where the bound is a sum, its terms. In 3n + m, the ratio to n + m rises with n, and yet is bounded.
    """
    sizes = list(sizes)
    bound = np.asarray(bound, float)
    ratios = counts / bound
    verdict = _on_grid(points[sizes], counts, bound)
    terms = np.asarray(terms, float)
    if verdict != HOLDS and len(terms) > 1 and counts.any():
        again = _on_grid(points[sizes], counts, _with_own_constants(counts, terms))
        verdict = verdict if again == FAILS else again
    growths = {name: _largest_growth(points, name, ratios) for name in sizes}
    variable, largest = _largest(growths)
    return Verdict(float(ratios.min()), float(ratios.max()), variable, largest, verdict)


def _largest_growth(points: pd.DataFrame, size: str, ratios: pd.Series) -> float:
    """The largest exponent in one size, among the lines on which all else is fixed."""
    others = [points[name] for name in points if name != size] or np.zeros(len(points))
    lines = ratios.groupby(others, dropna=False)
    return pd.Series([growth(line.groupby(points[size]).mean()) for _, line in lines]).max()


def _largest(growths: Mapping[str, float]) -> tuple[str, float]:
    known = [(name, value) for name, value in growths.items() if not math.isnan(value)]
    return max(known, key=lambda pair: pair[1], default=("", math.nan))


def as_text(verdicts: pd.DataFrame) -> pd.DataFrame:
    """A table with the `COLUMNS`, for reading."""
    lowest, highest = (verdicts[end].map(lambda ratio: f"{float(f'{ratio:.3g}'):,g}") for end in ("lowest", "highest"))
    growths = verdicts["exponent"].map("{:z.2f}".format) + " in " + verdicts["variable"]
    return verdicts[["function", "bound"]].assign(
        **{"count ÷ bound": lowest.where(lowest == highest, lowest + " to " + highest)},
        exponent=growths.where(verdicts["exponent"].notna(), "–"),
        verdict=verdicts["verdict"],
    )
