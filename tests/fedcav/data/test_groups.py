"""Images of one scene stay on one side of every division that we make."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageOps

from fedcav.data import similarity, stamps
from fedcav.data.contents import describe_dataset
from fedcav.data.dataset import Dataset, LabelledImage
from fedcav.data.readers import read_dataset
from fedcav.data.settings import EvaluationImages, ServerImages, TrainImages
from fedcav.data.subsets import choose_images, with_validation_split

BOXES = np.array([[0, 0.1, 0.1, 0.5, 0.5, 1]], np.float32)


def drives(folder, lengths):
    """A dataset of pans over random scenes, with changing exposure and shuffled names. And each image's scene."""
    rng = np.random.default_rng(0)
    numbers = iter(rng.permutation(sum(lengths)))
    scene_of = {}
    for scene, length in enumerate(lengths):
        view = Image.fromarray(rng.integers(0, 256, (8, 40, 3), np.uint8)).resize((320, 64), Image.Resampling.BICUBIC)
        for step in range(length):
            path = folder / f"{next(numbers):06}.png"
            pixels = np.asarray(view)[:, 2 * step : 2 * step + 96] * rng.uniform(0.7, 1)
            Image.fromarray(pixels.astype(np.uint8)).save(path)
            scene_of[path] = scene
    return Dataset(["car"], [LabelledImage(path, BOXES) for path in sorted(scene_of)], []), scene_of


def scenes(images, scene_of):
    return {scene_of[image.path] for image in images}


@pytest.mark.parametrize("block_images", [4096, 32])
def test_no_scene_is_in_two_of_training_evaluation_and_the_servers_images(tmp_path, monkeypatch, block_images):
    monkeypatch.setattr(similarity, "_BLOCK_IMAGES", block_images)
    whole, scene_of = drives(tmp_path, [5] * 20)
    found = choose_images(whole, TrainImages(), EvaluationImages(), ServerImages(share=0.25))
    parts = found.train, found.val, found.server
    assert [(len(part), len(scenes(part, scene_of))) for part in parts] == [(60, 12), (20, 4), (20, 4)]
    assert found.notes == ["20 of 100 images are held out for evaluation, in whole groups of similar images."]


def test_a_long_scene_stays_whole_and_the_share_is_met_with_the_others(tmp_path):
    whole, scene_of = drives(tmp_path, [60] + [4] * 10)
    found = with_validation_split(whole)
    assert len(found.val) == 20
    assert not scenes(found.val, scene_of) & scenes(found.train, scene_of)


def test_a_few_large_scenes_leave_more_than_a_token_to_evaluate_on(tmp_path):
    whole, _ = drives(tmp_path, [15, 12, 1])
    assert len(with_validation_split(whole).val) == 13
    found = choose_images(replace(whole, val=whole.train), TrainImages(), EvaluationImages(), ServerImages(frames=6))
    assert len(found.server) == 6
    assert "share one scene" in found.notes[-1]


def test_a_dataset_of_one_scene_is_divided_in_stretches(tmp_path):
    found = with_validation_split(drives(tmp_path, [30])[0])
    assert list(Counter(int(image.path.stem) // 3 for image in found.val).values()) == [3, 3]
    assert "nearly all show one scene" in found.notes[0]


def test_roboflows_flipped_copies_stay_with_their_original(tmp_path):
    images = []
    for image in drives(tmp_path, [1] * 20)[0].train:
        with Image.open(image.path) as picture:
            for mark, copy in (("a", picture), ("b", ImageOps.mirror(picture))):
                copy.save(path := tmp_path / f"{image.path.stem}_png.rf.{mark}.png")
                images.append(LabelledImage(path, BOXES))
    found = with_validation_split(Dataset(["car"], images, []))
    assert list(Counter(image.path.name[:6] for image in found.val).values()) == [2] * 4


def test_images_are_compared_once_and_again_when_one_changes(tmp_path, monkeypatch):
    whole, _ = drives(tmp_path, [2] * 5)
    decoded = []
    thumbnail = similarity.thumbnail
    monkeypatch.setattr(stamps, "_COARSEST_TICK_NS", 0)
    monkeypatch.setattr(similarity, "thumbnail", lambda path, size: decoded.append(path) or thumbnail(path, size))
    assert with_validation_split(whole).val == with_validation_split(whole).val
    assert len(decoded) == 10
    whole.train[0].path.write_text("damaged")
    with_validation_split(whole)
    assert len(decoded) == 20


def test_describing_a_dataset_decodes_no_image(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(similarity, "thumbnail", lambda *_: pytest.fail("an image was decoded"))
    (tmp_path / "data.yaml").write_text(f"train: {dataset.parent}/images/train\nnames: [square, disc]")
    assert "holds out a fifth" in describe_dataset(tmp_path).notes[0]


def test_no_held_out_frame_of_kitti_has_a_near_copy_in_training(real_data):
    kitti = read_dataset(real_data / "images/kitti_yolo")
    found = with_validation_split(replace(kitti, train=kitti.train + kitti.val, val=[]))

    def grey(images):
        """A measure other than the one that made the groups."""
        rows = np.array([Image.open(image.path).convert("L").resize((64, 20)) for image in images], float)
        rows = np.diff(rows, axis=2).reshape(len(images), -1)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    assert len(found.val) == pytest.approx(0.2 * 1204, rel=0.1)
    assert (grey(found.val) @ grey(found.train).T).max() < 0.5
