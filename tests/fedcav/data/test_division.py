"""Which classes and images a run uses, and who gets them."""

import json
from collections import Counter, namedtuple
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image, ImageFile

from fedcav.data.classes import with_classes
from fedcav.data.dataset import Dataset, LabelledImage
from fedcav.data.settings import ClassSettings
from fedcav.errors import InputError
from fedcav_sim import load_scenario
from fedcav_sim.fleet.world import Road
from fedcav_sim.scenario.loader import scenario_yaml
from fedcav_sim.simulation.inputs import ScenarioInputs
from fedcav_sim.traffic.fleet import build_fleet, ids_to_set_aside
from support import one_vehicle_per_id, timeline, write_tracks

WEATHERS, LIGHTS = ("clear", "partly cloudy", "rainy", "snowy"), ("daytime", "night")


@pytest.fixture(scope="module")
def bdd(tmp_path_factory):
    """160 training images: 20 of each weather and light, in drives of 4. And 16 for validation."""
    root = tmp_path_factory.mktemp("bdd")
    for split, each in (("train", 20), ("val", 2)):
        (root / split).mkdir()
        frames = []
        for number, (weather, light, _) in enumerate(product(WEATHERS, LIGHTS, range(each))):
            name = f"{split}{number // 4}-{number}.png"
            Image.new("RGB", (32, 18), (number, 0, 0)).save(root / split / name)
            box = {"x1": 100, "y1": 100, "x2": 900, "y2": 600}
            labels = [{"category": kind, "box2d": box} for kind in ("car", "person", "train")]
            frames.append({"name": name, "attributes": {"weather": weather, "timeofday": light}, "labels": labels})
        (root / f"det_{split}.json").write_text(json.dumps(frames))
    return root


def data_source(source, data=(), **more):
    settings = {"data": {"source": source, **dict(data)}, "network": "ideal", "train.imgsz": 64}
    return ScenarioInputs(load_scenario(settings, more)).data


def server_frames(chosen):
    return chosen.server_examples(np.arange(chosen.server_images))


def shards(chosen):
    client_data = chosen.client_data(None)
    return [client_data.images(vehicle) for vehicle in range(chosen.vehicles)]


def values(chosen, images, attribute):
    return {chosen.dataset.train[index].attributes[attribute] for index in images}


def paths(images):
    return {image.path for image in images}


def showing(*kinds):
    return LabelledImage(Path(), np.array([[kind, 0, 0, 1, 1, kind >= 0] for kind in kinds], np.float32).reshape(-1, 6))


@pytest.mark.parametrize(
    ("settings", "classes", "kinds"),
    [
        ({"drop": "van"}, ["Car", "vehicle.bus", "vehicle.tram", "pedestrian"], [0, 1, 2, 3, -1]),
        ({"keep": ["person", "car"], "ignore": ["Van"]}, ["pedestrian", "Car"], [1, -1, 0, -1]),
        (
            {"merge": {"big": ["vehicle.*"], "car": ["Car", "Van"]}, "drop": ["big"]},
            ["car", "pedestrian"],
            [0, 0, 1, -1],
        ),
    ],
)
def test_classes_are_merged_kept_dropped_and_ignored(settings, classes, kinds):
    whole = Dataset(["Car", "Van", "vehicle.bus", "vehicle.tram", "pedestrian"], [showing(0, 1, 2, 3, 4, -1)], [])
    found = with_classes(whole, ClassSettings(**settings))
    assert (found.classes, found.train[0].boxes[:, 0].tolist()) == (classes, kinds)
    assert found.train[0].boxes[:, 5].tolist() == [kind >= 0 for kind in kinds]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"classes": {"drop": ["trian"]}}, "data.classes.drop: .*Did you mean 'train'"),
        ({"classes": {"merge": {"a": "car", "b": "car"}}}, "in both 'a' and 'b'"),
        ({"classes": {"keep": "bus"}}, "show no object"),
        ({"train": {"where": {"wether": "rain"}}}, "data.train.where: .*Did you mean 'weather'"),
        ({"test": {"where": {"weather": "foggy"}}}, "data.test.where: no image has the weather 'fog'"),
        ({"server": {"where": {"light": ["day", "night"]}}}, "no training image is left for the clients"),
        ({"server": {}}, "should give a share"),
        ({"partition": {"by": "weather", "values": ["rain"], "shares": [1, 2]}}, "1 values but 2 shares"),
        ({"partition": {"by": "colour"}}, "no attribute 'colour'"),
        ({"partition": {"window": 41}}, "more than the fleet's 40"),
        ({"source": "camera", "server": {"share": 0.5}}, "set data.server.frames"),
        ({"source": "camera", "test": {"where": {"weather": "cloudy"}}}, "no weather of the camera's"),
    ],
)
def test_a_setting_that_does_not_suit_the_data_is_refused(bdd, data, cause):
    with pytest.raises(InputError, match=cause):
        shards(data_source(bdd, data))


def test_training_by_day_and_testing_by_night(bdd):
    data = {"train": {"where": {"timeofday": "Daytime"}}, "test": {"where": {"light": "night"}}}
    chosen = data_source(bdd, data)
    assert chosen.train_examples.attributes["light"] == ["day"] * 80
    assert chosen.test_examples.attributes["light"] == ["night"] * 8
    assert Counter(chosen.test_examples.attributes["weather"]) == dict.fromkeys(("clear", "cloudy", "rain", "snow"), 2)
    assert chosen.server_images == 0
    assert chosen.dataset.sha256 != data_source(bdd).dataset.sha256


def test_held_out_and_capped_sets_ignore_the_seed_and_keep_drives_whole(bdd):
    def chosen(seed, cap):
        return data_source(bdd, {"test": {"share": 0.2}, "train": {"max_images": cap}}, seed=seed).dataset

    small, large, whole = chosen(1, 10), chosen(2, 50), chosen(3, None)
    assert [(len(one.train), len(one.val)) for one in (small, large, whole)] == [(10, 32), (50, 32), (128, 32)]
    assert paths(small.train) < paths(large.train)
    assert paths(small.val) == paths(whole.val)
    train, val = ({image.path.name.partition("-")[0] for image in split} for split in (whole.train, whole.val))
    assert not train & val
    assert len(data_source(bdd, {"test": {"max_images": 5}}).test_examples) == 5


def test_the_server_holds_the_cloudy_quarter_and_each_client_one_other_weather(bdd):
    data = {
        "classes": {"keep": ["person", "car", "bus", "truck", "traffic sign"]},
        "server": {"share": 0.25, "where": {"weather": "cloudy"}},
        "partition": {"by": "weather", "values": ["clear", "rainy", "snowy"]},
    }
    chosen = data_source(bdd, data)
    assert server_frames(chosen).attributes["weather"] == ["cloudy"] * 40
    assert server_frames(chosen).box_counts(5).tolist() == [40, 40, 0, 0, 0]
    found = [(len(shard), values(chosen, shard, "weather")) for shard in shards(chosen)]
    assert found == [(40, {"clear"}), (40, {"rain"}), (40, {"snow"})]
    assert load_scenario(yaml.safe_load(scenario_yaml(chosen.scenario))).data == chosen.scenario.data


def test_the_servers_images_are_taken_from_the_clients_and_a_shortfall_is_noted(bdd):
    mixed = data_source(bdd, {"server": {"share": 0.1}}).dataset
    assert (len(mixed.server), len(mixed.train), len(paths(mixed.server + mixed.train))) == (16, 144, 160)
    short = data_source(
        bdd, {"server": {"share": 0.9, "where": {"weather": "snow"}}, "train": {"where": {"light": "day"}}}
    )
    assert (len(short.dataset.server), len(short.dataset.train)) == (40, 60)
    assert any("holds 40 images, not 90" in note for note in short.notes)


def test_clients_divide_a_value_or_get_several_whole(bdd):
    chosen = data_source(bdd, {"partition": {"by": "light"}}, **{"fleet.size": 3})
    found = [(len(shard), values(chosen, shard, "light")) for shard in shards(chosen)]
    assert found == [(40, {"day"}), (80, {"night"}), (40, {"day"})]
    chosen = data_source(bdd, {"partition": {"by": "sequence", "shares": [5, 0, 3, 2]}})
    assert [(len(shard), len(values(chosen, shard, "sequence"))) for shard in shards(chosen)] == [
        (80, 20),
        (0, 0),
        (48, 12),
        (32, 8),
    ]
    assert sorted(np.concatenate(shards(chosen))) == list(range(160))


def test_shares_of_values_are_in_proportion_and_the_images_left_over_are_noted(bdd):
    chosen = data_source(bdd, {"partition": {"by": "weather", "values": ["rain", "snow", "rain"], "shares": [3, 2, 1]}})
    assert [len(shard) for shard in shards(chosen)] == [30, 20, 10]
    assert chosen.client_data(None).notes() == ["The partition gives 100 of the 160 training images to no client."]


def test_windows_overlap_with_their_neighbours_only(bdd):
    found = [set(shard) for shard in shards(data_source(bdd, {"partition": {"window": 3}}, **{"fleet.size": 8}))]
    assert [len(found[0] & other) for other in found] == [60, 40, 20, 0, 0, 0, 20, 40]
    assert Counter(image for shard in found for image in shard) == dict.fromkeys(range(160), 3)


@pytest.mark.parametrize("alpha", [0.1, 1, 100])
def test_dirichlet_spreads_rare_classes_with_the_distributions_variance(bdd, alpha):
    images = [showing(0, 0, 1 + number % 2, -1) for number in range(400)] + [showing()] * 8
    partition, parts = data_source(bdd, {"partition": {"alpha": alpha}}).scenario.data.partition, []
    for seed in range(60):
        found = partition.split(Dataset(["car", "bus", "tram"], images, []), 4, np.random.default_rng(seed))
        assert sorted(np.concatenate(found)) == list(range(408))
        assert [(shard >= 400).sum() for shard in found] == [2] * 4
        parts += [np.bincount(shard[shard < 400] % 2, minlength=2) / 200 for shard in found]
    assert np.var(parts) == pytest.approx(0.25 * 0.75 / (4 * alpha + 1), rel=0.2)
    assert abs(np.corrcoef(np.transpose(parts))[0, 1]) < 0.2


def drive(source, data, zones, seconds):
    """Two vehicles go east at 10 m/s, one at y = 0 and one at y = 100, and take a frame every second."""
    tracks = write_tracks([{time: (10 * time, y_m) for time in range(seconds)} for y_m in (0, 100)])
    chosen = data_source(source, data, **{"traffic.source": tracks, "zones": zones, "data.camera.spacing_m": 1})
    chosen.fleet = one_vehicle_per_id(chosen.traffic.trace)
    chosen.vehicles = 2
    client_data, world = chosen.client_data(None), Road(chosen.traffic.trace, chosen.fleet)
    for step in range(seconds):
        world.move_to(step)
        client_data.collect(world)
    return chosen, client_data


def test_on_a_route_a_vehicle_collects_images_of_the_zone_that_it_is_in(bdd):
    south = [[-5, -50], [999, -50], [999, 50], [-5, 50]]
    zones = [{"area": south, "weather": "rain"}, {"light": "night", "start_s": 6}, {"weather": "fog", "start_s": 10}]
    chosen, client_data = drive(bdd, {"partition": "route"}, zones, 13)
    for vehicle, weather in enumerate(("rain", "clear")):
        attributes = client_data.examples(client_data.images(vehicle), 64).attributes
        assert (attributes["weather"], attributes["light"]) == ([weather] * 10, ["day"] * 6 + ["night"] * 4)
    assert "matches fog/night, so 6 of the vehicles' 26" in client_data.notes()[0]
    assert chosen.scenario.data.follows_traffic


def test_on_a_route_vehicles_share_images_only_when_they_run_out_and_none_holds_one_twice(bdd, dataset):
    for seconds, each, together in ((10, 10, 20), (50, 20, 20)):
        _, client_data = drive(bdd, {"partition": "route"}, [], seconds)
        assert (
            client_data.counts.tolist() == [len(set(client_data.images(vehicle))) for vehicle in (0, 1)] == [each] * 2
        )
        assert len({*client_data.images(0), *client_data.images(1)}) == together
    with pytest.raises(InputError, match="give the weather or the light"):
        drive(dataset, {"partition": "route"}, [], 5)


def test_a_reservoir_is_an_even_sample_of_the_drive_and_newest_is_its_end(bdd):
    def kept_steps(keep):
        chosen, client_data = drive("camera", {"camera": {"keep": keep, "frames_kept": 200}}, [], 1000)
        return np.array([chosen.traffic.trace.step_of(client_data.images(vehicle)) for vehicle in (0, 1)])

    assert sorted(kept_steps("newest")[0]) == list(range(800, 1000))
    steps = kept_steps("reservoir")
    assert len(set(steps[0])) == 200 > len(set(steps[0]) & set(steps[1]))
    assert np.bincount(steps.ravel() // 250) == pytest.approx([100] * 4, abs=25)
    for keep, lights in (("newest", {"night"}), ("reservoir", {"day", "night"})):
        data = {"partition": "route", "camera": {"keep": keep, "frames_kept": 12}}
        chosen, client_data = drive(bdd, data, [{"light": "night", "start_s": 20}], 40)
        assert values(chosen, client_data.images(0), "light") == lights


def test_the_servers_camera_frames_are_in_its_conditions_and_from_trips_of_its_own():
    tracks = write_tracks([{time: (10 * time + 20 * n, 0) for time in range(10)} for n in range(10)])
    data = {"server": {"frames": 6, "where": {"weather": "snowy"}}}
    more = {"traffic.source": tracks, "fleet.size": 8, "zones": [{"light": "dusk"}, {"light": "night", "start_s": 7}]}
    chosen = data_source("camera", data, **more)
    camera, trace = chosen.camera, chosen.traffic.trace
    fleet = build_fleet(trace, 0, 8, set_aside=ids_to_set_aside(trace, 0))
    assert server_frames(chosen).attributes["weather"] == ["snow"] * 6
    assert set(server_frames(chosen).attributes["light"]) <= {"dusk", "night"}
    (spare,) = set(range(10)) - {*fleet.test_trips, *np.concatenate(fleet.chains)}
    assert trace.rows["trip"][camera.server_rows(fleet, 6)].tolist() == [spare] * 6
    trips = Counter(trace.rows["trip"][camera.server_rows(fleet, 85)])
    assert (trips[spare], trips[fleet.test_trips[0]], trips.total()) == (10, 0, 85)
    with pytest.raises(InputError, match="at most 90"):
        camera.server_rows(fleet, 91)
    assert trace.step_of(camera.test_rows(fleet.test_trips, {"light": ["night"]})).tolist() == [7, 8, 9]
    with pytest.raises(InputError, match=r"data\.test\.where"):
        camera.test_rows(fleet.test_trips, {"light": ["day"]})


def test_a_timeline_decodes_no_image(bdd, monkeypatch):
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("an image was decoded"))
    data = {"source": bdd, "partition": {"by": "weather", "shares": [1, 1, 1]}, "server": {"share": 0.2}}
    assert len(timeline({"data": data, "network": "ideal", "federation": {"rounds": 2}}).finish().attempts) == 6
    chosen = data_source(bdd, data)
    assert (chosen.shape(128), len(chosen.dataset.sha256)) == ((96, 128), 64)


def test_frames_that_would_fill_the_disk_are_refused(bdd, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: namedtuple("Usage", "free")(10**9))
    with pytest.raises(InputError, match=r"need 2\.0 GB .* 1\.0 GB free"):
        data_source(bdd).dataset.decode("train", (2048, 2048))
