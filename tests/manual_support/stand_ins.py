"""Small stand-ins for the files that a reader brings along."""

import json
import re
from pathlib import Path

import numpy as np
from PIL import Image

from classification_support import write_class_folders

KITTI_CLASSES = ("Car", "Van", "Truck", "Pedestrian", "Person_sitting", "Cyclist", "Tram", "Misc")


def write_pictures(folder, count):
    """Coarse noise, so that no two look alike. Returns their names."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(count)
    names = [f"{count}-{number:04}.jpg" for number in range(count)]
    for name in names:
        Image.fromarray(rng.integers(0, 256, (4, 6, 3), np.uint8)).resize((96, 64)).save(folder / name)
    return names


def write_kitti(root):
    (root / "training/label_2").mkdir(parents=True)
    for number, name in enumerate(write_pictures(root / "training/image_2", 80)):
        label = f"{KITTI_CLASSES[number % len(KITTI_CLASSES)]} 0 0 0 10 10 60 60 1 1 1 0 0 9 0"
        (root / "training/label_2" / name).with_suffix(".txt").write_text(label)
    return root


def write_bdd100k(root):
    (root / "labels/det_20").mkdir(parents=True)
    weathers, times = ("clear", "partly cloudy", "overcast", "rainy", "snowy"), ("daytime", "dawn/dusk", "night")
    labels = [{"category": "car", "box2d": {"x1": 200, "y1": 100, "x2": 1000, "y2": 600}}]
    for split, count in (("train", 80), ("val", 20)):
        rows = [
            {"name": name, "attributes": {"weather": weathers[n % 5], "timeofday": times[n % 3]}, "labels": labels}
            for n, name in enumerate(write_pictures(root / "images/100k" / split, count))
        ]
        (root / f"labels/det_20/det_{split}.json").write_text(json.dumps(rows))
    return root


class Datasets:
    """The manual writes a dataset's path as `PATH`. A link of that name leads to the kind that an example needs."""

    def __init__(self, folder):
        self.classes = write_class_folders(folder / "classes", (("train", 28), ("test", 4)), 32)
        self.kitti = write_kitti(folder / "kitti")
        self.bdd100k = write_bdd100k(folder / "bdd100k")

    def link_for(self, page, example):
        Path("PATH").unlink(missing_ok=True)
        if re.search("classif|cifar|hierfavg", page + example):
            Path("PATH").symlink_to(self.classes)
        else:
            Path("PATH").symlink_to(self.bdd100k if re.search(r"bdd|\b(weather|light):", example) else self.kitti)


def write_osm(path):
    """Three streets each way, 150 m apart, around four buildings."""
    lines = ['<osm version="0.6">']
    spot = lambda x, y: f'lat="{49.5 + y * 0.00135:.6f}" lon="{11 + x * 0.00208:.6f}"'  # noqa: E731
    lines += [f'<node id="{1 + 3 * x + y}" {spot(x, y)}/>' for x in range(3) for y in range(3)]
    corners = [(0.15, 0.15), (0.85, 0.15), (0.85, 0.85), (0.15, 0.85)]
    lines += [
        f'<node id="{100 + 10 * b + c}" {spot(b // 2 + x, b % 2 + y)}/>'
        for b in range(4)
        for c, (x, y) in enumerate(corners)
    ]
    ways = [
        (nodes, 'k="highway" v="residential"')
        for i in range(3)
        for nodes in ([1 + 3 * i, 2 + 3 * i, 3 + 3 * i], [1 + i, 4 + i, 7 + i])
    ]
    ways += [
        ([100 + 10 * b + c for c in (0, 1, 2, 3, 0)], 'k="building" v="yes"/><tag k="building:levels" v="7"')
        for b in range(4)
    ]
    lines += [
        f'<way id="{n}">' + "".join(f'<nd ref="{node}"/>' for node in nodes) + f"<tag {tag}/></way>"
        for n, (nodes, tag) in enumerate(ways, 1)
    ]
    path.write_text("\n".join([*lines, "</osm>"]))
    return path
