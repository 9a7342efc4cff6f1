import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fedcav.data.frames import IGNORED, Frame, StoredFrames, store_frames
from fedcav.tasks.detection.metrics import Matches, score, score_frames
from fedcav.tasks.mixes import ClientMixes


def xywh(corners):
    return [corners[0], corners[1], corners[2] - corners[0], corners[3] - corners[1]]


def crowded_frames(rng, frames=12):
    """Whole pixels and scores of one digit, so that overlaps and scores tie; and over 100 detections of a class."""
    truths, detections = [], []
    for frame in range(frames):
        count = rng.integers(frame == 0, 7)
        corner = rng.integers(0, 30, (count, 2))
        size = rng.integers(10, 16, (count, 2))
        counts = (rng.random(count) < 0.8) | (frame == 0)
        truths.append(np.column_stack([rng.integers(3, size=count), corner, corner + size, counts]).astype(float))
        near = truths[-1][rng.integers(count, size=400 if frame == 1 else 3 * count)] if count else np.empty((0, 6))
        kinds = np.where(rng.random(len(near)) < 0.8, near[:, 0], rng.integers(4, size=len(near)))
        corners = near[:, 1:5] + rng.integers(-2, 3, (len(near), 4))
        detections.append(np.column_stack([corners, rng.random(len(near)).round(1), kinds]))
    for frame in rng.integers(frames, size=rng.integers(8)):
        truths[frame] = np.vstack([[IGNORED, *rng.integers(0, 20, 2), *rng.integers(25, 50, 2), 0], truths[frame]])
    return truths, detections


def by_pycocotools(truths, detections):
    """mAP50-95 and mAP50. To COCO a region is a crowd of each class, and an object that does not count has no area."""
    true = COCO()
    annotations = [
        {"image_id": frame, "category_id": kind, "bbox": xywh(box), "area": 2 * counts - 1, "iscrowd": own == IGNORED}
        for frame, boxes in enumerate(truths)
        for own, *box, counts in boxes.tolist()
        for kind in (range(4) if own == IGNORED else [int(own)])
    ]
    true.dataset = {
        "images": [{"id": frame} for frame in range(len(truths))],
        "categories": [{"id": kind} for kind in range(4)],
        "annotations": [one | {"id": number} for number, one in enumerate(annotations, 1)],
    }
    true.createIndex()
    found = [
        {"image_id": frame, "category_id": int(row[5]), "bbox": xywh(row), "score": row[4]}
        for frame, rows in enumerate(detections)
        for row in rows.tolist()
    ]
    reference = COCOeval(true, true.loadRes(found), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    return pytest.approx(reference.stats[:2], abs=1e-9)


@given(st.integers(0, 9999))
def test_our_map_equals_pycocotools(seed):
    truths, detections = crowded_frames(np.random.default_rng(seed))
    ours = score(truths, detections, 4)
    assert (ours.map50_95, ours.map50) == by_pycocotools(truths, detections)
    assert np.isnan(ours.ap50[3])


@given(st.integers(0, 9999))
def test_a_weighted_frame_counts_as_that_many_copies_do_in_pycocotools(seed):
    rng = np.random.default_rng(seed)
    truths, detections = crowded_frames(rng)
    for rows in detections:
        rows[:, 4] = rng.random(len(rows))
    copies = np.append(1, rng.integers(4, size=11))
    chosen = np.repeat(range(12), copies)
    matches = Matches(truths, detections, 4)
    ours = matches.precision(copies).map50_95, matches.map50(copies / 8)
    assert ours == by_pycocotools([truths[frame] for frame in chosen], [detections[frame] for frame in chosen])


def test_weights_give_each_group_the_clients_share_unless_too_little_is_left():
    tests = ["fog"] * 40 + ["rain"] * 80 + ["snow"] * 10
    clients = [["fog", "rain", "rain", "rain"], ["fog", "fog", "hail"], ["fog", "hail", "hail"], ["snow"], []]
    mixed, foggy, *others = ClientMixes.of(tests, clients).weights()
    assert mixed == pytest.approx([0.25 / 40] * 40 + [0.75 / 80] * 80 + [0] * 10)
    assert foggy == pytest.approx([1 / 40] * 40 + [0] * 90)
    assert others == [None] * 3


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
