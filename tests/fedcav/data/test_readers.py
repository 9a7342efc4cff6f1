import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import asdict

import numpy as np
import pytest
import typer
from PIL import Image
from pycocotools.coco import COCO
from typer.testing import CliRunner

from fedcav.data import stamps
from fedcav.data.contents import describe_dataset
from fedcav.data.readers import jsonfile, read_dataset
from fedcav.data.readers.projection import cuboid_corners_m, project
from fedcav.data.subsets import with_validation_split
from fedcav.errors import InputError
from fedcav_sim.cli.data import data

KITTI_LINE = "{} 0.00 0 1.85 {} 1.67 1.87 3.69 -16.53 2.39 58.49 1.57"
CAR = KITTI_LINE.format("Car", "20 10 60 40")


def put(path, content):
    """An image of this size, a text, or JSON."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, tuple):
        Image.new("RGB", content).save(path)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    return path


def boxes_px(image, width, height):
    return (image.boxes * np.array([1, width, height, width, height, 1])).round(2).tolist()


def present(counts):
    return {name: count for name, count in counts.items() if count}


def kitti(root, images=4):
    for index in range(images):
        put(root / f"training/image_2/{index:06}.png", (200, 50))
        put(root / f"training/label_2/{index:06}.txt", CAR + "\n")
    return root


def bdd_label(category, right=640, **more):
    return {"category": category, "box2d": {"x1": 128, "y1": 72, "x2": right, "y2": 360}, **more}


def coco(images, annotations=()):
    return {
        "images": [{"id": 7 + n, "file_name": name, "width": 100, "height": 50} for n, name in enumerate(images)],
        "categories": [{"id": 18, "name": "dog"}, {"id": 3, "name": "car"}],
        "annotations": [{"image_id": 7, "category_id": 18, "bbox": [10, 5, 30, 20]} | one for one in annotations],
    }


@pytest.mark.parametrize(("name", "splits"), [("kitti_tiny", [50, 25]), ("kitti_native_png", [3])])
def test_kitti_samples_have_the_counts_of_their_files(real_data, name, splits):
    root = real_data / "images" / name
    kinds = Counter(line.split()[0] for file in root.glob("*/label_2/*") for line in file.read_text().splitlines())
    found = describe_dataset(root)
    assert found.ignored_regions == kinds.pop("DontCare")
    assert (present(found.boxes), [split.images for split in found.splits.values()]) == (kinds, splits)


@pytest.mark.parametrize("name", ["bdd_rebuilt", "bdd_native_2018", "bdd_native_det20", "bdd_native_perimage"])
def test_bdd_samples_have_the_counts_of_their_files(real_data, name):
    root, frames = real_data / "images" / name, []
    for file in root.rglob("*.json"):
        content = json.loads(file.read_text())
        frames += content if isinstance(content, list) else [content | {"labels": content["frames"][0]["objects"]}]
    newer = {"person": "pedestrian", "bike": "bicycle", "motor": "motorcycle"}
    kinds = [label["category"] for frame in frames for label in frame["labels"] if "box2d" in label]
    found = describe_dataset(root)
    assert (found.images, present(found.boxes)) == (len(frames), Counter(newer.get(kind, kind) for kind in kinds))
    assert found.attributes["light"]["day"] == sum(frame["attributes"]["timeofday"] == "daytime" for frame in frames)


def test_the_coco_sample_has_the_boxes_that_pycocotools_reads(real_data):
    root = real_data / "images/coco_sample"
    reference, ours = COCO(root / "annotations/instances_train.json"), read_dataset(root)
    assert (len(ours.classes), sum(len(image.boxes) for image in ours.train)) == (80, 33)
    for image, stated in zip(ours.train, reference.imgs.values(), strict=True):
        rows = boxes_px(image, *Image.open(image.path).size)
        for (kind, left, top, right, bottom, _), true in zip(rows, reference.imgToAnns[stated["id"]], strict=True):
            assert ours.classes[int(kind)] == reference.cats[true["category_id"]]["name"]
            assert [left, top, right - left, bottom - top] == pytest.approx(true["bbox"], abs=0.02)


def test_nuscenes_boxes_are_within_a_pixel_of_mmdetection3ds(real_data):
    root = real_data / "images/nuscenes_rebuilt"
    expected, ours = json.loads((root / "expected_2d.json").read_text()), read_dataset(root)
    assert (len(ours.train), sum(len(image.boxes) for image in ours.train)) == (6, 84)
    for image in ours.train:
        rows, true = np.array(boxes_px(image, 1600, 900)), expected[image.path.relative_to(root).as_posix()]
        assert len(rows) == len(true)
        for one in true:
            apart_px = np.abs(rows[:, 1:5] - one["bbox_xyxy"]).max(axis=1)
            assert apart_px.min() < 0.1
            assert one["category"].split("_")[0] in ours.classes[int(rows[apart_px.argmin(), 0])]
    assert read_dataset(root / "v1.0-mini").sha256 == ours.sha256


def test_a_cuboid_is_cut_at_the_images_edge_and_at_the_camera():
    centres_m = np.array([[0, 0, 11], [5, 0, 11], [2, 0, 0], [0, 0, -5], [90, 0, 11], [4, 4, 10]], float)
    sizes_m = np.array([[2, 2, 2], [2, 2, 2], [2, 1, 20], [2, 2, 2], [2, 2, 2], [1e-6, 4 * 2**0.5, 0]])
    turns = np.array([[1.0, 0, 0, 0]] * 5 + [[np.cos(np.pi / 8), 0, 0, np.sin(np.pi / 8)]])
    intrinsic = np.array([[100, 0, 50], [0, 100, 50], [0, 0, 1]])
    whole, at_edge, alongside, behind, outside, bar = project(
        cuboid_corners_m(centres_m, sizes_m, turns), intrinsic, (100, 100)
    )
    assert whole == pytest.approx([40, 40, 60, 60])
    assert at_edge == pytest.approx([50 + 400 / 12, 40, 100, 60])
    assert alongside == pytest.approx([60, 25, 100, 75])  # its near side, x = 1, leaves the image at z = 2
    assert bar == pytest.approx([80, 80, 100, 100], abs=1e-3)  # across the corner; a clipped box would start at 70
    assert np.isnan([behind, outside]).all()


def test_nuscenes_takes_conditions_from_the_scene_and_honours_lists_of_scenes(tmp_path):
    still = {"translation": [0, 0, 0], "rotation": [1, 0, 0, 0]}
    names = {"a": "Night, heavy rain", "b": "After rain, train, rough terrain"}
    picture = {"ego_pose_token": "e", "calibrated_sensor_token": "c", "width": 100, "height": 100}
    tables = {
        "category": [{"token": "k", "name": "vehicle.car"}],
        "instance": [{"token": "i", "category_token": "k"}],
        "log": [{"token": "l"}],
        "scene": [{"token": n, "name": f"scene-{n}", "log_token": "l", "description": d} for n, d in names.items()],
        "sample": [{"token": n, "scene_token": n} for n in names],
        "ego_pose": [still | {"token": "e", "translation": [0, 0, 4]}],
        "calibrated_sensor": [still | {"token": "c", "camera_intrinsic": [[100, 0, 50], [0, 100, 50], [0, 0, 1]]}],
        "sample_data": [
            picture | {"token": n + key, "sample_token": n, "filename": f"samples/CAM/{n}.jpg", "is_key_frame": not key}
            for n in names
            for key in ("", "sweep")
        ],
        "sample_annotation": [
            still | {"sample_token": "a", "instance_token": "i", "translation": [0, 0, 15], "size": [2, 4, 2]}
        ],
    }
    for name, rows in tables.items():
        put(tmp_path / f"v1.0-trainval/{name}.json", rows)
    for name in names:
        put(tmp_path / f"samples/CAM/{name}.jpg", (100, 100))
    put(tmp_path / "val.txt", "scene-a\n")
    found = read_dataset(tmp_path)
    assert boxes_px(found.val[0], 100, 100) == [[0, 30, 40, 70, 60, 1]]
    seen = [(image.attributes["weather"], image.attributes["light"]) for image in (*found.val, *found.train)]
    assert (seen, found.skipped) == ([("rain", "night"), ("clear", "day")], {})
    for boxes_2d in ([], [{"bbox": [1, 2, 3, 4]}]):  # TIER IV's sets have nuImages' table too
        put(tmp_path / "v1.0-trainval/object_ann.json", boxes_2d)
        both = read_dataset(tmp_path)
        assert (both.layout, both.sha256, sum(both.skipped.values())) == ("nuScenes", found.sha256, len(boxes_2d))
    put(tmp_path / "v1.0-trainval/instance.json", [])
    with pytest.raises(InputError, match=r"instance\.json: no row has the token 'i'"):
        read_dataset(tmp_path)


def test_nuimages_has_a_folder_of_tables_for_each_split(tmp_path):
    for split in ("train", "val", "mini"):
        picture = {"sample_token": "s", "ego_pose_token": "", "calibrated_sensor_token": "", "width": 160, "height": 90}
        tables = {
            "category": [{"token": "f", "name": "flat.driveable_surface"}, {"token": "k", "name": "vehicle.car"}],
            "log": [{"token": "l", "logfile": f"drive-{split}", "location": "boston-seaport"}],
            "sample": [{"token": "s", "log_token": "l"}],
            "sample_data": [
                picture | {"token": "key", "filename": f"samples/CAM_BACK/{split}.jpg", "is_key_frame": True},
                picture | {"token": "other", "filename": "sweeps/CAM_BACK/x.jpg", "is_key_frame": False},
            ],
            "object_ann": [{"sample_data_token": "key", "category_token": "k", "bbox": [16, 9, 80, 45], "mask": None}],
        }
        for name, rows in tables.items():
            put(tmp_path / f"v1.0-{split}/{name}.json", rows)
        put(tmp_path / f"samples/CAM_BACK/{split}.jpg", (160, 90))
    found = read_dataset(tmp_path)
    assert (found.classes, [image.path.stem for image in found.train + found.val]) == (
        ["vehicle.car"],
        ["train", "val"],
    )
    assert boxes_px(found.val[0], 160, 90) == [[0, 16, 9, 80, 45, 1]]
    assert found.val[0].matches({"sequence": ["drive-val"], "camera": ["cam_back"], "location": ["boston-seaport"]})


def test_kitti_has_ignore_regions_a_score_column_and_images_of_several_sizes(tmp_path):
    kitti(tmp_path, 2)
    put(tmp_path / "testing/image_2/000001.png", (999, 999))
    put(tmp_path / "training/image_2/000001.png", (100, 80))
    lines = [KITTI_LINE.format("cyclist", "20 10 60 40") + " 0.93", "", KITTI_LINE.format("DontCare", "1 2 3 4")]
    (tmp_path / "training/label_2/000001.txt").write_bytes(b"\xef\xbb\xbf" + "\r\n".join(lines).encode())
    found = read_dataset(tmp_path)
    assert boxes_px(found.train[0], 200, 50) == [[0, 20, 10, 60, 40, 1]]
    assert boxes_px(found.train[1], 100, 80) == [
        [found.classes.index("Cyclist"), 20, 10, 60, 40, 1],
        [-1, 1, 2, 3, 4, 0],
    ]
    assert len(found.classes) == 8
    assert found.decode("train", (32, 64)).box_counts(8).tolist() == [1, 0, 0, 0, 0, 1, 0, 0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 .5 .5 .1 .1", "15 columns"),
        (CAR.replace(".", ","), "expected numbers"),
        (CAR.replace("Car", "0"), "expected a class"),
        (KITTI_LINE.format("Car", "60 10 20 30"), "left, top, right and bottom"),
        (KITTI_LINE.format("Car", "nan 10 20 30"), "left, top, right and bottom"),
        (KITTI_LINE.format("Car", "600 10 700 30"), "resized"),
    ],
)
def test_a_bad_kitti_line_names_its_file_and_line(tmp_path, line, cause):
    put(kitti(tmp_path) / "training/label_2/000002.txt", f"{CAR}\n{line}\n")
    with pytest.raises(InputError, match=rf"000002\.txt, line 2: .*{cause}"):
        read_dataset(tmp_path)


def test_split_files_are_honoured_and_what_they_leave_out_is_counted(tmp_path):
    kitti(tmp_path, 6)
    (tmp_path / "training/label_2/000004.txt").unlink()
    (tmp_path / "training/image_2/000005.png").unlink()
    put(tmp_path / "ImageSets/train.txt", "3\ntraining\\image_2\\000000.png\n000099\n")
    put(tmp_path / "ImageSets/val.txt", "000001\n")
    found = with_validation_split(read_dataset(tmp_path))
    assert [[int(image.path.stem) for image in split] for split in (found.train, found.val)] == [[0, 3], [1]]
    assert list(found.skipped.values()) == [1, 1, 1, 1]
    put(tmp_path / "ImageSets/val.txt", "000003\n")
    with pytest.raises(InputError, match="both list '000003'"):
        read_dataset(tmp_path)


def test_kittis_drives_stay_on_one_side_of_the_held_out_split(tmp_path):
    order = np.random.default_rng(0).permutation(20)
    kitti(tmp_path, 20)
    put(tmp_path / "mapping/train_mapping.txt", "".join(f"2011_09_26 drive_{n // 4} {n:010}\n" for n in range(20)))
    put(tmp_path / "mapping/train_rand.txt", ",".join(map(str, order + 1)))
    found = with_validation_split(read_dataset(tmp_path))
    train, val = ({order[int(image.path.stem)] // 4 for image in split} for split in (found.train, found.val))
    assert (len(found.train), len(found.val), len(train), len(val)) == (16, 4, 4, 1)


def test_bdd_skips_unlabelled_images_and_joins_both_spellings_of_a_class(tmp_path):
    for name in ("a-1", "b-1", "absent-1", "null-1"):
        put(tmp_path / f"images/100k/train/{name}.jpg", (1280, 720))
    put(tmp_path / "images/10k/train/a-1.jpg", (1280, 720))
    spellings = ["motor", "motorcycle", "person", "pedestrian", "bike", "Bicycle"]
    unscored = [bdd_label("other vehicle"), bdd_label("car", attributes={"crowd": True})]
    labels = [*map(bdd_label, spellings), *unscored, {"category": "lane", "poly2d": []}, bdd_label("car", right=128)]
    frames = [
        {"name": "a-1.jpg", "attributes": {"weather": "rainy", "timeofday": "dawn/dusk"}, "labels": labels},
        {"name": "b-1.jpg", "labels": []},
        {"name": "null-1.jpg", "labels": None},
        {"name": "gone-1.jpg", "labels": labels},
    ]
    file = put(tmp_path / "labels/det_20/det_train.json", frames)
    found = describe_dataset(tmp_path)
    assert (found.images, found.ignored_regions) == (2, 2)
    assert present(found.boxes) == {"pedestrian": 2, "motorcycle": 2, "bicycle": 2}
    assert found.skipped == {
        "images without labels": 2,
        "labelled images whose file is missing": 1,
        "labels that are not boxes, such as lanes": 1,
        "boxes with no area inside their image": 1,
    }
    assert (found.attributes["weather"], found.attributes["light"]["dusk"]) == ({"rain": 1, "unknown": 1}, 1)
    assert describe_dataset(file) == found
    assert boxes_px(read_dataset(file).train[0], 1280, 720)[0] == [6, 128, 72, 640, 360, 1]


def test_bdd_images_may_be_shrunk_but_not_their_labels(tmp_path):
    put(tmp_path / "images/a-1.jpg", (320, 180))
    file = put(tmp_path / "mine.json", [{"name": "a-1.jpg", "labels": [bdd_label("car")]}])
    assert boxes_px(read_dataset(file).train[0], 320, 180) == [[2, 32, 18, 160, 90, 1]]
    put(file, [{"name": "a-1.jpg", "labels": [bdd_label("car", right=160)]}])
    with pytest.raises(InputError, match="seem rescaled"):
        read_dataset(file)


def test_a_coco_export_finds_each_splits_own_images_and_ignores_crowds(tmp_path):
    for split in ("train", "valid", "test"):
        put(tmp_path / split / "1.jpg", (200, 100))
        put(tmp_path / split / "_annotations.coco.json", coco(["1.jpg", "2.jpg"], [{}, {"iscrowd": 1.0}]))
    put(tmp_path / "valid/2.jpg", (200, 100))
    found = read_dataset(tmp_path)
    paths = [[image.path.relative_to(tmp_path).as_posix() for image in split] for split in (found.train, found.val)]
    assert (found.classes, paths) == (["car", "dog"], [["train/1.jpg"], ["valid/1.jpg", "valid/2.jpg"]])
    assert boxes_px(found.train[0], 200, 100) == [[1, 20, 10, 80, 50, 1], [-1, 20, 10, 80, 50, 0]]


def test_a_labelled_test_split_is_counted_and_scored_on_when_asked_for_or_alone(tmp_path):
    for split in ("train", "valid", "test"):
        put(tmp_path / split / "1.jpg", (100, 50))
        put(tmp_path / split / "_annotations.coco.json", coco(["1.jpg"], [{}]))

    def scored_on(split=None):
        return with_validation_split(read_dataset(tmp_path), split=split).val[0].path.parent.name

    contents = describe_dataset(tmp_path)
    assert (contents.images, list(contents.splits), contents.skipped) == (3, ["train", "val", "test"], {})
    assert "data.test.split" in contents.notes[0]
    assert (scored_on(), scored_on("test")) == ("valid", "test")
    shutil.rmtree(tmp_path / "valid")
    assert scored_on() == "test"
    put(tmp_path / "test/_annotations.coco.json", {key: coco(["1.jpg"])[key] for key in ("images", "categories")})
    assert describe_dataset(tmp_path).skipped == {"images without labels": 1}
    with pytest.raises(InputError, match="no labelled 'test' split"):
        scored_on("test")


def test_one_label_file_may_cover_the_folders_of_several_splits(tmp_path):
    for name in ("train/1.jpg", "val/2.jpg", "a/3.jpg", "b/3.jpg"):
        put(tmp_path / name, (100, 50))
    file = put(tmp_path / "all.json", coco(["1.jpg", "C:\\old\\2.jpg", "b\\3.jpg", "c/3.jpg"]))
    assert [image.path.parent.name for image in read_dataset(file).train] == ["train", "val", "b"]
    with pytest.raises(InputError, match="could be for"):
        read_dataset(put(file, coco(["3.jpg"])))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (coco(["1.jpg"], [{}, {"category_id": 4}]), r"annotations\[1\]: no category has the id 4"),
        (coco(["1.jpg"], [{"image_id": 1}]), "no image has the id 1"),
        (coco(["1.jpg"], [{"bbox": [1, 2, 3]}]), r"annotations\[0\]\.bbox: .*length 4"),
        (coco(["1.jpg"], [{"bbox": [0.1, 0.2, 0.3, 0.3]}]), "in pixels"),
        (coco(["1.jpg"], [{"bbox": [500, 200, 30, 30]}] * 11), "resized"),
        (coco(["1.jpg"], [{"bbox": ["nan", 2, 3, 4]}]), "not a finite number"),
        ('[{"name": "1.jpg"},\n {"name": "1.jpg", "labels": [{}]}]', r"\$\[1\]\.labels\[0\]: .*category"),
        ('[{"name": "1.jpg"},\n {"name": "1.jpg"},\n]', "line 3: .*trailing comma"),
        ('[{"name": "1.jpg"}, {"na', "download complete"),
        ("", "is empty"),
    ],
)
def test_a_bad_json_file_names_the_place_and_the_cause(tmp_path, content, cause):
    put(tmp_path / "1.jpg", (100, 50))
    with pytest.raises(InputError, match=rf"labels\.json.*{cause}"):
        read_dataset(put(tmp_path / "labels.json", content))


def test_json_may_have_a_byte_order_mark_but_must_be_utf_8_and_within_the_limit(tmp_path, monkeypatch):
    put(tmp_path / "1.jpg", (100, 50))
    file, text = tmp_path / "instances.json", json.dumps(coco(["1.jpg"], [{}]))
    file.write_text(text, "utf-8-sig")
    assert describe_dataset(tmp_path).boxes == {"car": 0, "dog": 1}
    file.write_text(text, "utf-16")
    with pytest.raises(InputError, match="UTF-8"):
        read_dataset(tmp_path)
    monkeypatch.setattr(jsonfile, "MAX_JSON_BYTES", 100)
    with pytest.raises(InputError, match="larger than the limit"):
        read_dataset(tmp_path)


def test_a_folder_with_no_dataset_or_with_two_is_refused(tmp_path):
    put(tmp_path / "scenario.yaml", "seed: 1\n")
    (tmp_path / "loop").symlink_to(tmp_path)
    with pytest.raises(InputError, match="found no labels"):
        read_dataset(tmp_path)
    assert read_dataset(kitti(tmp_path)).layout == "KITTI"
    put(tmp_path / "other/instances.json", coco([]))
    with pytest.raises(InputError, match="several datasets"):
        read_dataset(tmp_path)


def test_yolo_reports_images_with_no_label_file_and_splits_that_overlap(dataset, tmp_path):
    copy = shutil.copytree(dataset.parent, tmp_path / "copy")
    (copy / "labels/val/003.txt").unlink()
    put(copy / "data.yaml", "train: [images/train, images/val]\nvalid: images/val\nnames: [square, disc]\n")
    found = describe_dataset(copy)
    assert (found.images, found.boxes) == (64, {"square": 32, "disc": 31})
    assert "no object: 1." in found.notes[0]
    assert "16 of the validation images are training images too" in found.notes[1]
    put(copy / "data.yaml", "train: images/train\nnames:\n  0: square\n  1:\n")
    with pytest.raises(InputError, match="class 1 no name"):
        read_dataset(copy)


def test_unchanged_files_are_not_read_again_and_changed_ones_are(tmp_path, monkeypatch):
    root = kitti(tmp_path / "kitti")
    image, label = root / "training/image_2/000001.png", root / "training/label_2/000001.txt"
    before = {path: path.read_bytes() for path in root.rglob("*.*")}

    monkeypatch.setattr(stamps, "_COARSEST_TICK_NS", 0)
    hashes = [read_dataset(root).sha256]
    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.open", refusing(root, type(root).open))
        assert read_dataset(root).sha256 == hashes[0]
    assert {path: path.read_bytes() for path in root.rglob("*.*")} == before
    swap(label, before[label].replace(b"Car", b"Van"))
    hashes.append(read_dataset(root).sha256)
    swap(image, before[image][:-1] + b"\0")
    hashes.append(read_dataset(root).sha256)
    assert len(set(hashes)) == 3
    assert read_dataset(shutil.copytree(root, tmp_path / "moved")).sha256 == hashes[-1]


def test_every_change_to_a_cached_yolo_dataset_is_noticed(dataset, tmp_path, monkeypatch):
    root = shutil.copytree(dataset.parent, tmp_path / "copy")
    label, beside = root / "labels/val/003.txt", root / "images/val/003.txt"
    monkeypatch.setattr(stamps, "_COARSEST_TICK_NS", 0)

    def found():
        contents = describe_dataset(root)
        return contents.images, contents.boxes["square"], contents.boxes["disc"], sum(contents.skipped.values())

    assert found() == (64, 32, 32, 0)
    with monkeypatch.context() as patch:
        patch.delattr("fedcav.data.yolo.parse_lines")
        assert found() == (64, 32, 32, 0)
    swap(label, b"0" + label.read_bytes()[1:])
    assert found() == (64, 33, 31, 0)
    label.rename(beside)
    assert found() == (64, 33, 31, 0)
    swap(beside, b"1" + beside.read_bytes()[1:])
    assert found() == (64, 32, 32, 0)
    put(label, "")
    assert found() == (64, 32, 31, 0)
    (root / "images/val/002.png").unlink()
    assert found() == (63, 31, 31, 1)
    shutil.copy(root / "images/val/000.png", root / "images/val/002.jpg")
    assert found() == (64, 32, 31, 0)
    before = read_dataset(root).sha256
    swap(image := root / "images/train/007.png", image.read_bytes()[:-1] + b"\0")
    assert read_dataset(root).sha256 != before


def swap(path, content):
    """Other bytes, under the same size and date."""
    status = path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_bytes(content)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def refusing(root, open_file):
    def guarded(path, *arguments, **options):
        assert not path.is_relative_to(root)
        return open_file(path, *arguments, **options)

    return guarded


def test_a_file_changed_within_one_tick_of_the_clock_gets_a_new_stamp(tmp_path, monkeypatch):
    file = put(tmp_path / "label.txt", "one")
    status = file.stat()
    monkeypatch.setattr("os.stat", lambda *_, **__: status)
    monkeypatch.setattr("time.time_ns", lambda: status.st_ctime_ns)
    first = stamps.stamp([str(file)])
    file.write_text("two")
    assert stamps.stamp([str(file)]) != first


def test_the_command_prints_a_table_or_json(dataset):
    app = typer.Typer()
    app.command()(data)
    printed = json.loads(CliRunner().invoke(app, [str(dataset), "--format", "json"]).output)
    assert (printed["images"], printed["boxes"]) == (64, {"square": 32, "disc": 32})
    assert printed == asdict(describe_dataset(dataset))
    assert ["disc", "24", "8", "32"] in map(str.split, CliRunner().invoke(app, [str(dataset)]).output.splitlines())


def test_settings_import_no_reader_and_no_torch():
    code = "import sys, fedcav_sim.scenario.data_settings; print({'torch', 'PIL', 'msgspec'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
