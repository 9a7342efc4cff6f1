"""The estimators. They know nothing of runs or files."""

from math import nan, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import stdtr, stdtrit

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """A mean with its Student-t interval. What too few values cannot give is NaN."""

    n: int
    mean: float = nan
    sd: float = nan
    low: float = nan
    high: float = nan


def estimate(values: ArrayLike) -> Estimate:
    """Return the mean and the interval of the values that are not NaN. An infinite mean has no interval."""
    known = np.asarray(values, float)
    known = known[~np.isnan(known)]
    if len(known) < 2 or np.isinf(known).any():
        return Estimate(len(known), sum(known.tolist()) if len(known) else nan)
    mean = float(known.mean() if np.ptp(known) else known[0])  # equal values leave no rounding error
    sd = float(known.std(ddof=1)) if np.ptp(known) else 0.0
    half = float(stdtrit(len(known) - 1, (1 + CONFIDENCE) / 2)) * sd / sqrt(len(known))
    return Estimate(len(known), mean, sd, mean - half, mean + half)


def p_value(differences: Estimate) -> float:
    """Return the p-value of the two-sided t-test that the true mean is zero, or NaN if there is no spread."""
    if not differences.sd > 0:
        return nan
    return float(2 * stdtr(differences.n - 1, -abs(differences.mean) / differences.sd * sqrt(differences.n)))


def jain(amounts: ArrayLike) -> float:
    """Return Jain's index: 1 when all are equal, 1/n when one has everything, and NaN when nobody has anything."""
    values = np.asarray(amounts, float)
    return float(values.sum() ** 2 / (len(values) * (values**2).sum())) if values.any() else nan
