"""Protocols and controls on timelines that can be worked out by hand."""

from collections import Counter

import numpy as np
import pytest

from fedcav.errors import InputError
from fedcav.runtime.backend import NoTraining
from fedcav.runtime.schedule import ModelRef
from fedcav.tasks.base import Score
from fedcav_sim import load_scenario
from fedcav_sim.engine.protocols.fda import Fda
from fedcav_sim.engine.protocols.gossip import metropolis
from support import CLEAR, INSTANT, MEGABYTE_MODEL, slow_box, standing, timeline

# With no cost but 0.5 s a step, and 1 s each way, these three arrive after 3, 5 and 9 s.
STAGGERED = {"fleet.work": {0: {"images": 2}, 1: {"images": 6}, 2: {"images": 14}}, "train.batch": 1}
STAGGERED |= {"fleet.profiles.box.tflops": 1e6, "fleet.profiles.box.power_w": 10}


@pytest.fixture
def three(dataset):
    def run(overrides, backend=None):
        return timeline(slow_box(dataset), STAGGERED | overrides, [standing(0)] * 3, backend).finish()

    return run


def endings(log):
    return [(str(attempt.outcome), round(attempt.end_s, 3)) for attempt in log.attempts]


class Numbers(NoTraining):
    """Each model is one number, and training adds the client's own number plus one to it."""

    def __init__(self, variances=()):
        super().__init__(MEGABYTE_MODEL, 3)
        self.latest.value, self.variances = 0.0, iter(variances)

    def _model(self, number, value):
        model = ModelRef(number)
        model.value = value
        return model

    def train(self, job):
        return self._model(job.base.version, (job.start or job.base).value + bool(job.examples) * (job.spec.client + 1))

    def average(self, current, jobs):
        for job in jobs:
            job.result.set_result(job.spec.images + sum(member.result() for member in job.members))
        return self.mix([(self.train(job), job.result.result()) for job in jobs], current.version)

    def aggregate(self, jobs):
        self.latest = self._model(self.latest.version + 1, self.average(self.latest, jobs).value)

    def mix(self, shares, number):
        return self._model(
            number, np.average([model.value for model, _ in shares], weights=[share for _, share in shares])
        )

    def ask(self, *_):
        return lambda: dict.fromkeys(("variance", "estimate"), next(self.variances))


@pytest.mark.parametrize(
    ("federation", "expected"),
    [
        ({}, [("aggregated", 3), ("aggregated", 5), ("aggregated", 9)]),
        ({"clients_per_round": 2, "mode.over_selection": 1.3}, [("aggregated", 3), ("aggregated", 5), ("surplus", 5)]),
        ({"deadline_s": 4}, [("aggregated", 3), ("deadline", 4), ("deadline", 4)]),
        ({"deadline_s": 6, "mode.quorum": 3}, [("no_quorum", 3), ("no_quorum", 5), ("deadline", 6)]),
        ({"absences": [{"vehicles": [0, 2]}]}, [("aggregated", 5)]),
    ],
)
def test_a_round_closes_by_deadline_quorum_and_surplus(three, federation, expected):
    overrides = {f"federation.{key}": value for key, value in ({"mode": "sync"} | federation).items()}
    assert endings(three(overrides)) == expected


def test_absences_follow_rounds_and_dropout_has_its_rate(three):
    absences = [{"vehicles": [1], "first_round": 2, "last_round": 3}]
    log = three({"federation": {"absences": absences, "rounds": 4, "period_s": 0}})
    assert [attempt.base_version for attempt in log.attempts if attempt.vehicle == 1] == [0, 3]
    outcomes = three(
        {
            "federation": {"dropout": 0.3, "period_s": 0},
            "fleet.profiles.box.step_overhead_s": 1e-3,
            "network.measured.up": 800,
        }
    ).outcomes
    assert outcomes["absent"] / sum(outcomes.values()) == pytest.approx(0.3, abs=0.02)


def test_a_buffer_makes_a_version_when_it_is_full(three):
    log = three({"federation": {"mode": {"name": "buffered", "size": 2}, "period_s": 0, "rounds": 3}})
    used = sorted(
        (round(a.end_s), round(a.aggregated_s), a.staleness) for a in log.attempts if a.outcome == "aggregated"
    )
    assert used == [(3, 5, 0), (5, 5, 0), (6, 9, 1), (9, 9, 0), (9, 10, 2), (10, 10, 1)]


@pytest.mark.parametrize("makers", [1, 2, 3])
def test_one_edge_round_equals_flat_fedavg_for_any_grouping(three, makers):
    mode = {"name": "hierarchical", "tier": "makers", "makers": makers, "edge_rounds": 1, "backhaul_mbps": 8}
    log = three({"federation": {"mode": mode, "rounds": 1}}, numbers := Numbers())
    assert numbers.latest.value == pytest.approx(np.average([1, 2, 3], weights=[2, 6, 14]))
    assert (log.evaluations[-1].sim_time_s, log.evaluations[-1].backhaul_bytes) == pytest.approx(
        (10, makers * 2e6), rel=1e-3
    )


def test_edges_go_on_from_their_own_models(three):
    mode = {"name": "hierarchical", "tier": "makers", "makers": 3, "edge_rounds": 4}
    log = three({"federation": {"mode": mode, "rounds": 1, "period_s": 0}}, numbers := Numbers())
    assert (log.updates, numbers.latest.value) == pytest.approx((12, 4 * np.average([1, 2, 3], weights=[2, 6, 14])))


def test_metropolis_mixing():
    rows = metropolis([(0, 1), (2, 1), (1, 0)])
    assert [sum(3 * other * share for other, share in rows[peer].items()) for peer in range(3)] == pytest.approx(
        [1, 3, 5]
    )


def test_makers_clouds_keep_the_mean(three):
    three(
        {"federation": {"mode": {"name": "gossip", "peers": "makers"}, "rounds": 2, "period_s": 0}},
        numbers := Numbers(),
    )
    assert numbers.latest.value == pytest.approx(4)


def test_vehicles_gossip_only_within_range_and_need_no_coverage(dataset):
    network = CLEAR | {"cell": "off", "rsu": {"sites": [[0, 8000]]}, "v2v": INSTANT}
    scenario = slow_box(dataset) | {"network": network}
    simulation = timeline(
        scenario, {"federation.mode": "gossip"}, [standing(0), standing(30), standing(3000)], numbers := Numbers()
    )
    first, second, far = simulation.finish().attempts
    assert (first.peer, second.peer, far.outcome) == (1, 0, "no_peer")
    assert (first.outcome, second.outcome, first.end_s) == ("aggregated", "aggregated", second.end_s)
    moved = sorted((one.up_bytes, one.down_bytes, one.metered_bytes) for one in (first, second))
    assert moved == [(0, 0, 0), (10**6, 10**6, 0)]  # one swap serves both
    assert numbers.latest.value == pytest.approx(2)  # the third keeps what it learned


@pytest.mark.parametrize("relay", [True, False])
def test_a_neighbour_with_coverage_carries_an_upload(dataset, relay):
    network = CLEAR | {"cell": "off", "rsu": {"sites": [[0, 0]], "power_dbm": 5}}
    scenario = slow_box(dataset) | {"network": network}
    leaving = {time_s: (0 if time_s < 3 else 400, 0) for time_s in range(100)}
    overrides = {"federation": {"relay": relay, "absences": [{"vehicles": [1]}]}, "train.epochs": 2}
    (attempt,) = timeline(scenario, overrides, [leaving, standing(120)]).finish().attempts
    expected = ("aggregated", 1, 2 * 10**6) if relay else ("left_coverage", None, 0)
    assert (attempt.outcome, attempt.peer, attempt.up_bytes) == expected


def test_fda_ends_a_round_when_the_variance_passes_its_threshold(three):
    assert Fda(most_checks=10).next_threshold(2, 4) == 2.5
    # Round 1 lasts one check and sets 5. Round 2 passes it at the third and sets 10. Round 3 is cut at four.
    overrides = {
        "federation": {
            "mode": {"name": "fda", "estimator": "linear", "most_checks": 4},
            "rounds": 3,
            "period_s": 0,
            "deadline_s": None,
        }
    }
    log = three(overrides, numbers := Numbers([2.5, 1, 5, 15, 1, 1, 1, 1]))
    assert [attempt.epochs for attempt in log.attempts if attempt.vehicle == 0] == [1, 3, 4]
    assert numbers.latest.value == pytest.approx(8 * np.average([1, 2, 3], weights=[2, 6, 14]))
    assert (log.attempts[-1].up_bytes, log.attempts[-1].down_bytes) == (10**6 + 4 * 8, 10**6 + 4)


def test_a_vehicle_that_missed_a_version_downloads_the_direction_of_the_linear_estimator(three):
    federation = {"mode": {"name": "fda", "estimator": "linear", "most_checks": 1}, "rounds": 2, "period_s": 0}
    federation |= {"deadline_s": None, "absences": [{"vehicles": [0], "last_round": 1}]}
    newcomer, regular, _ = three({"federation": federation}, Numbers([1, 1])).attempts[-3:]
    assert (newcomer.down_bytes, regular.down_bytes) == (2 * 10**6 + 1, 10**6 + 1)


def test_a_barrier_gives_up_on_a_laggard(three):
    log = three(
        {
            "federation": {
                "mode": {"name": "fda", "patience": 0.01, "estimator": "linear"},
                "deadline_s": 100,
                "rounds": 1,
            }
        },
        Numbers([1]),
    )
    assert endings(log) == [("aggregated", 6), ("aggregated", 6), ("deadline", 5)]


SHORT = {"duration_s": 400, "federation": {"clients_per_round": 20, "period_s": 5, "deadline_s": 5}}


def test_the_ideal_control_stops_at_the_mobile_runs_count():
    mobile, ideal = (timeline("urban_rush", SHORT | {"control": control}).finish() for control in ("none", "ideal"))
    assert ideal.updates == mobile.updates < len(mobile.attempts)
    assert ideal.images_aggregated == pytest.approx(mobile.images_aggregated, rel=0.15)
    assert ideal.outcomes.keys() <= {"aggregated", "run_ended"}


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_the_matched_control_asks_as_many_as_the_mobile_run_did(mode):
    overrides = {
        "duration_s": 400,
        "federation": {"mode": mode, "clients_per_round": None, "period_s": 20, "deadline_s": 20},
    }
    mobile, matched = (
        timeline("urban_rush", overrides | {"control": control}).finish() for control in ("none", "matched")
    )
    assert len(matched.attempts) == pytest.approx(len(mobile.attempts), rel=0.15)


def test_the_servers_own_training_delays_a_round_and_costs_no_vehicle_its_deadline(dataset):
    overrides = {"data.server.frames": 24, "semi": "fedsto_published", "train.max_images": 1}
    overrides |= {"federation": {"server_device": "box", "rounds": 2, "period_s": 0, "deadline_s": 3}}
    log = timeline(slow_box(dataset), overrides, [standing(0)]).finish()
    (first, second), server_s = log.attempts, 3 * 0.5 + 24 * 3 / 144
    assert (log.updates, second.start_s) == (2, pytest.approx(first.end_s + server_s))
    assert [one.sim_time_s for one in log.evaluations] == pytest.approx(
        [0, first.end_s + server_s, second.end_s + server_s]
    )


def test_aha_keeps_the_next_round_waiting_for_its_passes_and_its_distillation(dataset):
    federation = {"algorithm": {"name": "aha", "images": 6}, "server_device": "box", "rounds": 2, "period_s": 0}
    overrides = {"data.server.frames": 24, "train.max_images": 1, "federation": federation}
    first, second = timeline(slow_box(dataset), overrides, [standing(0)]).finish().attempts
    assert second.start_s - first.end_s == pytest.approx(6 * 0.5 + 6 * (3 + 2) / 144, abs=1e-5)


def test_the_matched_control_keeps_outcomes_with_their_durations_but_not_with_their_vehicles():
    """Half of the computers are too slow for the deadline, so in the mobile run a vehicle always or never finishes."""
    slow = {"fleet.devices": {"pi4": 1, "a100": 1}, "federation.clients_per_round": 6, "network.cell": "nr"}
    mobile, matched = (timeline("urban_rush", slow | {"control": name}).finish() for name in ("none", "matched"))

    def pairs(log):
        return Counter((one.outcome, round(one.end_s - one.start_s, 6)) for one in log.attempts)

    def spread(log):
        tries = Counter(one.vehicle for one in log.attempts)
        kept = Counter(one.vehicle for one in log.attempts if one.outcome == "aggregated")
        return np.std([kept[vehicle] / count for vehicle, count in tries.items() if count > 4])

    assert pairs(matched) == pairs(mobile)
    assert spread(matched) < 0.6 * spread(mobile)


def test_a_rule_that_assumes_sgd_defaults_to_it():
    train = load_scenario("urban_rush", ["federation.algorithm=fednova"]).train
    assert (train.optimizer, train.lr0, train.momentum, train.max_images, train.min_images) == (
        "sgd",
        0.01,
        0.937,
        104,
        32,
    )
    with pytest.raises(InputError, match=r"only for train\.optimizer: sgd"):
        load_scenario("urban_rush", ["federation.algorithm=fednova", "train.optimizer=muon"])


@pytest.mark.parametrize("mode", ["sync", "gossip", "hierarchical", {"name": "gossip", "peers": "makers"}])
def test_the_period_counts_from_when_a_round_began_even_if_it_had_to_wait_for_vehicles(mode):
    log = timeline("urban_rush", {"duration_s": 400, "federation": {"mode": mode, "period_s": 40}}).finish()
    starts_s = sorted({attempt.start_s for attempt in log.attempts})
    assert starts_s[0] > 0 and np.diff(starts_s).min() >= 40


def test_a_middle_tier_hands_in_what_it_holds_when_the_run_ends_between_its_rounds(three):
    federation = {"mode": {"name": "hierarchical", "tier": "makers", "edge_rounds": 5}, "period_s": 60}
    log = three({"federation": federation}, numbers := Numbers())
    assert (log.updates, log.evaluations[-1].version) == (6, 1)
    assert numbers.latest.value == pytest.approx(2 * np.average([1, 2, 3], weights=[2, 6, 14]))


def test_a_stale_update_takes_no_room_in_the_buffer(three):
    federation = {"mode": {"name": "buffered", "size": 2}, "max_staleness": 0, "period_s": 0}
    log = three({"federation": federation})
    assert log.outcomes["too_stale"] > 0
    assert log.updates == 2 * log.evaluations[-1].version


def test_the_score_that_reached_the_target_is_the_last_one(three):
    class Lucky(Numbers):
        def wait_for_scores(self):
            pass

        def evaluate(self, on_scored):
            on_scored(Score({"map50": 0.5 if self.latest.version == 1 else 0.1}))

    overrides = {"evaluation": {"every_s": 15, "stop_map50": 0.4}, "federation.period_s": 0}
    _, last = three(overrides, Lucky()).evaluations
    assert (last.version, last.sim_time_s, last.score.headline) == (1, 15, 0.5)


def test_fedpac_pays_for_its_three_passes_once_however_many_epochs(three):
    plain, pac = (
        three({"train.epochs": 3, "fleet.profiles.box.tflops": 0.001, "federation.deadline_s": None, **more}).attempts[
            0
        ]
        for more in ({}, {"federation.algorithm": "fedpac"})
    )
    assert pac.train_s - plain.train_s == pytest.approx(2 * 3)


def lost_share(log):
    ended = [attempt for attempt in log.attempts if attempt.outcome != "run_ended"]
    return np.mean([attempt.outcome != "aggregated" for attempt in ended])


def test_the_matched_control_loses_to_an_energy_budget_once_and_not_twice():
    overrides = {"federation.clients_per_round": 8, "fleet.energy_budget_j": 100}
    mobile, matched = (timeline("urban_rush", overrides | {"control": name}).finish() for name in ("none", "matched"))
    assert mobile.outcomes["battery"] > 20
    assert lost_share(matched) == pytest.approx(lost_share(mobile), abs=0.06)
    assert len(matched.attempts) == pytest.approx(len(mobile.attempts), rel=0.05)


@pytest.mark.parametrize(
    "mode", [{"name": "hierarchical", "tier": "makers", "edge_rounds": 40}, {"name": "buffered", "size": 120}]
)
def test_updates_that_arrive_are_not_fruitless_however_long_a_version_takes(dataset, mode, monkeypatch):
    monkeypatch.setattr("fedcav_sim.engine.dispatcher._ENDLESS", (50, "never"))
    scenario = {"data": {"source": dataset}, "network": "ideal", "fleet": {"size": 3}}
    log = timeline(scenario, {"federation": {"mode": mode, "rounds": 1}}).finish()
    assert (log.evaluations[-1].version, log.outcomes["aggregated"]) == (1, 120)


def test_what_the_buffer_holds_at_the_end_makes_a_last_version(three):
    log = three({"federation.mode": {"name": "buffered", "size": 2}}, numbers := Numbers())
    assert (log.outcomes, numbers.latest.version) == ({"aggregated": 3}, 2)


def test_a_rejected_update_is_not_counted_even_if_its_job_ends_after_the_evaluation(three):
    class Late(Numbers):
        jobs = []

        def aggregate(self, jobs):
            self.jobs += jobs
            super().aggregate(jobs)

        def finish(self):
            self.jobs[4].on_rejected()

    log = three({"federation": {"rounds": 3, "period_s": 0}}, Late())
    assert [checkpoint.updates for checkpoint in log.evaluations] == [0, 3, 5, 8]


def test_waiting_after_training_costs_no_energy_and_is_no_training(dataset):
    def script(attempt):
        yield from attempt.download(attempt.down_bytes)
        yield from attempt.train()
        yield from attempt.wait(attempt.ended.env.after(7))
        yield from attempt.upload(attempt.up_bytes)

    simulation = timeline(slow_box(dataset), tracks=[standing(0)])
    simulation._dispatcher.script = script
    (attempt,) = simulation.finish().attempts
    assert (attempt.train_s, attempt.compute_j, attempt.waiting_s, attempt.upload_s) == pytest.approx((4, 40, 7, 8))
