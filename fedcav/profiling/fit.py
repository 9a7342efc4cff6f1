"""The time of a training step as an overhead plus its work over a throughput, fitted to measurements."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

_LEAST_OVERHEAD_S = 1e-6
_LEAST_GROWTH = 2


class StepTime(NamedTuple):
    """A device's time for a training step, as a fixed overhead plus a time for each GFLOP."""

    overhead_s: float
    s_per_gflop: float

    @property
    def tflops(self) -> float:
        return 1e-3 / self.s_per_gflop

    @property
    def has_overhead(self) -> bool:
        return self.overhead_s > _LEAST_OVERHEAD_S

    def predict_s(self, gflop: np.ndarray) -> np.ndarray:
        """Return the time of steps with this much work."""
        return self.overhead_s + gflop * self.s_per_gflop


def fit_step_time(gflop: np.ndarray, step_s: np.ndarray) -> StepTime | None:
    """Return the fit to each setting's work and time, or None if they cannot tell throughput from overhead.

    The fitted time must at least double from the smallest setting to the largest. Noise alone can give a lesser slope.
    """
    fit = _line(gflop, step_s)
    fitted_s = fit.predict_s(gflop)
    return fit if fitted_s.max() >= _LEAST_GROWTH * fitted_s.min() else None


def held_out_errors(gflop: np.ndarray, step_s: np.ndarray) -> np.ndarray:
    """Return each setting's relative error under a fit to all the others."""
    fits = (_line(np.delete(gflop, index), np.delete(step_s, index)) for index in range(len(step_s)))
    return np.array([fit.predict_s(own) for fit, own in zip(fits, gflop, strict=True)]) / step_s - 1


def _line(gflop: np.ndarray, step_s: np.ndarray) -> StepTime:
    """Fit by non-negative least squares on the relative error, so that small settings count as much as large ones."""
    overhead_s, s_per_gflop = nnls(np.column_stack([1 / step_s, gflop / step_s]), np.ones(len(step_s)))[0]
    return StepTime(max(float(overhead_s), _LEAST_OVERHEAD_S), float(s_per_gflop))
