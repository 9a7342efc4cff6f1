"""Oort (Lai et al., 2021). A sample's loss is taken to be that of its batch, and a round is a version."""

import numpy as np
from pydantic import Field

from fedcav_sim.engine.selectors.base import Candidates, Selector

_CUT_OFF = 0.7
_PACER_ROUNDS = 20


class Oort(Selector):
    """Prefers clients with much to teach, unless they are slow, and tries new ones less and less."""

    exploration: float = Field(0.9, ge=0, le=1)
    """This share of the places goes to untried clients at first. It falls by 2 % a round, to `least_exploration`."""
    least_exploration: float = Field(0.2, ge=0, le=1)
    """At least this share of the places always goes to untried clients."""
    duration_percentile: float = Field(30, gt=0, le=100)
    """The preferred duration of an attempt is this percentile of the known ones. It rises by 10 whenever utility stalls
    for 20 rounds."""
    penalty: float = Field(2, ge=0, le=100)
    """A slower client's score is multiplied by (the preferred duration / its own), raised to this exponent."""
    _utilities: list[float] = []

    def select(self, candidates: Candidates, count: int) -> np.ndarray:
        round_ = candidates.version + 1
        images = np.array([job.images for job in candidates.jobs])
        utility = images * candidates.last_rms_loss
        tried = np.isfinite(utility) & (candidates.last_heard_version > 0)
        keys = np.log(candidates.luck)
        share = max(self.least_exploration, self.exploration * 0.98**candidates.version)
        explored = min(int((~tried).sum()), max(count - int(tried.sum()), int(share * count + candidates.luck[-1])))
        chosen = candidates.best(np.where(tried, -np.inf, keys / candidates.images), explored)
        if (places := count - len(chosen)) and tried.any():
            scores = np.zeros(len(tried))
            scores[tried] = self.scores(
                utility[tried], round_, candidates.last_heard_version[tried], candidates.last_duration_s[tried]
            )
            eligible = tried & (scores >= _CUT_OFF * np.sort(scores[tried])[::-1][:places][-1])
            exploited = candidates.best(np.where(eligible, keys / scores.clip(1e-12), -np.inf), places)
            self._pace(float(utility[np.isin(candidates.vehicles, exploited)].mean()))
            chosen = np.concatenate([chosen, exploited])
        return chosen

    def scores(self, utility: np.ndarray, round_: int, last_round: np.ndarray, duration_s: np.ndarray) -> np.ndarray:
        capped = np.minimum(utility, np.percentile(utility, 95))
        score = (capped - capped.min()) / max(np.ptp(capped), 1e-12) + np.sqrt(0.1 * np.log(round_) / last_round)
        preferred_s = np.percentile(duration_s, self.duration_percentile, method="lower")
        return score * np.minimum(1, preferred_s / duration_s) ** self.penalty

    def _pace(self, utility: float) -> None:
        self._utilities.append(utility)
        if len(self._utilities) == 2 * _PACER_ROUNDS:
            before = sum(self._utilities[:_PACER_ROUNDS])
            after = sum(self._utilities[_PACER_ROUNDS:])
            if abs(after - before) <= 0.1 * before:
                self.duration_percentile = min(100, self.duration_percentile + 10)
            del self._utilities[:_PACER_ROUNDS]
