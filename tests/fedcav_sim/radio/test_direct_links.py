from itertools import combinations
from math import dist

import numpy as np
import pytest

from fedcav_sim.radio.dot11 import PHYS, packet_costs_s
from support import Bench, standing

RANGE_M = 300


@pytest.fixture
def town():
    """Three hundred vehicles, of which the last ten are parked from the first second on."""
    places_m = np.random.default_rng(0).uniform(0, 2500, (300, 2)).round(1).tolist()
    tracks = [standing(*place_m, until_s=3 if vehicle < 290 else 1) for vehicle, place_m in enumerate(places_m)]
    bench = Bench(tracks, {"cell": "off", "rsu": "off", "v2v": {"beacon_hz": 0}})
    bench.run(1.1)
    pairs = [pair for pair in combinations(range(290), 2) if dist(*(places_m[end] for end in pair)) <= RANGE_M]
    steps = bench.network.v2v.rate_steps(*np.array(places_m)[np.transpose(pairs)]).tolist()
    return bench, places_m, {pair: step for pair, step in zip(pairs, steps, strict=True) if step >= 0}


def test_neighbours_are_the_linked_vehicles_by_distance(town):
    bench, places_m, steps = town
    for vehicle in range(0, 300, 7):
        linked = [sum(pair) - vehicle for pair in steps if vehicle in pair]
        linked.sort(key=lambda other: dist(places_m[vehicle], places_m[other]))
        assert bench.air.neighbours(vehicle) == linked
        assert bench.air.nearest(vehicle, lambda other: other % 5 == 0) == next((v for v in linked if v % 5 == 0), None)


def test_rates_follow_all_rivals_as_transfers_come_and_go(town):
    bench, places_m, steps = town
    rng = np.random.default_rng(1)
    pairs = [tuple(pair) for pair in rng.permutation(list(steps)).tolist()]
    flowing = {}
    for time_s, starting, leaving in [(1.3, 150, 0), (1.5, 1, 0), (1.7, 0, 1), (2.2, 3, 3), (2.4, 0, 90)]:
        for pair in list(flowing)[:leaving]:
            bench.air.cancel(flowing.pop(pair))
        for pair in (pairs.pop() for _ in range(starting)):
            flowing[pair] = bench.air.send(*pair, 10**9)
        bench.run(time_s)
        for own, transfer in flowing.items():
            rivals = [
                one for one in flowing if min(dist(places_m[a], places_m[b]) for a in own for b in one) <= RANGE_M
            ]
            turn_s = packet_costs_s(PHYS["802.11p"])[len({sender for sender, _ in rivals})]
            assert transfer.rate_bps == pytest.approx(12_000 / sum(turn_s[steps[one]] for one in rivals), rel=1e-12)
