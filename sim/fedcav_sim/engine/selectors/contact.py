"""The selector of `contact`: each vehicle's work and compression are cut to the contact that it is predicted to have.

A job is planned backwards from the moment at which its upload must end. What is left between the end of the download
and the start of the upload is filled with images. Gaps in coverage are used for training.
"""

import numpy as np
from pydantic import Field

from fedcav_sim.engine.selectors.base import Candidates, Selector
from fedcav_sim.fleet.work import Work

_LADDER = ("int8", {"name": "topk", "share": 0.05})
_WORTH = (1, 0.6)  # of an image under each codec: the sparse one must make room for many more
_CYCLES = (1, 2, 4, 8)


class Contact(Selector):
    """Picks those that can train the most images a second, with work and codec cut to their predicted contact."""

    sets_codecs = True

    cycle_s: float = Field(10, ge=0.001, le=86_400)
    """An attempt is planned to end within this many seconds. The plan takes 2, 4 or 8 times as long if that gives more
    images a second."""
    margin: float = Field(1.5, ge=1, le=100)
    """The plan takes transfers to be larger by this factor, since others will share the site."""
    crowding: float = Field(0, ge=0, le=100)
    """The plan takes transfers to be larger by this share for each vehicle that is already at work at the same site."""
    sparse: bool = True
    """If true, an upload may be top-5 % where int8 leaves too little time. Otherwise every upload is int8."""
    least_images: int = Field(16, ge=1, le=10_000_000)
    """A vehicle is asked only if it has time for at least this many images."""
    patience_s: float = Field(120, ge=0.001, le=1e9)
    """A vehicle that has not been heard for this many seconds counts twice as much as one that just has."""

    def select(self, candidates: Candidates, count: int) -> dict[int, Work]:
        outlook = candidates.outlook
        most = np.array([job.images for job in candidates.jobs])
        per_image_s = candidates.train_s / most
        works = [Work(codec=codec, download="fp16") for codec in _LADDER[: 1 + self.sparse]]
        inflation = self.margin * (1 + self.crowding * candidates.neighbours_at_work)
        best = np.full(len(most), -np.inf)
        images = np.zeros(len(most), int)
        rung = np.zeros(len(most), int)
        for index, work in enumerate(works):
            down_bytes, up_bytes = (inflation * size for size in candidates.payload_bytes(work))
            ready_s = outlook.end_s(False, 0, down_bytes)
            for end_s in sorted({min(cycles * self.cycle_s, outlook.horizon_s) for cycles in _CYCLES}):
                free_s = (outlook.latest_upload_s(end_s, up_bytes) - ready_s).clip(0)
                fitting = np.minimum(free_s / per_image_s, most).astype(int)
                finish_s = outlook.end_s(True, ready_s + fitting * per_image_s.clip(max=1e9), up_bytes)
                pace = _WORTH[index] * fitting / np.maximum(finish_s, self.cycle_s)
                better = (fitting >= np.minimum(self.least_images, most)) & (pace > best)
                best[better] = pace[better]
                images[better] = fitting[better]
                rung[better] = index
        neglect = 1 + np.minimum(1, (candidates.time_s - candidates.last_heard_s) / self.patience_s)
        chosen = np.searchsorted(candidates.vehicles, candidates.best(best * neglect, count)).tolist()
        return {
            int(candidates.vehicles[i]): works[rung[i]].model_copy(update={"images": int(images[i])}) for i in chosen
        }


class ContactOracle(Contact):
    """An oracle: `contact`, with each vehicle's true course in place of the predicted one."""

    is_oracle = True
