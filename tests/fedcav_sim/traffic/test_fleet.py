import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedcav.errors import InputError
from fedcav_sim.traffic.fleet import build_fleet, ids_to_set_aside
from fedcav_sim.traffic.settings import Kind
from fedcav_sim.traffic.trace import ROW, TRIP, Trace


def random_trace(seed, count=120):
    rng, trips = np.random.default_rng(seed), np.zeros(count, TRIP)
    trips["kind"] = rng.integers(5, size=count)
    trips["first_step"] = np.sort(rng.integers(900, size=count))
    trips["last_step"] = trips["first_step"] + rng.integers(150, size=count)
    trips["from_m"], trips["to_m"] = rng.uniform(0, 600, (2, count, 2))
    return Trace(0, 1, np.empty(0, ROW), np.zeros(1100, int), trips, [f"t{n}" for n in range(count)])


@given(st.integers(0, 999))
def test_chains_follow_the_rule_written_out_naively(seed):
    trace = random_trace(seed)
    fleet = build_fleet(trace, seed, build_fleet(trace, seed).available)
    free = [trip for trip in np.flatnonzero(trace.trips["kind"] <= Kind.TRUCK) if trip not in fleet.test_trips]

    def can_follow(last, trip):
        a, b = trace.trips[last], trace.trips[trip]
        return b["first_step"] - a["last_step"] >= min(10 + math.dist(a["to_m"], b["from_m"]) / 8, 60)

    expected = []
    while free:
        expected.append([free.pop(0)])
        while options := [trip for trip in free if can_follow(expected[-1][-1], trip)]:
            expected[-1].append(options[0])
            free.remove(options[0])
    assert sorted(fleet.chains) == expected


def test_a_smaller_fleet_is_part_of_a_larger_one_with_the_same_test_trips():
    aside = ids_to_set_aside(random_trace(0), 5)
    small, large = (build_fleet(random_trace(0), 5, size, set_aside=aside) for size in (3, 9))
    assert small.chains == large.chains[:3] != build_fleet(random_trace(0), 6, 3).chains
    assert small.test_trips.tolist() == large.test_trips.tolist() != []


def test_too_large_a_fleet_is_refused_with_the_number_there_is():
    available = build_fleet(random_trace(0), 0).available
    with pytest.raises(InputError, match=f"more than the {available} vehicles"):
        build_fleet(random_trace(0), 0, available + 1)


def test_a_share_of_trips_is_connected_for_one_trip_each():
    trace = random_trace(0)
    fleet = build_fleet(trace, 0, trip_share=0.5)
    assert {len(chain) for chain in fleet.chains} == {1}
    assert len(fleet.chains) == round(0.5 * ((trace.trips["kind"] <= Kind.TRUCK).sum() - len(fleet.test_trips)))
