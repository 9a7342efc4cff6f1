"""The readers of classification datasets, against torchvision's reading of the same files."""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from torchvision import datasets

from classification_support import COLOURS, write_cifar, write_class_folders, write_gtsrb, write_idx
from fedcav.data.classification.layouts import is_for_classification, layout_of
from fedcav.data.classification.subsets import choose_images, with_classes
from fedcav.data.contents import describe_dataset
from fedcav.data.settings import ClassSettings, EvaluationImages, ServerImages, TrainImages
from fedcav.errors import InputError


def chosen(source, train=None, test=None, **more):
    return choose_images(layout_of(source).read(), TrainImages(**train or {}), EvaluationImages(**test or {}), **more)


def assert_read_alike(source, train, test, turn=lambda image: image):
    assert is_for_classification(source)
    dataset = chosen(source)
    for use, theirs in (("train", train), ("val", test)):
        ours = dataset.decode(use, layout_of(source).side_px())
        assert ours.labels.tolist() == [label for _, label in theirs]
        assert all(np.array_equal(ours[n].image.squeeze(), turn(np.array(theirs[n][0]))) for n in range(len(theirs)))
    return dataset


def test_class_folders(tmp_path):
    root = write_class_folders(tmp_path / "unpacked" / "colours")
    theirs = datasets.ImageFolder(root / "train"), datasets.ImageFolder(root / "test")
    for litter in ("train/red/._000.png", "train/red/Thumbs.db", "README.txt"):
        (root / litter).write_text("no image")
    (root / "train/.ipynb_checkpoints").mkdir()
    (root / "train/red/again").symlink_to(root / "train")
    dataset = assert_read_alike(root.parent, *theirs)
    assert (dataset.classes, dataset.skipped) == (theirs[0].classes, {})


@pytest.mark.parametrize(("classes", "protocol"), [(10, 2), (100, 4), (10, 5)])
def test_cifar(tmp_path, monkeypatch, classes, protocol):
    write_cifar(tmp_path, classes, protocol)
    monkeypatch.setattr(datasets.cifar, "check_integrity", lambda *_: True)
    kind = datasets.CIFAR10 if classes == 10 else datasets.CIFAR100
    assert assert_read_alike(tmp_path, kind(tmp_path), kind(tmp_path, train=False)).classes == kind(tmp_path).classes


def test_cifar_as_python_2_pickled_it(tmp_path):
    pixels = bytes(range(256)) * 12
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x01M\x00\x0c\x86"
    array += b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    array += b"\x89T\x00\x0c\x00\x00" + pixels + b"tb"
    content = b"\x80\x02}(U\x04data" + array + b"U\x06labels]K\x07au."
    (write_cifar(tmp_path) / "test_batch").write_bytes(content)
    ((image, label),) = chosen(tmp_path).decode("val", 32)
    assert (image.transpose(2, 0, 1).tobytes(), label) == (pixels, 7)
    assert pickle.loads(content, encoding="latin1")["data"].tobytes() == pixels


def test_a_pickle_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (write_cifar(tmp_path) / "data_batch_2").write_bytes(pickle.dumps({"data": Trap()}))
    with pytest.raises(InputError, match=r"data_batch_2: names posix\.mkdir"):
        layout_of(tmp_path).read()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kind", [datasets.MNIST, datasets.FashionMNIST, datasets.KMNIST])
def test_mnist_and_its_like(tmp_path, kind):
    write_idx(tmp_path, kind.__name__)
    write_idx(tmp_path, kind.__name__, suffix=".gz")
    dataset = assert_read_alike(tmp_path, kind(tmp_path), kind(tmp_path, train=False))
    assert dataset.classes == [name.partition(" - ")[0] for name in kind.classes]
    assert layout_of(tmp_path).can_be_mirrored == (kind is datasets.FashionMNIST)


def test_emnist_is_turned_upright_and_its_splits_are_told_apart(tmp_path):
    write_idx(tmp_path, "EMNIST", "emnist-digits-")
    folder = write_idx(tmp_path, "EMNIST", "emnist-mnist-", ".gz")
    with pytest.raises(InputError, match=r"several datasets.*emnist-digits-train-images"):
        layout_of(tmp_path)
    theirs = (datasets.EMNIST(tmp_path, "digits", train=train) for train in (True, False))
    assert_read_alike(folder / "emnist-digits-train-images-idx3-ubyte", *theirs, np.transpose)
    assert len(chosen(folder / "emnist-mnist-train-images-idx3-ubyte.gz").train) == 20


def test_gtsrb_and_a_validation_set_that_shares_no_sign_with_training(tmp_path):
    write_gtsrb(tmp_path)
    assert_read_alike(tmp_path, datasets.GTSRB(tmp_path), datasets.GTSRB(tmp_path, "test"))
    dataset = chosen(tmp_path, scored_on="validation")
    train, val = ({dataset.pixels.files[n].rpartition("_")[0] for n in part} for part in (dataset.train, dataset.val))
    assert (len(train), len(val), train & val) == (12, 3, set())


@pytest.mark.parametrize(
    ("write", "file", "content", "message"),
    [
        (write_cifar, "test_batch", None, "test_batch: No such file"),
        (write_cifar, "test_batch", b"<html>", "test_batch: invalid load key"),
        (write_cifar, "test_batch", pickle.dumps({"labels": [10]}), "class numbers from 0 to 9"),
        (write_cifar, "test_batch", pickle.dumps({"labels": [1], "data": np.zeros(3072)}), "3,072 bytes for each"),
        (write_idx, "t10k-labels-idx1-ubyte", None, "no file beside it"),
        (write_idx, "t10k-labels-idx1-ubyte", b"\0\0\x08\x01\0\0\0\x0a12", "ends after 2 of the 10 bytes"),
        (write_idx, "t10k-labels-idx1-ubyte", b"\0\0\x08\x01\0\0\0\x0212", "a class for each of the 10"),
        (write_idx, "t10k-images-idx3-ubyte", b"\0\0\x08\x03" + b"\xff" * 12, "its header promises"),
        (write_gtsrb, "GT-final_test.csv", b"Filename;ClassId\n0.ppm;7\n", "line 2: ClassId '7'"),
        (write_gtsrb, "GT-final_test.csv", b"Filename;ClassId\n../0.ppm;1\n", "line 2: Filename"),
        (write_class_folders, "test/red/000.png", b"<html>", "000.png: cannot identify"),
        (write_class_folders, "test/rde/000.png", b"", "no training image has this class. Did you mean 'red'"),
        (write_class_folders, "testing/red/000.png", b"", "test and testing are both for 'test'"),
    ],
)
def test_a_damaged_dataset_is_refused_by_name(tmp_path, write, file, content, message):
    path = write(tmp_path) / file
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        chosen(tmp_path).decode("val", 16)


def test_datasets_of_boxes_are_not_taken_for_class_folders(tmp_path, dataset):
    shutil.copytree(dataset.parent / "images", tmp_path / "bare/images")
    shutil.copytree(dataset.parent / "images/train", tmp_path / "beside/day")
    shutil.copytree(dataset.parent / "images/val", tmp_path / "beside/night")
    assert is_for_classification(tmp_path / "beside")
    (tmp_path / "beside/night/000.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    assert not any(map(is_for_classification, [dataset, dataset.parent, tmp_path / "bare", tmp_path / "beside"]))


@pytest.mark.parametrize(("depth", "labels"), [("a/b/c", "a_tables"), ("", "z_tables")])
def test_labels_of_boxes_are_seen_far_down_and_after_many_folders(tmp_path, depth, labels):
    root = tmp_path / depth
    for name in (*(f"drive{number}/1.jpg" for number in range(14)), f"{labels}/instances_train.json"):
        (root / name).parent.mkdir(parents=True)
        (root / name).touch()
    assert not is_for_classification(tmp_path)


def test_a_train_may_be_a_class(tmp_path):
    write_class_folders(tmp_path)
    for split in ("train", "test"):
        (tmp_path / split / "red").rename(tmp_path / split / "train")
        (tmp_path / split / "green").rename(tmp_path / split / "freight train")
    for source, images in ((tmp_path, 48), (tmp_path / "test", 24)):
        assert is_for_classification(source)
        dataset = layout_of(source).read()
        assert (dataset.classes, len(dataset.train)) == (["blue", "freight train", "train"], images)


def test_the_parts_of_an_unsplit_dataset_are_apart_and_keep_the_classes_in_proportion(tmp_path):
    write_class_folders(tmp_path, [("all", 20)])
    dataset = chosen(tmp_path, {"max_images": 30}, server=ServerImages(share=0.2), pretraining_images=9)
    parts = [dataset.train, dataset.val, dataset.server, dataset.pretraining]
    assert [np.bincount(dataset.labels[part]).tolist() for part in parts] == [[8] * 3, [4] * 3, [2] * 3, [3] * 3]
    assert len(np.unique(np.concatenate(parts))) == 51
    tuning = chosen(tmp_path, scored_on="validation")
    assert not set(dataset.val) & {*tuning.val, *tuning.train} and not set(tuning.val) & set(tuning.train)


def test_classes_are_merged_and_dropped(tmp_path):
    whole = layout_of(write_class_folders(tmp_path)).read()
    merged = with_classes(whole, ClassSettings(merge={"cool": ["blue", "green"]}))
    assert (merged.classes, np.bincount(merged.main_classes()).tolist()) == (["cool", "red"], [32, 16])
    kept = with_classes(whole, ClassSettings(keep=["red", "blue"]))
    named = {(Path(kept.pixels.files[n]).parent.name, kept.labels[n]) for n in (*kept.train, *kept.test)}
    assert named == {("red", 0), ("blue", 1)}


def test_a_changed_image_is_decoded_again(tmp_path):
    root = write_class_folders(tmp_path)
    before = chosen(root)
    assert before.decode("val", 16)[0].image.mean((0, 1)).argmax() == 2
    shutil.copy(root / "test/red/000.png", root / "test/blue/000.png")
    after = chosen(root)
    assert after.decode("val", 16)[0].image.mean((0, 1)).argmax() == 0 and after.sha256 != before.sha256


def test_the_contents_are_counted(tmp_path):
    (write_class_folders(tmp_path) / "train/red/notes.docx").touch()
    contents = describe_dataset(tmp_path)
    assert (contents.images, contents.splits["test"].classes) == (72, dict.fromkeys(COLOURS, 8))
    assert "Skipped files that are not images: 1" in str(contents)
