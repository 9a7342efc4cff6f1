"""Partitions by label shards and by place."""

from pathlib import Path

import numpy as np
import pytest

from fedcav.data.partition import ByPlace, LabelShards
from fedcav.tasks import ArrayDataset
from fedcav_sim import InputError, load_scenario
from fedcav_sim.fleet.world import Road
from fedcav_sim.simulation.inputs import ScenarioInputs
from support import standing, write_tracks

LABELS = np.arange(800) % 8
DIGITS = ArrayDataset(LABELS[:, None], LABELS, LABELS[:, None], LABELS)
RING = {
    "duration_s": 120,
    "traffic": {"source": "ring", "horizon_s": 0},
    "fleet": {"size": 32},
    "network": {"cell": "off", "rsu": {"sites": {"poi_type": "quarter"}}},
}


def inputs_of(partition, overrides, dataset=DIGITS):
    """A run's inputs whose dataset is `DIGITS`."""
    inputs = ScenarioInputs(load_scenario(RING, {"data.source": Path(), "data.partition": partition} | overrides))
    inputs.dataset = dataset
    return inputs


def quadrant(positions_m):
    return (2 * (positions_m[:, 0] > 0) + (positions_m[:, 1] > 0)).tolist()


@pytest.mark.parametrize("seed", range(3))
def test_label_shards_give_every_image_once_and_each_client_at_most_two_classes(seed):
    shards = LabelShards().shards(DIGITS, 20, np.random.default_rng(seed))
    assert sorted(np.concatenate(shards)) == list(range(800))
    assert {len(shard) for shard in shards} == {40}
    assert max(len(set(LABELS[shard])) for shard in shards) == 2
    with pytest.raises(InputError, match="1,000 shards are more than the 800"):
        LabelShards().shards(DIGITS, 500, np.random.default_rng(seed))


@pytest.mark.parametrize(
    ("areas", "each", "classes", "images"),
    [(3, None, [3, 3, 2], 800), (16, None, [1] * 16, 800), (2, 3, [3, 3], 600), (4, 5, [5] * 4, 800)],
)
def test_classes_are_dealt_to_areas_in_turn(areas, each, classes, images):
    by_area = ByPlace(classes_per_area=each).shards(DIGITS, areas, np.random.default_rng(0))
    assert [len(set(LABELS[own])) for own in by_area] == classes
    assert sum(map(len, by_area)) == images


@pytest.mark.parametrize("areas", ["districts", "sites"])
def test_vehicles_have_the_classes_of_where_they_start_at_any_speed_and_in_any_mode(areas):
    found = []
    for overrides in ({"traffic.speed_mps": 0}, {"traffic.speed_mps": 30, "federation.mode": "centralized"}):
        inputs = inputs_of({"areas": areas}, overrides)
        found.append(list(map(inputs.data.client_data(None).images, range(32))))
    assert np.array_equal(*found)
    assert sorted(np.concatenate(found[0])) == list(range(800))
    world = inputs.new_world()
    world.move_to(0)
    pairs = {
        (home, kind) for home, own in zip(quadrant(world.position_m), found[0], strict=True) for kind in LABELS[own]
    }
    assert sorted(home for home, _ in pairs) == [0, 0, 1, 1, 2, 2, 3, 3]


def test_a_vehicle_gathers_the_classes_of_where_it_has_been_and_forgets_the_oldest():
    moving = standing(-500, until_s=10) | dict.fromkeys(range(10, 30), (500, 0))
    classes = {"west": [0, 1], "east": [7]}
    overrides = {
        "traffic.source": write_tracks([moving, moving]),
        "fleet.size": 2,
        "network.rsu.sites": [{"name": "west", "x_m": -400, "y_m": 0}, {"name": "east", "x_m": 400, "y_m": 0}],
    }
    partition = {"follows": "route", "areas": "sites", "classes": classes, "images_per_s": 2.5, "images_kept": 40}
    inputs = inputs_of(partition, overrides)
    data = inputs.data.client_data(None)
    world = Road(inputs.traffic.trace, inputs.fleet)
    held = []
    for step in range(30):
        world.move_to(step)
        data.collect(world)
        held.append(LABELS[data.images(0)].tolist())
    assert (len(held[9]), set(held[9])) == (25, {0, 1})
    assert held[11] == held[9] + [7] * 5
    assert held[29] == [7] * 40
    assert not set(data.images(0)) & set(data.images(1))


def test_detection_is_dealt_by_place_too(dataset):
    partition = {"classes": {"north-east": "disc", "south-west": "square"}}
    inputs = ScenarioInputs(load_scenario(RING, {"data.source": dataset, "data.partition": partition}))
    data = inputs.data.client_data(None)
    world = inputs.new_world()
    world.move_to(0)
    shown = [{int(inputs.dataset.train[image].boxes[0, 0]) for image in data.images(one)} for one in range(32)]
    assert shown == [{0: {0}, 3: {1}}.get(home, set()) for home in quadrant(world.position_m)]


@pytest.mark.parametrize(
    ("partition", "overrides", "message"),
    [
        ({"classes": {"north-est": [1]}}, {}, "no area 'north-est'. Did you mean"),
        ({"classes": {"north-east": [9]}}, {}, "no class '9'"),
        ({"classes_per_area": 9}, {}, "only 8 classes"),
        ({"areas": "sites"}, {"network.preset": "ideal"}, "an ideal network has no sites"),
    ],
)
def test_mistakes_in_a_partition_by_place_are_named(partition, overrides, message):
    with pytest.raises(InputError, match=message):
        inputs_of(partition, overrides).data.client_data(None)
