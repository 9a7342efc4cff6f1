"""Datasets as CVAT, Label Studio and Roboflow export them."""

import json

import numpy as np
import pytest
from PIL import Image

from fedcav.data.contents import describe_dataset
from fedcav.data.readers import read_dataset
from fedcav.errors import InputError

IMAGE = object()
BOX = "1 0.25 0.3 0.3 0.4\n"
CORNERS_PX = [10, 5, 40, 25]
NAMES = "names: [bus, car]\n"


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is IMAGE:
            Image.new("RGB", (100, 50)).save(root / name)
        else:
            (root / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return root


def coco(file_name, categories=({"id": 1, "name": "bus"}, {"id": 2, "name": "car"}), **annotation):
    return {
        "images": [{"id": 0, "file_name": file_name, "width": 100, "height": 50}],
        "categories": categories,
        "annotations": [{"image_id": 0, "category_id": 2, "bbox": [10, 5, 30, 20]} | annotation],
    }


def yolo(*folders, line=BOX):
    """An image and its labels in each folder."""
    images = {f"{folder}/a.png": IMAGE for folder in folders}
    return images | {f"{folder.replace('images', 'labels')}/a.txt": line for folder in folders}


def label_studio(file_name):
    return {"result.json": coco(file_name), "images/a b.png": IMAGE}


ROBOFLOW_YAML = f"train: ../train/images\nval: ../valid/images\ntest: ../test/images\n{NAMES}roboflow: {{version: 1}}"
ONE_SPLIT = {
    "cvat with tracks": yolo("images/train", line=BOX.replace("\n", " 17\n"))
    | {"data.yaml": f"train: train.txt\n{NAMES}", "train.txt": "data/images/train/a.png"},
    "list of another machine": yolo("images/train")
    | {"data.yaml": f"train: train.txt\n{NAMES}", "train.txt": "D:\\work\\set\\images\\train\\a.png"},
    "unpacked into a folder": yolo("set/images") | {"set/data.yaml": f"train: images\n{NAMES}"},
    "label studio yolo": yolo("images") | {"classes.txt": "bus\ncar\n\n"},
    "label studio yolo with its own ids": yolo("images", line="7" + BOX[1:])
    | {"classes.txt": "bus\ncar\n", "notes.json": {"categories": [{"id": 1}, {"id": 7}]}},
    "yolo polygon": yolo("images", line="1 .1 .1 .4 .2 .2 .5") | {"classes.txt": "bus\ncar"},
    "roboflow without valid": yolo("train/images") | {"data.yaml": ROBOFLOW_YAML},
    "label studio coco": label_studio("images\\a b.png"),
    "label studio upload": label_studio("..\\..\\label-studio\\media\\upload\\4\\a b.png"),
    "label studio local files": label_studio("/data/local-files/?d=a%20b.png"),
    "label studio relative": label_studio("data/upload/4/a b.png"),
    "label studio url": label_studio("s3://bucket/day/a%20b.png"),
    "accent as macOS writes it": {"result.json": coco("caf\u00e9.png"), "cafe\u0301.png": IMAGE},
    "coco polygon": {"a.png": IMAGE, "x.json": coco("a.png", bbox=[], segmentation=[[10, 5, 40, 9], [20, 25]])},
    "cvat rotated box": {
        "images/default/a.png": IMAGE,
        "annotations/instances_default.json": coco(
            "a.png", bbox=[15, 0, 20, 30], attributes={"occluded": False, "rotation": 90.0}
        ),
    },
}
HEADED = [
    {"id": 0, "name": "vehicles", "supercategory": "none"},
    {"id": 1, "name": "bus", "supercategory": "vehicles"},
    {"id": 2, "name": "car", "supercategory": "vehicles"},
]
TWO_SPLITS = {
    "cvat ultralytics": yolo("images/Train", "images/Validation")
    | {"data.yaml": f"path: .\nTrain: Train.txt\nValidation: Validation.txt\n{NAMES}"}
    | {f"{name}.txt": f"data/images/{name}/a.png\n" for name in ("Train", "Validation")},
    "cvat darknet": yolo("obj_train_data", "obj_valid_data")
    | {"obj.data": "classes = 2\ntrain = data/train.txt\nvalid = data/valid.txt\nnames = data/obj.names\nbackup = b/"}
    | {"obj.names": "bus\ncar\n"}
    | {f"{name}.txt": f"data/obj_{name}_data/a.png\n" for name in ("train", "valid")},
    "roboflow beside another export": yolo("train/images", "valid/images")
    | yolo("../train/images", line="0 .5 .5 .1 .1")
    | {"data.yaml": ROBOFLOW_YAML},
    "roboflow with its project's folder": yolo("train/images", "valid/images")
    | {"data.yaml": f"train: Cars-1/train/images\nval: Cars-1/valid/images\n{NAMES}"},
    "roboflow darknet": yolo("train", "valid") | {f"{name}/_darknet.labels": "bus\ncar" for name in ("train", "valid")},
    "roboflow coco": {f"{name}/a.png": IMAGE for name in ("train", "valid")}
    | {f"{name}/_annotations.coco.json": coco("a.png", HEADED) for name in ("train", "valid")},
    "coco of other names": {f"{name}/a.png": IMAGE for name in ("train", "val")}
    | {f"annotations/instance_{name}.json": coco("a.png") for name in ("train", "val", "all")}
    | {"annotations/info.json": {"images": 2}, "annotations/empty.json": ""},
    "coco of one usual name": {f"{name}/a.png": IMAGE for name in ("train", "val")}
    | {name: coco("a.png") for name in ("instances_train.json", "val_fixed.json", "person_keypoints_val.json")},
}


@pytest.mark.parametrize("name", ONE_SPLIT | TWO_SPLITS)
def test_an_export_gives_its_classes_splits_and_boxes(tmp_path, name):
    found = read_dataset(write(tmp_path / "export", (ONE_SPLIT | TWO_SPLITS)[name]))
    assert (found.classes, found.skipped) == (["bus", "car"], {})
    assert (len(found.train), len(found.val)) == (1, int(name in TWO_SPLITS))
    assert len({image.path for image in found.train + found.val}) == 1 + len(found.val)
    for image in found.train + found.val:
        assert image.boxes * [1, 100, 50, 100, 50, 1] == pytest.approx(np.array([[1, *CORNERS_PX, 1]]), abs=1e-4)


def test_a_parent_category_stays_if_it_has_boxes_or_heads_only_itself(tmp_path):
    categories = [*HEADED, {"id": 3, "name": "person", "supercategory": "person"}]
    write(tmp_path, {"a.png": IMAGE, "instances.json": coco("a.png", categories, category_id=0)})
    assert describe_dataset(tmp_path).boxes == {"vehicles": 1, "bus": 0, "car": 0, "person": 0}


def test_a_subset_of_another_name_is_noted(tmp_path):
    write(tmp_path, yolo("images") | {"data.yaml": f"train: images\nnight: night.txt\n{NAMES}"})
    assert "'night' is not read" in read_dataset(tmp_path).notes[0]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"Annotations/a.xml": "<annotation><object/></annotation>"}, "Pascal VOC.*COCO JSON or YOLO"),
        ({"annotations.xml": '<?xml version="1.0"?>\n<annotations>'}, "CVAT's XML.*COCO 1.0"),
        ({"project.json": [{"id": 1, "annotations": [{"completed_by": 1}]}]}, "own JSON.*COCO with Images"),
        ({"project.json": [{"image": "a.png", "label": [{"rectanglelabels": ["car"]}]}]}, "own JSON"),
    ],
)
def test_a_format_that_is_not_read_is_named_with_the_export_to_choose(tmp_path, files, cause):
    write(tmp_path, files | {"a.png": IMAGE})
    for source in (tmp_path, tmp_path / next(iter(files))):
        with pytest.raises(InputError, match=cause):
            read_dataset(source)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"result.json": coco("images/a.png")}, "none of its 1 images.*with the images"),
        ({"result.json": coco("b/a.png"), "a/a.png": IMAGE}, "none of its 1 images"),
        ({"result.json": coco("a.png", bbox=None), "a.png": IMAGE}, r"annotations\[0\]: has neither"),
        ({"result.json": coco("a.png", [{"id": 2, "name": " "}]), "a.png": IMAGE}, "the id 2 has no name"),
        ({"result.json": "// mine\n" + json.dumps(coco("a.png")), "a.png": IMAGE}, r"result\.json, line 1"),
        (yolo("images") | {"classes.txt": "bus\ncar", "notes.json": ""}, r"notes\.json: is empty"),
        ({"classes.txt": "car", "labels/a.txt": BOX}, "no images.*with the images"),
        ({"data.yaml": f"train: t.txt\n{NAMES}", "t.txt": "data/b/a.png", "a.png": IMAGE}, "line 1: data/b/a.png does"),
        (yolo("images") | {"data.yaml": f"train: images\nval: ../valid/images\n{NAMES}"}, "images does not exist"),
        (yolo("images") | {"classes.txt": "bus\n\ncar"}, "class 1 no name"),
        (yolo("images", line="1 .5 .5 .1 .1 0.93") | {"classes.txt": "bus\ncar"}, "found 6 numbers"),
        (yolo("train") | {"train/classes.txt": "bus\ncar", "val/classes.txt": "car\nbus"}, "different classes"),
        ({"obj.data": "classes = 3\nnames = obj.names", "obj.names": "car"}, "'classes' is 3"),
    ],
)
def test_a_broken_export_is_refused_with_its_cause(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        read_dataset(write(tmp_path, files))


@pytest.mark.parametrize("name", ["annotations/instance_{}.json", "{}/result.json"])
@pytest.mark.parametrize(("damaged", "cause"), [("", "is empty"), ('{"images": [{"id": 0, ', "ends before")])
def test_a_coco_file_that_is_cut_off_is_refused_and_its_split_does_not_vanish(tmp_path, name, damaged, cause):
    files = {name.format("train"): damaged, name.format("val"): coco("a.png")}
    with pytest.raises(InputError, match=f"{name.format('train')}: {cause}"):
        read_dataset(write(tmp_path, files | {"train/a.png": IMAGE, "val/a.png": IMAGE}))
