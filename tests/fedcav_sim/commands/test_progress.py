"""The expected time of a run, at its start and as it goes."""

from contextlib import closing

import pytest

from fedcav.runtime.pool import Inline
from fedcav_sim.commands.progress import Workload, status_of
from fedcav_sim.commands.run import Options, carry_out
from fedcav_sim.scenario.loader import RawScenario
from support import timeline


def test_the_time_left_follows_the_measured_pace_and_leaves_out_what_a_resume_found_done(monkeypatch):
    workload = Workload(100_000, 3e9, threads=1, gpus=0)
    for time_s, trained, left_s in [(50, 40_000, 6030), (4050, 60_000, 8000), (8050, 80_000, 4000)]:
        monkeypatch.setattr("time.monotonic", lambda time_s=time_s: time_s)
        workload.start(trained)
        assert workload.left_s(trained) == pytest.approx(left_s, rel=0.01)


@pytest.mark.parametrize("selection", ["random", "oort"])
def test_a_run_says_what_it_expects_before_it_trains(dataset, selection):
    scenario = {"data": {"source": dataset}, "network": "ideal", "fleet": {"size": 2}, "train": {"imgsz": 64}}
    raw = RawScenario(scenario, {"federation": {"rounds": 2, "selection": selection}})
    statuses = []
    with closing(Inline()) as pool:
        results = carry_out(raw, None, Options(device="cpu"), pool, statuses.append)
    before = statuses[: [status.stage for status in statuses].index("running")]
    assert results.summary["images_trained"] == 96
    assert before[-1].stage.startswith("training on 96 images, for roughly")


def test_the_work_of_a_timeline_that_could_not_be_rehearsed_is_extrapolated(dataset):
    simulation = timeline({"data": {"source": dataset}, "network": "ideal", "duration_s": 100, "fleet": {"size": 2}})
    simulation.advance(25)
    workload = Workload(10, 3e9, threads=1, gpus=0)
    workload.is_guess = True
    status_of(simulation.testbed, workload)
    simulation.finish()
    assert workload.images == pytest.approx(simulation.testbed.server.backend.images_submitted, rel=0.05)
