import numpy as np
import pytest

from fedcav.runtime.pool import Pool
from fedcav_sim import load_scenario
from fedcav_sim.camera.conditions import CONDITIONS, Conditions
from fedcav_sim.camera.render import CameraFrames, FrameSpec
from fedcav_sim.camera.scenery import OBJECT
from fedcav_sim.simulation.inputs import ScenarioInputs
from fedcav_sim.traffic.settings import Kind
from fedcav_sim.traffic.streets import read_streets
from fedcav_sim.traffic.vehicle_types import DEFAULT_TYPES
from support import ROOT, write_tracks

FOCAL_PX = 192 / np.tan(np.radians(30))


def frame(*things, shapes=(), conditions=("clear", "day"), origin_m=(0, 0), heading_deg=0):
    """Each thing is a kind, metres to the right and ahead of the camera, and its heading relative to the camera's."""
    rows, turn = np.zeros(len(things), OBJECT), np.radians(heading_deg)
    for row, (kind, right_m, ahead_m, yaw_deg) in zip(rows, things, strict=True):
        row["centre_m"] = origin_m + np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]) @ (
            right_m,
            ahead_m,
        )
        row["kind"], row["size_m"], row["heading_rad"], row["look"] = (
            kind,
            DEFAULT_TYPES[kind][1:],
            turn + np.radians(yaw_deg),
            3,
        )
    shot = FrameSpec(np.array(origin_m, float), turn, rows, Conditions(*conditions), 0)
    return CameraFrames(read_streets(None, list(shapes)).folder, (192, 384), 60, [shot])[0]


@pytest.mark.parametrize(("origin_m", "heading_deg"), [((0, 0), 0), ((646449.74, 5493167.41), 237)])
def test_a_box_is_the_pinhole_projection(origin_m, heading_deg):
    ((kind, *box, counts),) = frame((Kind.BUS, 4, 30, 0), origin_m=origin_m, heading_deg=heading_deg).boxes
    horizon_px = 100
    expected = [
        192 + FOCAL_PX * 2.75 / 36,
        horizon_px - FOCAL_PX * 1.6 / 24,
        192 + FOCAL_PX * 5.25 / 24,
        horizon_px + FOCAL_PX * 1.6 / 24,
    ]
    assert (kind, counts) == (Kind.BUS, 1)
    assert box == pytest.approx(expected, abs=2)


@pytest.mark.parametrize("kind", list(Kind)[:5])
@pytest.mark.parametrize("yaw_deg", [0, 70, 180])
def test_a_box_is_tight_around_the_pixels_that_the_object_changes(kind, yaw_deg):
    drawn = frame((kind, -2, 18, yaw_deg))
    rows, columns = np.nonzero((drawn.image != frame().image).any(axis=2))
    assert drawn.boxes[0, 1:5] == pytest.approx(
        [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=0.51
    )


def test_what_is_hidden_or_tiny_does_not_count():
    assert frame((Kind.BUS, 0, 15, 0), (Kind.CAR, 0, 30, 0)).boxes[:, 0].tolist() == [Kind.BUS]
    assert frame((Kind.CAR, 0, 15, 0), (Kind.BUS, 0, 30, 0)).boxes[:, 5].tolist() == [1, 1]
    assert [frame((Kind.CAR, 0, ahead_m, 0)).boxes[:, 5].tolist() for ahead_m in (55, 80, 150, -20)] == [
        [1],
        [0],
        [],
        [],
    ]


def test_a_long_bus_is_behind_a_cyclist_beside_it_although_its_centre_is_nearer():
    both = frame((Kind.BUS, 3.5, 14, 0), (Kind.CYCLIST, 1.85, 15.5, 0))
    assert both.boxes[both.boxes[:, 0] == Kind.CYCLIST, 5].tolist() == [1]


def test_a_building_hides_what_is_behind_it(tmp_path):
    (tmp_path / "b.xml").write_text('<shapes><poly id="b" type="building" shape="0,20 30,20 30,25 0,25"/></shapes>')
    things = (Kind.CAR, 8, 40, 0), (Kind.TRUCK, -8, 40, 0), (Kind.PEDESTRIAN, 4, 15, 0)
    assert sorted(frame(*things, shapes=[tmp_path / "b.xml"]).boxes[:, 0]) == [Kind.TRUCK, Kind.PEDESTRIAN]


def test_weather_and_light_change_the_picture_but_not_the_boxes():
    day, night, fog = (
        frame((Kind.CAR, 0, 50, 0), conditions=c) for c in (("clear", "day"), ("rain", "night"), ("fog", "day"))
    )
    assert night.image.mean() < 0.5 * day.image.mean()
    assert fog.image[95:112, 180:204].std() < 0.8 * day.image[95:112, 180:204].std()
    assert day.boxes.tolist() == night.boxes.tolist() == fog.boxes.tolist()


def data_source(**overrides):
    return ScenarioInputs(load_scenario(ROOT / "scenarios/urban_rush.yaml", overrides), Pool(1)).data


def test_zones_decide_the_conditions():
    zones = [{"light": "dusk"}, {"area": "harbour", "weather": "fog", "start_s": 10, "end_s": 20}]
    weather_zones = data_source(duration_s=60, zones=zones).camera.weather_zones
    found = weather_zones.along(np.array([(700, 50), (700, 50), (50, 50)]), np.array([15.0, 20.0, 15.0]))
    assert [CONDITIONS[index] for index in found] == [
        ("fog", "dusk"),
        ("clear", "dusk"),
        ("clear", "dusk"),
    ]


def test_the_default_test_set_is_large_varied_and_the_same_for_every_fleet():
    small, large = (data_source(**{"fleet.size": size, "zones": "evening"}) for size in (5, 100))
    fleet = ScenarioInputs(large.scenario).fleet
    frames = large.test_examples
    assert small.test_examples.folder == frames.folder
    boxes = np.concatenate([frames[index].boxes for index in range(len(frames))])
    assert len(frames) >= 300
    assert np.bincount(boxes[boxes[:, 5] == 1, 0].astype(int), minlength=5).min() >= 50
    rows = large.camera.test_rows(fleet.test_trips)
    assert not set(large.traffic.trace.rows["trip"][rows]) & {trip for chain in fleet.chains for trip in chain}
    seen = [shot.conditions for shot in large.camera.frames(rows).specs]
    assert len({c.light for c in seen}) == 3 <= len({c.weather for c in seen})


def test_the_servers_frames_are_the_same_for_every_fleet():
    tracks = write_tracks([{time_s: (10 * time_s, 5 * lane) for time_s in range(10)} for lane in range(30)])

    def server_rows(size, count):
        chosen = ScenarioInputs(load_scenario({"traffic.source": tracks, "fleet.size": size}), Pool(1))
        return chosen.data.camera.server_rows(chosen.fleet, count).tolist()

    for count in (12, 100):
        assert server_rows(2, count) == server_rows(20, count) == server_rows(27, count)
