"""The estimators. They know nothing of runs or files."""

from bisect import bisect_left
from functools import cache
from math import floor, log10, nan, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import nctdtrinc, stdtr, stdtrit

CONFIDENCE = 0.95
POWER = 0.8
_ROUNDING = 1e-10  # values that agree to this share of their size differ by the rounding of floats alone


class Estimate(NamedTuple):
    """A mean with its Student-t interval. What too few values cannot give is NaN."""

    n: int
    """The number of values."""
    mean: float = nan
    """Their mean."""
    sd: float = nan
    """Their sample standard deviation."""
    low: float = nan
    """The lower end of the mean's interval."""
    high: float = nan
    """The upper end of the mean's interval."""


def estimate(values: ArrayLike) -> Estimate:
    """Return the mean and the interval of the values that are not NaN. An infinite mean has no interval."""
    known = np.asarray(values, float)
    known = known[~np.isnan(known)]
    if len(known) < 2 or np.isinf(known).any():
        return Estimate(len(known), sum(known.tolist()) if len(known) else nan)
    varies = np.ptp(known) > _ROUNDING * abs(known[0])
    mean = float(known.mean() if varies else known[0])
    sd = float(known.std(ddof=1)) if varies else 0.0
    half = float(stdtrit(len(known) - 1, (1 + CONFIDENCE) / 2)) * sd / sqrt(len(known))
    return Estimate(len(known), mean, sd, mean - half, mean + half)


def p_value(differences: Estimate) -> float:
    """Return the p-value of the two-sided t-test that the true mean is zero, or NaN if there is no spread."""
    if not differences.sd > 0:
        return nan
    return float(2 * stdtr(differences.n - 1, -abs(differences.mean) / differences.sd * sqrt(differences.n)))


def holm(p_values: ArrayLike) -> np.ndarray:
    """Return a family's p-values after Holm's correction. A NaN stays so, but counts as a test that found nothing.

    Of those under 5 %, the chance that any is a false finding is at most 5 %, however the tests depend on each other.
    """
    given = np.asarray(p_values, float)
    order = np.argsort(given)  # which puts NaN last
    corrected = np.empty_like(given)
    corrected[order] = np.minimum(1, np.maximum.accumulate(given[order] * np.arange(len(given), 0, -1)))
    return corrected


class Sensitivity(NamedTuple):
    """What a paired comparison could have shown. All is NaN if its differences have no spread."""

    detectable: float = nan
    """The smallest true difference whose interval would exclude zero with the chance `POWER`."""
    smaller: float = nan
    """A round number that is at most half of that."""
    seeds_for_smaller: float = nan
    """The pairs with which that would be detectable, at the same spread."""


def sensitivity(differences: Estimate) -> Sensitivity:
    """Return what this many paired differences of this spread can show, by the noncentral t distribution."""
    if not differences.sd > 0:
        return Sensitivity()
    detectable = differences.sd * _detectable_sds(differences.n)
    power = floor(log10(detectable / 2))
    smaller = max(value for digit in (0.5, 1, 2, 5) if (value := float(f"{digit}e{power}")) <= detectable / 2)
    counts = range(differences.n, 30 * differences.n)  # a fifth of the difference takes at most 25 times as many
    enough = bisect_left(counts, True, key=lambda pairs: differences.sd * _detectable_sds(pairs) <= smaller)
    return Sensitivity(detectable, smaller, counts[enough])


@cache
def _detectable_sds(pairs: int) -> float:
    """Return the detectable difference in standard deviations. A finding of the wrong sign counts as none."""
    critical = stdtrit(pairs - 1, (1 + CONFIDENCE) / 2)
    return float(nctdtrinc(pairs - 1, 1 - POWER, critical)) / sqrt(pairs)


def jain(amounts: ArrayLike) -> float:
    """Return Jain's index: 1 when all are equal, 1/n when one has everything, and NaN when nobody has anything."""
    values = np.asarray(amounts, float)
    return float(values.sum() ** 2 / (len(values) * (values**2).sum())) if values.any() else nan
