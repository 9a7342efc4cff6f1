"""FedCS (Nishio and Yonetani, 2019). It plans as if uploads took turns; the simulation then shares the air as usual."""

import numpy as np

from fedcav_sim.engine.selectors.base import Candidates, Selector


class FedCs(Selector):
    """Adds whoever lengthens the round least, at present rates, for as long as it fits the deadline."""

    def select(self, candidates: Candidates, count: int) -> np.ndarray:
        down_bytes, up_bytes = candidates.payload_bytes()
        with np.errstate(divide="ignore"):
            down_s = 8 * down_bytes / candidates.down_bps
            up_s = 8 * up_bytes / candidates.up_bps
        return candidates.vehicles[schedule(down_s, candidates.train_s, up_s, candidates.deadline_s, count)[0]]


def schedule(
    down_s: np.ndarray, train_s: np.ndarray, up_s: np.ndarray, deadline_s: float, count: int
) -> tuple[list[int], float]:
    """The chosen indices in order, and the length of their round."""
    chosen: list[int] = []
    slowest_down_s = elapsed_s = 0.0
    while len(chosen) < count:
        ends_s = np.maximum(elapsed_s, train_s) + up_s
        totals_s = np.maximum(slowest_down_s, down_s) + ends_s
        totals_s[chosen] = np.inf
        if not np.isfinite(totals_s[best := int(totals_s.argmin())]) or totals_s[best] > deadline_s:
            break
        chosen.append(best)
        slowest_down_s = max(slowest_down_s, down_s[best])
        elapsed_s = ends_s[best]
    return chosen, slowest_down_s + elapsed_s
