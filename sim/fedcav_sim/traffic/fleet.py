"""Which trips belong to which connected vehicle."""

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from fedcav.errors import InputError
from fedcav.seeds import uniform
from fedcav_sim.traffic.settings import Kind
from fedcav_sim.traffic.trace import Trace

DEFAULT_FLEET_SIZE = 40
_TEST_SHARE = 0.1
_LEAST_GAP_S, _MOST_GAP_S, _TRANSFER_SPEED_MPS = 10.0, 60.0, 8.0


@dataclass(frozen=True)
class Fleet:
    chains: list[list[int]]
    """The trips of each vehicle, in order."""
    test_trips: np.ndarray
    """Set aside for evaluation; no vehicle of any fleet drives them."""
    available: int
    """The largest fleet that this traffic can give."""

    def vehicle_of_trip(self, trips: int) -> np.ndarray:
        """For each of this many trips, its vehicle or -1."""
        vehicles = np.full(trips, -1)
        for vehicle, chain in enumerate(self.chains):
            vehicles[chain] = vehicle
        return vehicles


def lay_fleet(trace: Trace, seed: int, size: int | None = None, trip_share: float | None = None) -> Fleet:
    """The first `size` of a seeded shuffle of the chains or, given `trip_share`, that share of single trips.

    Neither the test trips nor the chains depend on the size, so a smaller fleet is part of a larger one.
    """

    def shuffled(trips: list[int], purpose: str) -> list[int]:
        return sorted(trips, key=lambda trip: uniform(seed, purpose, trace.ids[trip], trace.trips["first_step"][trip]))

    driven = shuffled(np.flatnonzero(trace.trips["kind"] <= Kind.TRUCK).tolist(), "test trips")
    set_aside = min(math.ceil(_TEST_SHARE * len(driven)), len(driven) - 1)
    free = sorted(driven[set_aside:])
    chains = [[trip] for trip in free] if trip_share is not None else _chain(trace, free)
    by_first_trip = {chain[0]: chain for chain in chains}
    if trip_share is not None:
        size = max(1, round(trip_share * len(chains)))
    elif size is None:
        size = min(DEFAULT_FLEET_SIZE, len(chains))
    elif size > len(chains):
        raise InputError(
            f"fleet.size: {size} is more than the {len(chains)} vehicles that this traffic's trips chain into. "
            "Ask for fewer, or use denser traffic."
        )
    chosen = shuffled(list(by_first_trip), "fleet")[:size]
    return Fleet([by_first_trip[trip] for trip in chosen], np.sort(driven[:set_aside]).astype(int), len(chains))


def _chain(trace: Trace, free: list[int]) -> list[list[int]]:
    """One vehicle after another takes the earliest free trip that it could have reached, until no trip is free."""
    trips = trace.trips[free]
    start_s, end_s = ((trips[field] * trace.step_s).tolist() for field in ("first_step", "last_step"))
    origins, destinations = trips["from_m"].tolist(), trips["to_m"].tolist()
    onward = list(range(len(free) + 1))  # leads from any index to the first free one at or after it

    def first_free(index: int) -> int:
        while onward[index] != index:
            onward[index] = onward[onward[index]]
            index = onward[index]
        return index

    chains = []
    while (last := first_free(0)) < len(free):
        chain = []
        while last < len(free):
            chain.append(free[last])
            onward[last] = last + 1
            option = first_free(bisect_left(start_s, end_s[last] + _LEAST_GAP_S))
            while option < len(free):
                drive_s = math.dist(destinations[last], origins[option]) / _TRANSFER_SPEED_MPS
                if start_s[option] - end_s[last] >= min(_LEAST_GAP_S + drive_s, _MOST_GAP_S):
                    break
                option = first_free(option + 1)
            last = option
        chains.append(chain)
    return chains
