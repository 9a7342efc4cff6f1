"""The server rule of `contact`. Its selector sizes the work; see fedcav_sim.engine.selectors.contact.

Jobs differ in size and age, and the vehicles with the best contacts keep to a few districts. So update i counts for
nᵢ (kᵢ + 1)^−a rᵢ, where rᵢ = (the mean district's images heard / those of its own)^b, kept between ½ and 2.
The weighted mean change is applied with momentum.
"""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from fedcav.algorithms.base import Algorithm, RunningMean, Server, Update, stepped

_DECAY = 0.95  # per version, of the count of images heard from a district
_PRIOR_IMAGES = 100


class Contact(Algorithm):
    """Weights each change by its images, its freshness, and how seldom its district is heard."""

    timings = ("sync", "buffered")  # with one update to a version, its weight would cancel
    usual_selection = "contact"
    needs_each_update = True
    needs_clients_directly = True

    staleness_exponent: float = Field(0.5, ge=0, le=10)
    """This exponent, a, sets how much less a stale update counts: its weight is (staleness + 1)^−a."""
    rarity_exponent: float = Field(0.5, ge=0, le=10)
    """This exponent, b, sets how much more an update counts if the server seldom hears from its district."""
    momentum: float = Field(0.5, ge=0, lt=1)
    """The server's step keeps this share of the previous step, as momentum."""

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        state = server.state
        heard = dict(zip(state.get("districts", ()), map(float, state.get("heard", ())), strict=True))
        mean_heard = _PRIOR_IMAGES + sum(heard.values()) / max(1, len(heard))
        heard_next = {district: _DECAY * images for district, images in heard.items()}
        average = RunningMean()
        change = np.zeros(len(current))
        shares = 0.0
        for update in updates:
            rarity = (mean_heard / (_PRIOR_IMAGES + heard.get(update.district, 0))) ** self.rarity_exponent
            share = update.images * min(2, max(0.5, rarity))
            freshness = (update.staleness + 1) ** -self.staleness_exponent
            average.add(update.weights, share * freshness)
            change += share * freshness * (update.weights - update.base)
            shares += share
            heard_next[update.district] = heard_next.get(update.district, 0) + update.images
        state["districts"] = np.array(list(heard_next))
        state["heard"] = np.array(list(heard_next.values()), float)
        state["velocity"] = self.momentum * state.get("velocity", 0) + (change / shares).astype(np.float32)
        return stepped(current, state["velocity"], average.result(), server.card)
