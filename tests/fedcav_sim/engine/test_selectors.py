from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import PrivateAttr
from scipy.stats import chisquare

from fedcav.errors import InputError
from fedcav.runtime.backend import NoTraining
from fedcav_sim.engine.forecast import Outlook
from fedcav_sim.engine.selectors import SELECTORS, Selector
from fedcav_sim.engine.selectors.base import Candidates, first_in_order
from fedcav_sim.engine.selectors.fedcs import schedule
from support import MEGABYTE_MODEL, slow_box, standing, timeline

BEYOND = [
    {"area": [[side * x_m, y_m] for x_m, y_m in ((300, -99), (9e3, -99), (9e3, 99), (300, 99))]} for side in (-1, 1)
]
DISC = {"measured": {"up": 8}, "dead_zones": BEYOND}  # along the x axis, a unit that reaches 300 m


def driving(x_m, speed_mps, until_s=100):
    return {time_s: (x_m + speed_mps * time_s, 0) for time_s in range(until_s)}


class Spy(Selector):
    is_oracle = False
    _seen: dict = PrivateAttr(default_factory=dict)

    def select(self, candidates, count):
        self._seen[candidates.time_s] = candidates.contact_s, candidates.route_m, candidates.outlook.up_bps
        return []


def spied(dataset, tracks, oracle=False):
    simulation = timeline(slow_box(dataset) | {"network": DISC}, tracks=tracks)
    simulation._selector = type("Spy", (Spy,), {"is_oracle": oracle, "__module__": __name__})()
    simulation.finish()
    return simulation._selector._seen


def test_predicted_contact_is_the_dwell_time_in_a_disc(dataset):
    # At 30 s the first is 100 m before the unit at 20 m/s, the second stands, and the third's trip has 10 s left.
    contact_s, routes_m, _ = spied(dataset, [driving(-700, 20), standing(50), driving(-300, 8, 40)])[30]
    assert contact_s == pytest.approx([20, np.inf, 10], abs=2)
    assert (routes_m[2][0], routes_m[2][-1]) == (pytest.approx([-60, 0]), pytest.approx([12, 0]))


@pytest.mark.parametrize("oracle", [False, True])
def test_only_an_oracle_knows_that_a_vehicle_will_stop(dataset, oracle):
    steady = driving(-400, 10, 200)
    delayed = {time_s: steady[min(time_s, max(25, time_s - 50))] for time_s in range(250)}
    outlooks = [spied(dataset, [track, standing(5000, until_s=300)], oracle)[20][2] for track in (steady, delayed)]
    assert np.array_equal(*outlooks) != oracle


def test_an_outlook_carries_a_transfer_across_a_gap():
    rates_bps = np.array([[8.0, 8, 0, 0, 16, 16]])
    outlook = Outlook(rates_bps, rates_bps, np.arange(7.0))
    assert [outlook.end_s(True, 0.5, size)[0] for size in (1, 3, 9)] == [1.5, 4.75, np.inf]
    assert [outlook.latest_upload_s(5, size)[0] for size in (1, 3, 9)] == [4.5, 1, -np.inf]


def chosen(dataset, selection, tracks, **federation):
    overrides = {"federation": {"selection": selection, "clients_per_round": 1} | federation}
    return timeline(slow_box(dataset) | {"network": DISC}, overrides, tracks).finish().attempts


def test_selectors_that_rank_by_one_thing(dataset):
    tracks = [standing(280), standing(10), standing(200)]
    assert [one.vehicle for one in chosen(dataset, "round_robin", tracks, period_s=20)] == [0, 1, 2, 0, 1]
    heard = [one.vehicle for one in chosen(dataset, "least_recent", tracks, period_s=20)]
    assert (sorted(heard[:3]), heard[3:]) == ([0, 1, 2], heard[:2])
    simulation = timeline("urban_rush", {"duration_s": 300, "federation.selection": "best_channel"})
    assert simulation.next_decision()
    while decision := simulation.next_decision():
        rates_bps = dict(zip(decision.candidates.vehicles, decision.candidates.up_bps, strict=True))
        before = len(simulation.testbed.log.attempts)
        simulation.advance(simulation.time_s)
        asked = [attempt.vehicle for attempt in simulation.testbed.log.attempts[before:]]
        assert sorted(rates_bps[vehicle] for vehicle in asked) == sorted(rates_bps.values())[-3:]


@pytest.mark.parametrize("selection", ["contact_time", "oracle"])
def test_a_vehicle_about_to_leave_is_not_asked(dataset, selection):
    (attempt,) = chosen(dataset, selection, [driving(285, 20), standing(50)], clients_per_round=2)
    assert (attempt.vehicle, attempt.outcome) == (1, "aggregated")


def test_contact_cuts_the_job_to_what_is_left_of_the_trip(dataset):
    overrides = {
        "federation": {"algorithm": "contact", "selection": {"name": "contact", "least_images": 1}},
        "train.epochs": 4,
    }
    tracks = [driving(0, 8, 6), standing(50)]
    short, long = timeline(slow_box(dataset), overrides, tracks).finish().attempts
    assert (short.outcome, long.outcome, long.images) == ("aggregated", "aggregated", 24)
    assert (short.end_s <= 6, 8 <= short.images < 24, short.down_bytes, long.up_bytes) == (True, True, 500_000, 250_004)


def test_fedcs_fills_the_deadline_greedily():
    assert schedule(np.zeros(3), np.array([2.0, 1, 9]), np.ones(3), 5, 3) == ([1, 0], 3)


def test_oort_penalises_the_slow_and_remembers_the_unheard():
    oort = SELECTORS["oort"](duration_percentile=30)
    scores = oort.scores(np.array([7.0, 7, 1, 7]), 8, np.array([2, 2, 2, 8]), np.array([10.0, 20, 10, 10]))
    bonus = np.sqrt(0.1 * np.log(8) / 2)
    assert scores == pytest.approx([1 + bonus, (1 + bonus) / 4, bonus, 1 + bonus / 2])


@pytest.mark.parametrize("selection", ["oort", "power_of_choice"])
def test_a_selector_that_reads_a_loss_refuses_to_run_untrained(dataset, selection):
    with pytest.raises(InputError, match="without training"):
        chosen(dataset, selection, [standing(0)] * 2)


def test_power_of_choice_keeps_the_highest_losses_and_charges_the_rest(dataset):
    class Losses(NoTraining):
        def ask(self, function, job, base):
            return lambda: {"loss": job.args[0].spec.images}

    overrides = {
        "data.partition.shares": [1, 4, 2, 3],
        "federation": {"selection": "power_of_choice", "clients_per_round": 2},
    }
    simulation = timeline(slow_box(dataset), overrides, [standing(0)] * 4, Losses(MEGABYTE_MODEL, 4))
    attempts = simulation.finish().attempts
    assert [one.outcome for one in attempts] == ["not_chosen", "aggregated", "not_chosen", "aggregated"]
    assert (attempts[0].down_bytes, attempts[0].up_bytes, attempts[0].train_s) == (
        10**6,
        4,
        pytest.approx(5 / 144, abs=1e-6),
    )


def test_the_newest_frames_are_the_last_taken():
    picked = []

    class Noting(NoTraining):
        def aggregate(self, jobs):
            picked.extend(simulation.testbed.world.trace.step_of(job.examples()) for job in jobs)
            super().aggregate(jobs)

    overrides = {"duration_s": 300, "train": {"pick": "newest", "max_images": 8}, "data.camera.frames_kept": 40}
    simulation = timeline("urban_rush", overrides, backend=Noting(MEGABYTE_MODEL, 40))
    simulation.testbed.data.examples = lambda rows, imgsz: rows
    used = sorted(
        (one for one in simulation.finish().attempts if one.outcome == "aggregated"),
        key=lambda one: (one.end_s, one.vehicle),
    )
    assert all((np.diff(steps) > 0).all() for steps in picked)
    assert np.median([one.start_s + one.download_s - steps[-1] for one, steps in zip(used, picked, strict=True)]) < 3


@pytest.mark.parametrize("selection", ["contact_time", "oracle"])
def test_with_no_deadline_a_long_job_is_given_to_whoever_stays_long_enough(dataset, selection):
    overrides = {"federation": {"selection": selection, "deadline_s": None}, "train.epochs": 100}
    tracks = [standing(0, until_s=400), standing(50, until_s=150)]
    (attempt,) = timeline(slow_box(dataset), overrides, tracks).finish().attempts
    assert (attempt.vehicle, attempt.outcome, attempt.end_s) == (0, "aggregated", pytest.approx(202))


@pytest.mark.parametrize("selection", ["contact_time", "oracle"])
def test_a_moment_with_no_rate_does_not_stay_on_the_map(dataset, tmp_path, selection):
    rows = [f"{time_s},{8 * (time_s % 10 < 5)}" for time_s in range(10)]
    (tmp_path / "rates.csv").write_text("\n".join(["time_s,rate_mbps", *rows]))
    overrides = {"network.measured.up": tmp_path / "rates.csv", "federation": {"selection": selection, "period_s": 1}}
    tracks = [standing(100 * number, until_s=300) for number in range(12)]
    attempts = timeline(slow_box(dataset), overrides, tracks).finish().attempts
    assert {one.vehicle for one in attempts if one.outcome == "aggregated"} == set(range(12))


@given(st.lists(st.sampled_from([-np.inf, 0.0, 1.0, 2.0, np.inf, np.nan]), min_size=1), st.integers(0, 12))
def test_the_first_in_order_are_those_of_a_whole_sort(keys, count):
    luck = np.random.default_rng(0).random(len(keys))
    assert first_in_order(count, np.array(keys), luck).tolist() == np.lexsort((luck, keys))[:count].tolist()


@pytest.mark.parametrize(("fleet_size", "every"), [(40, 3), (1000, 3), (1000, 50)])
def test_one_drawn_vehicle_is_as_likely_as_another_and_mostly_stays_when_others_leave(fleet_size, every):
    testbed = SimpleNamespace(seed=0, world=SimpleNamespace(vehicles=fleet_size))
    able = np.arange(1, fleet_size, every)
    drawn, without_first = (
        np.array([Candidates(vehicles, testbed, ("selection", turn)).draw_one() for turn in range(3000)])
        for vehicles in (able, able[1:])
    )
    counts = np.bincount(drawn, minlength=fleet_size)[able]
    assert counts.sum() == 3000
    assert chisquare(counts).pvalue > 0.01
    assert (drawn == without_first)[drawn != able[0]].all()
