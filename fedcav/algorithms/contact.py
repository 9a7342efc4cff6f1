"""The server rule of `contact`. Its selector sizes the work; see fedcav_sim.engine.selectors.contact.

Jobs differ in size and age, and the vehicles with the best contacts keep to a few districts. So update i counts for
nᵢ (kᵢ + 1)^−a rᵢ, where rᵢ = (the mean district's images heard / those of its own)^b, kept between ½ and 2.
The weighted mean change is applied with momentum.
"""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from fedcav.algorithms.base import Algorithm, Server, Update, mean, stepped

_MEMORY = 0.95  # of the images heard from a district, per version
_PRIOR_IMAGES = 100


class Contact(Algorithm):
    """Weights each change by its images, its freshness, and how seldom its district is heard."""

    timings = ("sync", "buffered")  # with one update to a version, its weight would cancel
    usual_selection = "contact"
    needs_each_update = True
    needs_clients_directly = True

    staleness_exponent: float = Field(0.5, ge=0, le=10)
    """a."""
    rarity_exponent: float = Field(0.5, ge=0, le=10)
    """b."""
    momentum: float = Field(0.5, ge=0, lt=1)
    """On the server."""

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        state = server.state
        heard = dict(
            zip(state.get("districts", np.empty(0)).tolist(), state.get("heard", np.empty(0)).tolist(), strict=True)
        )
        usual, after = (
            _PRIOR_IMAGES + sum(heard.values()) / max(1, len(heard)),
            {key: _MEMORY * n for key, n in heard.items()},
        )
        total, shares = np.zeros(len(current)), 0.0

        def weigh(update: Update) -> float:
            nonlocal total, shares
            rarity = (usual / (_PRIOR_IMAGES + heard.get(update.district, 0))) ** self.rarity_exponent
            share, freshness = (
                update.images * min(2, max(0.5, rarity)),
                (update.staleness + 1) ** -self.staleness_exponent,
            )
            total += share * freshness * (update.weights - update.base)
            shares += share
            after[update.district] = after.get(update.district, 0) + update.images
            return float(share * freshness)

        average = mean(updates, weigh)
        state["districts"], state["heard"] = np.array(list(after)), np.array(list(after.values()), float)
        state["velocity"] = self.momentum * state.get("velocity", 0) + (total / shares).astype(np.float32)
        return stepped(current, state["velocity"], average, server.card)
