"""The time of a training step as an overhead plus its work over a throughput, fitted to measurements."""

from typing import NamedTuple

import numpy as np

_LEAST_OVERHEAD_S = 1e-6
_LEAST_SPREAD = 1.5


class StepTime(NamedTuple):
    overhead_s: float
    tflops: float

    @property
    def has_overhead(self) -> bool:
        return self.overhead_s > _LEAST_OVERHEAD_S

    def predict_s(self, gflop: np.ndarray) -> np.ndarray:
        return self.overhead_s + gflop / (1000 * self.tflops)


def fit_step_time(gflop: np.ndarray, step_s: np.ndarray) -> StepTime:
    """Least squares on the relative error, so that small settings count as much as large ones.

    Settings of nearly one size cannot tell overhead from work, nor can a line that has a negative term. All of the
    time is then put down to work.
    """
    terms, ones = np.column_stack([1 / step_s, gflop / step_s]), np.ones(len(step_s))
    if gflop.max() >= _LEAST_SPREAD * gflop.min():
        overhead_s, s_per_gflop = np.linalg.lstsq(terms, ones)[0]
        if overhead_s > _LEAST_OVERHEAD_S and s_per_gflop > 0:
            return StepTime(float(overhead_s), float(1e-3 / s_per_gflop))
    return StepTime(_LEAST_OVERHEAD_S, float(1e-3 / np.linalg.lstsq(terms[:, 1:], ones)[0][0]))


def held_out_errors(gflop: np.ndarray, step_s: np.ndarray) -> np.ndarray:
    """Each setting's relative error under a fit to all the others."""
    fits = (fit_step_time(np.delete(gflop, index), np.delete(step_s, index)) for index in range(len(step_s)))
    return np.array([fit.predict_s(own) for fit, own in zip(fits, gflop, strict=True)]) / step_s - 1
