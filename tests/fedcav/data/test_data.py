import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fedcav.cache import cached
from fedcav.data.augment import plan, render
from fedcav.data.frames import Frame
from fedcav.data.partition import Iid, Shares
from fedcav.data.yolo import read_yolo
from fedcav.errors import FedcavError, InputError
from fedcav.settings import TrainSettings


@pytest.fixture
def copy(dataset, tmp_path):
    return shutil.copytree(dataset.parent, tmp_path / "copy")


def test_kitti_has_the_counts_of_its_files(real_data):
    root = real_data / "images/kitti_yolo"
    kitti = read_yolo(root / "data.yaml")
    lines = {(file, line) for file in root.glob("labels/train/*.txt") for line in file.read_text().splitlines()}
    assert (len(kitti.train), len(kitti.val), len(kitti.classes)) == (1004, 200, 8)
    assert sum(len(image.boxes) for image in kitti.train) == len(lines)


def test_boxes_stay_on_their_objects_when_an_image_of_another_shape_is_fitted(copy):
    Image.open(copy / "images/val/000.png").resize((100, 200)).save(copy / "images/val/000.png")
    dataset = read_yolo(copy)
    assert dataset.shape(192, 32) == (128, 192)
    image, ((_, *box, _),) = dataset.decode("val", (128, 192))[0]
    rows, columns = np.nonzero(image[..., 0] > 160)
    assert box == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 48 32 20 20", "not pixels"),
        ("2 .5 .5 .1 .1", "class 2"),
        ("0 .5 .5 .1", "found 4"),
        ("car .5 .5 .1 .1", "expected numbers"),
        ("0 nan .5 .1 .1", "from 0 to 1"),
    ],
)
def test_a_bad_label_names_its_file_and_line(copy, line, cause):
    (copy / "labels/train/003.txt").write_text(f"0 .5 .5 .1 .1\n\n{line}\n")
    with pytest.raises(InputError, match=rf"003\.txt, line 3: .*{cause}"):
        read_yolo(copy)


def test_other_spellings_of_a_dataset_give_the_same_one_and_download_is_not_run(copy, dataset):
    label = copy / "labels/train/000.txt"
    label.write_bytes(b"\xef\xbb\xbf\r\n" + label.read_bytes().replace(b" ", b"\t").replace(b"\n", b"\r\n") * 2)
    (copy / "val.txt").write_text(
        "".join(f".\\images\\val\\{path.name}\n" for path in sorted(copy.glob("images/val/*")))
    )
    (copy / "data.yaml").write_text(
        "path: ../gone\nTrain: ../images/train\nval: val.txt\nnames: {1: disc, 0: square}\ndownload: touch ran\n"
    )
    assert read_yolo(copy).sha256 == read_yolo(dataset).sha256
    assert not list(copy.parent.rglob("ran"))


def test_a_test_split_is_read_if_it_has_labels(copy):
    (copy / "data.yaml").write_text("train: images/train\nval: images/val\ntest: images/test\nnames: [square, disc]")
    assert "The test split is not read" in read_yolo(copy).notes[0]
    shutil.copytree(copy / "images/val", copy / "images/test")
    assert (read_yolo(copy).test, read_yolo(copy).skipped) == ([], {"images without labels": 16})
    shutil.copytree(copy / "labels/val", copy / "labels/test")
    assert (len(read_yolo(copy).test), read_yolo(copy).skipped, read_yolo(copy).notes) == (16, {}, [])


def test_label_files_that_no_image_uses_are_counted(copy):
    (copy / "images/train/000.png").unlink()
    (copy / "labels/train/classes.txt").write_text("square\ndisc\n")
    assert read_yolo(copy).skipped == {"labelled images whose file is missing": 1}
    (copy / "val.txt").write_text("images/val/000.png")
    (copy / "data.yaml").write_text("train: images/train\nval: val.txt\nnames: [square, disc]")
    assert read_yolo(copy).skipped["labelled images that no split lists"] == 15


def test_hidden_folders_and_links_that_lead_back_up_add_no_images(copy):
    shutil.copytree(copy / "images/val", copy / "images/train/.ipynb_checkpoints")
    (copy / "images/train/train").symlink_to(copy / "images/train")
    assert len(read_yolo(copy).train) == 48


def test_partitions_deal_every_image_once(dataset):
    data, rng = read_yolo(dataset), np.random.default_rng(0)
    for partition, sizes in ((Iid(), [10, 10, 10, 9, 9]), (Shares(shares=[50, 25, 12.5, 12.5]), [24, 12, 6, 6])):
        shards = partition.split(data, len(sizes), rng)
        assert [len(shard) for shard in shards] == sizes
        assert sorted(np.concatenate(shards)) == list(range(48))


@given(st.integers(0, 9999))
def test_augmented_boxes_follow_their_pixels(seed):
    image = np.zeros((64, 96, 3), np.uint8)
    image[20:40, 10:34] = 255
    frames = [Frame(image, np.array([[1, 10, 20, 34, 40, 1]], np.float32))] * 3
    settings = TrainSettings(scale=0.3, translate=0.05, border_px=8, colour=0)
    pixels, changes, targets = map(torch.from_numpy, plan(frames, settings, np.random.default_rng(seed)))
    assert targets[:, :, 0].tolist() == [[1, -1, -1, -1]] * 3
    for image, target in zip(render(pixels, changes), targets[:, 0], strict=True):
        rows, columns = np.nonzero(image[0].numpy() > 0.6)
        assert target[1:].tolist() == pytest.approx(
            [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=1
        )


@pytest.mark.parametrize(("translate", "least", "most"), [(0.04, 0.05, 0.2), (0, 0, 0)])
def test_training_shows_the_border_that_ultralytics_adds_on_every_side(translate, least, most):
    frames = [Frame(np.full((96, 320, 3), 255, np.uint8), np.zeros((0, 6), np.float32))] * 200
    settings = TrainSettings(scale=0, colour=0, translate=translate)
    pixels, changes, _ = map(torch.from_numpy, plan(frames, settings, np.random.default_rng(0)))
    is_grey = render(pixels, changes)[:, 0] < 0.5
    for side in (is_grey[:, :16], is_grey[:, -16:], is_grey[:, :, :16], is_grey[:, :, -16:]):
        assert least <= side.all((1, 2)).float().mean() <= most


def test_a_damaged_or_unfinished_cache_entry_is_built_again():
    builds = []

    def build(folder):
        builds.append(1)
        (folder / "data").write_text("whole")
        if len(builds) == 1:
            raise OSError("disk full")

    with pytest.raises(FedcavError, match=r"disk full.*FEDCAV_CACHE"):
        cached("test", 1, build)
    (cached("test", 1, build) / "data").write_text("cut")
    assert [(cached("test", 1, build) / "data").read_text() for _ in range(2)] == ["whole"] * 2
    assert len(builds) == 3
