from collections import Counter

import numpy as np
import pytest

from fedcav.errors import InputError
from fedcav.runtime.backend import NoTraining
from support import MEGABYTE_MODEL, slow_box, standing, timeline


@pytest.fixture
def simple(dataset):
    return slow_box(dataset)


def test_an_attempt_is_download_training_and_upload(simple):
    (attempt,) = timeline(simple, tracks=[standing(0)]).finish().attempts
    assert (attempt.download_s, attempt.train_s, attempt.upload_s, attempt.end_s) == (1, 4, 1, 6)
    assert (attempt.outcome, attempt.down_bytes, attempt.up_bytes) == ("aggregated", 10**6, 10**6)
    assert (attempt.radio_j, attempt.compute_j) == pytest.approx((3, 40))


EVERYWHERE = [[-9, -9], [9, -9], [9, 9], [-9, 9]]


@pytest.mark.parametrize(
    ("overrides", "absent", "outcome", "end_s", "up_bytes"),
    [
        ({"federation.deadline_s": 6}, (), "aggregated", 6, 10**6),
        ({"federation.deadline_s": 5.999999}, (), "deadline", 5.999999, 999_999),
        ({"federation.deadline_s": 3}, (), "deadline", 3, 0),
        ({}, range(2, 20), "aggregated", 21, 10**6),
        ({}, range(2, 90), "trip_ended", 60, 0),
        ({"federation.deadline_s": 20.5}, range(2, 20), "trip_ended", 20.5, 500_000),
        ({"network.dead_zones": [{"area": EVERYWHERE, "start_s": 2}]}, (), "left_coverage", 60, 0),
        (
            {"network.dead_zones": [{"area": EVERYWHERE, "start_s": 2}], "network.give_up_s": 9},
            (),
            "left_coverage",
            14,
            0,
        ),
        (
            {"network.dead_zones": [{"area": EVERYWHERE}], "federation.candidates": "driving"},
            (),
            "never_in_range",
            60,
            0,
        ),
        ({"fleet.profiles.box.memory_gb": 0.95}, (), "out_of_memory", 1.5, 0),
        ({"fleet.energy_budget_j": 21}, (), "battery", 3, 0),
        ({"fleet.energy_budget_j": 42}, (), "battery", 6, 10**6),
        ({"network.measured.up": 0.008}, range(59, 90), "deadline", 60, 0),
        ({"federation.deadline_s": 7.5}, range(5, 7), "trip_ended", 7.5, 500_000),
        ({"duration_s": 5.5}, (), "run_ended", 5.5, 500_000),
        ({"duration_s": 6}, (), "aggregated", 6, 10**6),
    ],
)
def test_each_loss_has_its_cause_and_its_waste(simple, overrides, absent, outcome, end_s, up_bytes):
    track = {t: (0, 0) for t in range(100) if t not in absent}
    (attempt,) = timeline(simple, overrides, [track]).finish().attempts
    assert (attempt.outcome, attempt.end_s, attempt.up_bytes) == (outcome, end_s, up_bytes)
    assert attempt.download_s + attempt.train_s + attempt.upload_s == pytest.approx(end_s)


def test_staleness_counts_versions_since_the_download(simple):
    overrides = {"federation.mode": "async", "data.partition": {"shares": [1, 2, 3]}}
    assert [a.staleness for a in timeline(simple, overrides, [standing(0)] * 3).finish().attempts] == [0, 1, 2]
    log = timeline(simple, overrides | {"federation.max_staleness": 1}, [standing(0)] * 3).finish()
    assert [a.outcome for a in log.attempts] == ["aggregated", "aggregated", "too_stale"]


@pytest.mark.parametrize("mode", ["sync", "async", "centralized"])
def test_rounds_end_the_run_and_an_empty_client_is_never_asked(dataset, mode):
    scenario = {"data": {"source": dataset, "partition": {"shares": [1, 0, 1]}}, "network": "ideal"}
    log = timeline(scenario, {"federation.mode": mode, "federation.rounds": 7}).finish()
    assert log.evaluations[-1].version == 7
    assert {attempt.vehicle for attempt in log.attempts} == {0, 2}


def test_rounds_that_can_never_come_are_refused_not_awaited(dataset):
    scenario = {"data": {"source": dataset}, "network": "ideal", "federation": {"rounds": 2, "deadline_s": 0.001}}
    with pytest.raises(InputError, match=r"never be reached.*deadline"):
        timeline(scenario).finish()


class Spy(NoTraining):
    def __init__(self):
        super().__init__(MEGABYTE_MODEL, 40)
        self.contributions = []

    def aggregate(self, contributions):
        self.contributions += contributions
        super().aggregate(contributions)


RUSH = {
    "duration_s": 400,
    "federation.clients_per_round": 8,
    "network.cell": "off",
    "federation.deadline_s": 20,
    "federation.period_s": 0,
}


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_only_aggregated_updates_are_trained_and_only_on_frames_that_the_vehicle_took_earlier(mode):
    simulation = timeline("urban_rush", RUSH | {"federation.mode": mode}, backend=Spy())
    simulation.testbed.data.examples = lambda rows, imgsz: rows
    log = simulation.finish()
    kept = [attempt for attempt in log.attempts if attempt.outcome == "aggregated"]
    assert 0 < len(kept) < len(log.attempts)
    assert Counter(c.spec.client for c in simulation.testbed.server.backend.contributions) == Counter(
        attempt.vehicle for attempt in kept
    )
    trace, fleet = simulation.testbed.world.trace, simulation.testbed.world.fleet
    for contribution in simulation.testbed.server.backend.contributions:
        attempt = next(
            a
            for a in kept
            if a.vehicle == contribution.spec.client and a.start_s == pytest.approx(contribution.spec.progress[0] * 400)
        )
        rows = contribution.examples()
        assert set(trace.rows["trip"][rows]) <= set(fleet.chains[attempt.vehicle])
        assert trace.step_of(rows).max() <= attempt.start_s + attempt.download_s
    final = log.evaluations[-1]
    assert final.down_bytes + final.up_bytes == sum(a.down_bytes + a.up_bytes for a in log.attempts)
    assert final.down_bytes + final.up_bytes == pytest.approx(
        simulation.testbed.air.transfers.site_bytes.sum(), abs=len(log.attempts)
    )
    assert [checkpoint.sim_time_s for checkpoint in log.evaluations] == list(range(0, 401, 40))


def test_the_ideal_network_loses_nothing():
    attempts = timeline("urban_rush", {"duration_s": 400, "network.preset": "ideal"}).finish().attempts
    assert {attempt.outcome for attempt in attempts} <= {"aggregated", "run_ended"}
    assert len(attempts) > 20


def test_the_protocol_leaves_traffic_channel_and_devices_as_they_were():
    def seen(overrides):
        simulation, rates = timeline("urban_rush", {"duration_s": 400} | overrides), []
        simulation.watchers.append(lambda testbed: rates.append(testbed.air.network.links[0]._rate_steps[:10]))
        simulation.finish()
        return np.array(rates).tolist(), simulation.testbed.compute.names[:10]

    assert seen({"fleet.size": 10}) == seen({"fleet.size": 30, "federation.mode": "async", "federation.codec": "fp16"})


def test_a_users_selector_runs_from_its_file(tmp_path, simple):
    (tmp_path / "mine.py").write_text(
        "from fedcav_sim.engine.selectors import Selector\n"
        "class Eastmost(Selector):\n"
        "    shift: int = 0\n"
        "    def select(self, candidates, count):\n"
        "        return candidates.vehicles[candidates.position_m[:, 0].argsort()[-count:]] + self.shift\n"
    )
    tracks, overrides = (
        [standing(5), standing(9), standing(1)],
        {"federation.selection": "mine.py:Eastmost", "federation.clients_per_round": 1},
    )
    assert [attempt.vehicle for attempt in timeline(simple, overrides, tracks).finish().attempts] == [1]
    with pytest.raises(InputError, match="out of candidates"):
        timeline(simple, overrides | {"federation.selection.shift": 5}, tracks).finish()
    assert not (tmp_path / "__pycache__").exists()
