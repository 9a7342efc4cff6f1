"""A selector: ask those that can upload fastest, and give a short contact a short job."""

import numpy as np

from fedcav_sim.engine.selectors import Candidates, Selector, Work


class FastAndBrief(Selector):
    short_s: float = 20
    short_job_images: int = 32

    def select(self, candidates: Candidates, count: int) -> dict[int, Work | None]:
        contact_s = dict(zip(candidates.vehicles, candidates.contact_s, strict=True))
        chosen = candidates.best(np.log1p(candidates.up_bps) + candidates.luck, count)
        brief = Work(images=self.short_job_images)
        return {vehicle: brief if contact_s[vehicle] < self.short_s else None for vehicle in chosen}
