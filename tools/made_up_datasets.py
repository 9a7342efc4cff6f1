"""Datasets of any size in each layout that we read, for benchmarks. Each image is the same, with ten boxes."""

import json
from collections.abc import Callable, Iterable
from itertools import batched
from pathlib import Path
from typing import Any

from PIL import Image

_WIDTH_PX, _HEIGHT_PX = 1280, 720
_MOST_LINKS = 1000  # file systems limit the names of one file
_BOXES_PX = [(100 * n + 20, 40 * n + 10, 100 * n + 90, 40 * n + 70) for n in range(10)]


def _write(path: Path, content: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def _pictures(folder: Path, count: int) -> list[str]:
    folder.mkdir(parents=True)
    names = [f"{number:06}.jpg" for number in range(count)]
    for original, *others in batched(names, _MOST_LINKS, strict=False):
        Image.new("RGB", (_WIDTH_PX, _HEIGHT_PX)).save(folder / original)
        for name in others:
            (folder / name).hardlink_to(folder / original)
    return names


def _texts(folder: Path, names: list[str], lines: Iterable[str]) -> None:
    text = "\n".join(lines)
    for name in names:
        _write((folder / name).with_suffix(".txt"), text)


def yolo(root: Path, count: int) -> Path:
    lines = (f"0 {left / _WIDTH_PX + 0.1} {top / _HEIGHT_PX + 0.1} 0.05 0.08" for left, top, *_ in _BOXES_PX)
    _texts(root / "labels/train", _pictures(root / "images/train", count), lines)
    _write(root / "data.yaml", "train: images/train\nnames: [car]")
    return root


def kitti(root: Path, count: int) -> Path:
    lines = ("Car 0 0 0 {} {} {} {} 1 1 1 0 0 9 0".format(*box) for box in _BOXES_PX)
    _texts(root / "training/label_2", _pictures(root / "training/image_2", count), lines)
    return root


def bdd100k(root: Path, count: int) -> Path:
    labels = [{"category": "car", "box2d": dict(zip(("x1", "y1", "x2", "y2"), box, strict=True))} for box in _BOXES_PX]
    names = _pictures(root / "images/100k/train", count)
    rows = [{"name": name, "attributes": {"weather": "rainy"}, "labels": labels} for name in names]
    _write(root / "labels/det_20/det_train.json", rows)
    return root


def coco(root: Path, count: int) -> Path:
    names = _pictures(root / "train", count)
    images = [{"id": name, "file_name": name, "width": _WIDTH_PX, "height": _HEIGHT_PX} for name in names]
    boxes = [{"image_id": name, "category_id": 1, "bbox": [*box[:2], 70, 60]} for name in names for box in _BOXES_PX]
    content = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "car"}]}
    _write(root / "annotations/instances_train.json", content)
    return root


def _tables(root: Path, version: str, count: int, own: Callable[[list[str]], dict[str, Any]]) -> Path:
    names = _pictures(root / "samples/CAM_FRONT", count)
    shared = {"ego_pose_token": "e", "calibrated_sensor_token": "c", "is_key_frame": True}
    shared |= {"width": _WIDTH_PX, "height": _HEIGHT_PX}
    tables = {
        "category": [{"token": "k", "name": "vehicle.car"}],
        "log": [{"token": "l"}],
        "sample": [{"token": name, "scene_token": "s", "log_token": "l"} for name in names],
        "sample_data": [shared | {"token": n, "sample_token": n, "filename": f"samples/CAM_FRONT/{n}"} for n in names],
    }
    for table, rows in (tables | own(names)).items():
        _write(root / version / f"{table}.json", rows)
    return root


def nuimages(root: Path, count: int) -> Path:
    def own(names: list[str]) -> dict[str, Any]:
        return {
            "object_ann": [
                {"sample_data_token": n, "category_token": "k", "bbox": box} for n in names for box in _BOXES_PX
            ]
        }

    return _tables(root, "v1.0-train", count, own)


def nuscenes(root: Path, count: int) -> Path:
    still = {"translation": [0, 0, 0], "rotation": [1, 0, 0, 0]}
    cuboids = [
        still | {"instance_token": "i", "translation": [3 * n - 12, 0, 20], "size": [2, 4, 2]} for n in range(10)
    ]

    def own(names: list[str]) -> dict[str, Any]:
        return {
            "instance": [{"token": "i", "category_token": "k"}],
            "scene": [{"token": "s", "name": "scene", "log_token": "l"}],
            "ego_pose": [still | {"token": "e"}],
            "calibrated_sensor": [
                still | {"token": "c", "camera_intrinsic": [[900, 0, 640], [0, 900, 360], [0, 0, 1]]}
            ],
            "sample_annotation": [cuboid | {"sample_token": name} for name in names for cuboid in cuboids],
        }

    return _tables(root, "v1.0-trainval", count, own)


WRITERS = {write.__name__: write for write in (yolo, kitti, bdd100k, coco, nuimages, nuscenes)}
