"""The weather that is drawn, against the weather in which the camera takes its frames."""

from pathlib import Path

import numpy as np
import pytest
import shapely
from PIL import Image

import fedcav_sim
from fedcav_sim.camera.conditions import CONDITIONS
from fedcav_sim.reporting.sky import Sky
from fedcav_sim.results.replay import load_replay
from fedcav_sim.simulation.inputs import ScenarioInputs
from fedcav_sim.simulation.simulation import Simulation
from support import MEGABYTE_MODEL, standing, write_tracks

ZONES = [
    {"weather": "overcast"},
    {"light": "night", "start_s": 10},
    {"weather": "rain", "area": [[0, 0], [300, 0], [300, 300], [0, 300]], "start_s": 5, "end_s": 15},
    {"weather": "clear", "light": "dusk", "area": [[100, 100], [200, 100], [150, 200]]},
]


@pytest.fixture
def scenario(monkeypatch):
    monkeypatch.setattr(ScenarioInputs, "card", MEGABYTE_MODEL)
    tracks = [standing(x_m, y_m, until_s=20) for x_m in (0, 200, 400) for y_m in (0, 200, 400)]
    return {"traffic": {"source": write_tracks(tracks)}, "network": "ideal", "zones": ZONES}


def test_each_place_is_drawn_in_the_conditions_of_its_frames(scenario):
    inputs = ScenarioInputs(fedcav_sim.load_scenario(scenario))
    sky = Sky(Simulation(inputs).run().replay.atlas)
    points_m = np.random.default_rng(0).uniform(0, 400, (300, 2))
    for time_s in (0, 5, 10, 14.9, 15):
        drawn = [set() for _ in points_m]
        for kind, rings in sky.at(time_s).patches.items():
            inside = sum(shapely.contains_xy(shapely.Polygon(ring), points_m) for ring in rings) % 2
            for point in np.flatnonzero(inside):
                drawn[point].add(kind)
        true = inputs.data.weather_zones.along(points_m, np.full(len(points_m), time_s, float))
        assert drawn == [set(CONDITIONS[index]) - {"clear", "day"} for index in true]
    conditions = dict(zip((district.name for district in sky.districts), sky.at(5).conditions, strict=True))
    assert conditions["north-east"] == "some overcast, some rain, day"


@pytest.mark.usefixtures("bare_runs")
def test_the_gif_darkens_at_night(scenario):
    folder = fedcav_sim.run(scenario, out="run", train=False).folder
    assert len(load_replay(folder).atlas.zones) == len(ZONES)
    fedcav_sim.report(folder, gif_from_s=9, gif_to_s=10)
    with Image.open(Path(folder, "figures/replay.gif")) as gif:
        day = np.asarray(gif.convert("L"))[:, :400].mean()
        gif.seek(1)
        assert np.asarray(gif.convert("L"))[:, :400].mean() < day - 10
