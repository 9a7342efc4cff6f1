"""nuScenes: 3D boxes, projected into each camera's key frames."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from fedcav.data.dataset import NO_IMAGE, Dataset
from fedcav.data.readers.collector import UNKNOWN_LINES, UNLISTED, Collector
from fedcav.data.readers.jsonfile import Record, records
from fedcav.data.readers.projection import cuboid_corners_m, project, seen_from
from fedcav.data.readers.tables import Log, Named, Row, Table, attributes_of, camera_images, key_pictures, table_files
from fedcav.data.readers.tree import SplitLists, Tree
from fedcav.data.vocabulary import SEQUENCE
from fedcav.errors import InputError, reading

LAYOUT = "nuScenes"
_OWN_2D_BOXES = "2D boxes of object_ann.json, since the 3D boxes are read"
_Triple = tuple[float, float, float]
_Quaternion = tuple[float, float, float, float]


class _Scene(Named):
    log_token: str
    description: str = ""


class _Sample(Row):
    scene_token: str


class _Instance(Row):
    category_token: str


class _Pose(Row):
    translation: _Triple
    rotation: _Quaternion


class _Sensor(_Pose):
    camera_intrinsic: list[_Triple]


class _Cuboid(Record):
    sample_token: str
    instance_token: str
    translation: _Triple
    size: _Triple
    rotation: _Quaternion


def label_files(tree: Tree) -> list[Path]:
    """Return the tables of nuScenes that the folder has, if any, with the split lists."""
    tables = table_files(tree, "sample_annotation")
    return tables and [*tables, *tree.files(SplitLists.PATTERN)]


def read(tree: Tree, files: list[Path]) -> Dataset:
    """Read the dataset from its tables."""
    labels, *others = (file for file in files if file.stem.lower() == "sample_annotation")
    if others:
        raise InputError(f"{tree.root}: holds both {labels.parent} and {others[0].parent}. Give the path of one.")
    folder = labels.parent
    on_disk = set(tree.images)
    categories = Table(folder, "category", Named)
    collector = Collector(LAYOUT, (category.name for category in categories.values()))
    scenes = Table(folder, "scene", _Scene)
    samples = Table(folder, "sample", _Sample)
    logs = Table(folder, "log", Log)
    lists = SplitLists(tree, files, {scene.name for scene in scenes.values()})
    labelled = list(key_pictures(folder))
    pictures = [picture for picture in labelled if folder.parent / picture.filename in on_disk]
    collector.skipped.update({NO_IMAGE: len(labelled) - len(pictures), UNKNOWN_LINES: lists.unknown})
    needed = {picture.ego_pose_token for picture in pictures}
    poses = Table(folder, "ego_pose", _Pose, lambda pose: pose.token in needed)
    sensors = Table(folder, "calibrated_sensor", _Sensor)
    instances = Table(folder, "instance", _Instance)
    cuboids: dict[str, list[tuple[float, ...]]] = defaultdict(list)
    for one in records(labels, _Cuboid):
        kind = collector.class_id(categories[instances[one.instance_token].category_token].name)
        cuboids[samples[one.sample_token].token].append((kind, *one.translation, *one.size, *one.rotation))

    for picture in pictures:
        scene = scenes[samples[picture.sample_token].scene_token]
        if (split := lists.split_of(scene.name)) is None:
            collector.skipped[UNLISTED] += 1
            continue
        size = picture.width, picture.height
        sensor = sensors[picture.calibrated_sensor_token]
        if len(sensor.camera_intrinsic) != 3:
            raise InputError(f"{folder / 'calibrated_sensor.json'}: '{sensor.token}' has no 3×3 camera_intrinsic")
        with reading(folder, ValueError):  # a quaternion of zero length
            rows = _rows(cuboids[picture.sample_token], poses[picture.ego_pose_token], sensor, size)
        attributes = attributes_of(picture, logs[scene.log_token]) | _conditions(scene.description)
        attributes[SEQUENCE] = scene.name.lower()
        collector.add(split, folder.parent / picture.filename, rows, size, attributes, labels)
    for file in files:
        if file.name.lower() == "object_ann.json" and file.stat().st_size:
            collector.skipped[_OWN_2D_BOXES] += sum(1 for _ in records(file, Record))
    return collector.dataset(labels, camera_images(tree.images))


def _rows(cuboids: list[tuple[float, ...]], vehicle: _Pose, sensor: _Sensor, size: tuple[int, int]) -> np.ndarray:
    """Return the class and the box of each cuboid that shows in one camera's image."""
    if not cuboids:
        return np.empty((0, 5))
    kinds, centres_m, sizes_m, quaternions = np.split(np.array(cuboids), [1, 4, 7], axis=1)
    corners_m = cuboid_corners_m(centres_m, sizes_m[:, [1, 0, 2]], quaternions)  # nuScenes gives the width first
    for pose in (vehicle, sensor):
        corners_m = seen_from(corners_m, pose.translation, pose.rotation)
    rows = np.hstack([kinds, project(corners_m, np.array(sensor.camera_intrinsic), size)])
    return rows[~np.isnan(rows[:, 1])]


def _conditions(description: str) -> dict[str, str]:
    """Return the weather and light of a scene, which nuScenes gives only as words in its description."""
    rains = re.search(r"(?<!after )\brain", description, re.IGNORECASE)
    is_night = re.search(r"\bnight", description, re.IGNORECASE)
    return {"weather": "rain" if rains else "clear", "light": "night" if is_night else "day"}
