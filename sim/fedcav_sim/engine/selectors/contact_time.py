"""Selection by whether the attempt will fit in the contact."""

import numpy as np
from pydantic import Field

from fedcav_sim.engine.forecast import Outlook
from fedcav_sim.engine.selectors.base import Candidates, Selector


class ContactTime(Selector):
    """At random, among those predicted to finish before their link breaks, their trip ends or the deadline passes."""

    margin: float = Field(1.2, ge=1, le=100)
    """An attempt is taken to last longer than predicted by this factor."""

    def select(self, candidates: Candidates, count: int) -> np.ndarray:
        needed_s = self.margin * finish_s(candidates, candidates.outlook)
        fits = np.isfinite(needed_s) & (needed_s <= np.minimum(candidates.contact_s, candidates.deadline_s))
        return candidates.best(np.where(fits, 0, -np.inf), count)


class Oracle(Selector):
    """An oracle: it reads the true future, and picks at random among those that would finish, across any gaps."""

    is_oracle = True

    margin: float = Field(1.2, ge=1, le=100)
    """Transfers are taken to be larger by this factor, since the oracle cannot know who will share a site."""

    def select(self, candidates: Candidates, count: int) -> np.ndarray:
        needed_s = finish_s(candidates, candidates.outlook, self.margin)
        return candidates.best(np.where(np.isfinite(needed_s) & (needed_s <= candidates.deadline_s), 0, -np.inf), count)


def finish_s(candidates: Candidates, outlook: Outlook, inflation: float = 1) -> np.ndarray:
    """When each candidate's attempt would end, with transfers that are `inflation` times their size."""
    down_bytes, up_bytes = candidates.payload_bytes()
    trained_s = outlook.end_s(False, 0, inflation * down_bytes) + candidates.train_s
    return outlook.end_s(True, trained_s, inflation * up_bytes)
