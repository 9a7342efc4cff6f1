import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fedcav.data.frames import IGNORED, Frame, StoredFrames, store_frames
from fedcav.tasks.detection.metrics import score, score_frames


def xywh(corners):
    return [corners[0], corners[1], corners[2] - corners[0], corners[3] - corners[1]]


@given(st.integers(0, 9999), st.booleans())
def test_our_map_equals_pycocotools(seed, with_regions):
    rng, truths, detections = np.random.default_rng(seed), [], []
    for image in range(12):
        count = rng.integers(image == 0, 7)
        corner = rng.uniform(0, 100, (count, 2))
        truths.append(
            np.column_stack(
                [rng.integers(3, size=count), corner, corner + rng.uniform(15, 60, (count, 2)), np.ones(count)]
            )
        )
        near = truths[-1][rng.integers(count, size=2 * count)] if count else np.array([[1, 5, 5, 40, 40, 1]])
        kinds = np.where(rng.random(len(near)) < 0.8, near[:, 0], rng.integers(4, size=len(near)))
        detections.append(
            np.column_stack([near[:, 1:5] + rng.uniform(-5, 5, (len(near), 4)), rng.random(len(near)), kinds])
        )
    true = COCO()
    rows = [(image, box) for image, boxes in enumerate(truths) for box in boxes.tolist()]
    for image in rng.integers(12, size=10 * with_regions).tolist():  # to COCO, a crowd of each class
        corners = [*rng.uniform(0, 50, 2), *rng.uniform(70, 160, 2)]
        truths[image] = np.vstack([[IGNORED, *corners, 0], truths[image]])
        rows += [(image, [kind, *corners, 0]) for kind in range(4)]
    true.dataset = {
        "images": [{"id": image} for image in range(12)],
        "categories": [{"id": kind} for kind in range(4)],
        "annotations": [
            {
                "id": n,
                "image_id": image,
                "category_id": int(box[0]),
                "bbox": xywh(box[1:5]),
                "area": np.prod(xywh(box[1:5])[2:]),
                "iscrowd": int(not box[5]),
            }
            for n, (image, box) in enumerate(rows, 1)
        ],
    }
    true.createIndex()
    found = [
        {"image_id": i, "category_id": int(d[5]), "bbox": xywh(d), "score": d[4]}
        for i, ds in enumerate(detections)
        for d in ds.tolist()
    ]
    reference = COCOeval(true, true.loadRes(found), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    ours = score(truths, detections, 4)
    assert (ours.map50_95, ours.map50) == pytest.approx(reference.stats[:2], abs=1e-9)
    assert np.isnan(ours.ap50[3])


def test_an_object_that_does_not_count_is_neither_missed_nor_a_false_alarm():
    truths = [np.array([[0, 0, 0, 9, 9, 1], [0, 20, 20, 29, 29, 0], [0, 40, 40, 49, 49, 0]])]
    hit, on_ignored, on_nothing = [0, 0, 9, 9, 0.5, 0], [20, 20, 29, 29, 0.9, 0], [70, 70, 79, 79, 0.9, 0]
    assert score(truths, [np.array([on_ignored, hit])], 1).map50 == pytest.approx(1)
    assert score(truths, [np.array([on_nothing, hit])], 1).map50 == pytest.approx(0.5)
    assert score(truths, [np.empty((0, 6))], 1).map50 == 0


def test_an_ignored_region_excuses_any_number_of_detections_of_any_class():
    truths = [np.array([[0, 0, 0, 9, 9, 1], [1, 10, 10, 19, 19, 1], [IGNORED, 40, 40, 99, 99, 0]])]
    hits = [[0, 0, 9, 9, 0.5, 0], [10, 10, 19, 19, 0.5, 1]]
    inside = [[50, 50, 55, 55, 0.9, 0], [60, 60, 65, 65, 0.9, 0], [50, 50, 55, 55, 0.9, 1]]
    assert score(truths, [np.array([*inside, *hits])], 2).ap50_95 == pytest.approx([1, 1])
    assert score(truths, [np.array([[20, 40, 50, 50, 0.9, 1], *hits])], 2).ap50 == pytest.approx([1, 0.5])


def test_each_value_of_an_attribute_with_few_values_is_scored_apart(tmp_path):
    frame = Frame(np.zeros((16, 16, 3), np.uint8), np.array([[0, 0, 0, 9, 9, 1]]))
    attributes = {"light": ["day", "night"] * 7, "sequence": ["a", "b"] * 7, "id": list(map(str, range(14)))}
    store_frames(tmp_path, [frame] * 14, attributes | {"city": ["bonn"] * 14})
    found = score_frames(StoredFrames.all_in(tmp_path), [np.array([[0, 0, 9, 9, 0.9, 0]]), np.empty((0, 6))] * 7, 1)
    assert [one[:3] for one in found.slices] == [("light", "day", 7), ("light", "night", 7), ("city", "bonn", 14)]
    assert [found.map50, *(one.map50 for one in found.slices)] == pytest.approx([51 / 101, 1, 0, 51 / 101])
