"""The classes and the images of a classification dataset that the clients, the server and the evaluation get.

No choice here follows the run's seed: runs that differ in it are scored on the same images.
"""

from dataclasses import replace
from typing import Literal

import numpy as np

from fedcav.data.classes import renumbered
from fedcav.data.classification.dataset import ClassifiedImages
from fedcav.data.settings import ClassSettings, EvaluationImages, ServerImages, TrainImages
from fedcav.data.subsets import HELD_OUT_SHARE
from fedcav.errors import InputError
from fedcav.seeds import stream


def with_classes(dataset: ClassifiedImages, settings: ClassSettings) -> ClassifiedImages:
    """Return the dataset with its classes merged as `settings` say, and without the images of those left out."""
    if settings == ClassSettings():
        return dataset
    classes, new_numbers = renumbered(dataset.classes, settings)
    if len(classes) < 2:
        raise InputError("data.classes: classification needs two or more classes, and one is left")
    labels = new_numbers[dataset.labels]
    train, val, test = (part[labels[part] >= 0] for part in (dataset.train, dataset.val, dataset.test))
    return replace(dataset, classes=classes, labels=labels, train=train, val=val, test=test)


def choose_images(
    dataset: ClassifiedImages,
    train: TrainImages,
    test: EvaluationImages,
    server: ServerImages | None = None,
    pretraining_images: int = 0,
    scored_on: Literal["test", "validation"] = "test",
) -> ClassifiedImages:
    """Return the dataset with the clients' images as `train`, those to score on as `val`, and the others' by name."""
    own_val = dataset.val
    dataset = with_test_set(dataset, test)
    if scored_on == "validation" and test.split == "test" and len(own_val):
        dataset = replace(dataset, val=own_val, notes=[*dataset.notes[:-1], "The model is scored on the val split."])
    elif scored_on == "validation":
        dataset = _with_some_held_out(dataset, test.share, "validation")
    val, _ = _divided(dataset, dataset.val, test.max_images, "test")
    pretraining, rest = _divided(dataset, dataset.train, pretraining_images, "pretraining")
    in_use, _ = _divided(dataset, rest, train.max_images, "train")
    limits = [server.frames, server.share and max(1, round(server.share * len(in_use)))] if server else []
    held, clients = _divided(dataset, in_use, min((int(limit) for limit in limits if limit), default=0), "server")
    if not len(clients):
        raise InputError(f"{'data.server' if len(rest) else 'model.pretrain'}: no image is left for the clients")
    return replace(dataset, train=clients, val=val, server=held, pretraining=pretraining)


def with_test_set(dataset: ClassifiedImages, test: EvaluationImages) -> ClassifiedImages:
    """Return the dataset with the images to score on as `val`: a split of its own, or else a held-out share."""
    if test.split and not len(getattr(dataset, test.split)):
        raise InputError(f"data.test.split: the dataset has no labelled '{test.split}' split beside a training split")
    if test.share or not (len(dataset.val) or len(dataset.test)):
        return _with_some_held_out(dataset, test.share, "evaluation")
    if test.split == "test" or not len(dataset.val):
        return replace(dataset, val=dataset.test, notes=[*dataset.notes, "The model is scored on the test split."])
    unused = [f"Labelled test images that are not used unless data.test.split is test: {len(dataset.test):,}."]
    return replace(dataset, notes=dataset.notes + (unused if len(dataset.test) else []))


def _with_some_held_out(dataset: ClassifiedImages, share: float | None, purpose: str) -> ClassifiedImages:
    images = dataset.train
    units = images if dataset.tracks is None else images[np.unique(dataset.tracks[images], return_index=True)[1]]
    count = min(max(1, round((share or HELD_OUT_SHARE) * len(units))), len(units) - 1)
    if count < 1:
        raise InputError(f"data.source: training and {purpose} need two images, not {len(units)}")
    val, train = _divided(dataset, units, count, purpose)
    manner = "the same share of each class"
    if dataset.tracks is not None:
        is_held_out = np.isin(dataset.tracks[images], dataset.tracks[val])
        val, train = images[is_held_out], images[~is_held_out]
        manner = "keeping all the shots of an object on one side"
    note = f"{len(val):,} of {len(images):,} training images are held out for {purpose}, {manner}."
    return replace(dataset, train=train, val=val, notes=[*dataset.notes, note])


def _divided(
    dataset: ClassifiedImages, images: np.ndarray, count: int | None, purpose: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return `count` of the images, with the classes in proportion, and the rest. A sample is part of a larger one."""
    count = len(images) if count is None else count
    if not 0 < count < len(images):
        return images[:count], images[count:]
    shuffled = stream(0, purpose).permutation(images)
    labels = dataset.labels[shuffled]
    place_in_class = np.empty(len(images))
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        place_in_class[own] = (np.arange(len(own)) + 0.5) / len(own)
    ordered = shuffled[np.argsort(place_in_class, kind="stable")]
    return np.sort(ordered[:count]), np.sort(ordered[count:])
