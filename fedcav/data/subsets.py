"""The images of a dataset that the clients, the server and the evaluation get.

No choice here follows the run's seed: runs that differ in it are scored on the same images.
"""

import os
from dataclasses import replace
from typing import Literal

import numpy as np

from fedcav.data.dataset import Dataset, LabelledImage, refuse_unknown
from fedcav.data.groups import Groups, group_images
from fedcav.data.settings import EvaluationImages, ServerImages, TrainImages
from fedcav.errors import InputError
from fedcav.seeds import derive

HELD_OUT_SHARE = 0.2
_MOST_OVERSHOOT = 1.1  # of the held-out share, for the sake of whole groups


def choose_images(
    dataset: Dataset,
    train: TrainImages,
    test: EvaluationImages,
    server: ServerImages | None = None,
    pretraining: ServerImages | None = None,
    scored_on: Literal["test", "validation"] = "test",
) -> Dataset:
    """Return the dataset with the clients' images as `train`, those to score on as `val`, and the others' by name."""
    if scored_on == "validation":
        dataset = _without_test_images(dataset, test)
    else:
        dataset = with_validation_split(dataset, test.share, test.split)
    refuse_unknown(train.where, dataset.train, "data.train.where")
    refuse_unknown(test.where, dataset.val, "data.test.where")
    server_where = server.where if server else {}
    refuse_unknown(server_where, dataset.train, "data.server.where")

    val = _sample([image for image in dataset.val if image.matches(test.where)], test.max_images, "test")
    if not any(image.boxes[:, 5].any() for image in val):
        raise InputError(f"data.test: the {len(val):,} images that are left to evaluate on show no object")
    if pretraining:
        dataset = _with_pretraining_images(dataset, pretraining)
    wanted = [one for one in dataset.train if one.matches(train.where) or (server_where and one.matches(server_where))]
    in_use = _sample(wanted, train.max_images, "train")
    held, notes = _server_images(in_use, server) if server and in_use else ([], [])
    taken = set(held)
    clients = [image for image in in_use if image not in taken and image.matches(train.where)]
    if not clients:
        raise InputError(f"data.{'server' if held else 'train.where'}: no training image is left for the clients")
    return replace(dataset, train=clients, val=val, server=held, notes=dataset.notes + notes)


def with_validation_split(dataset: Dataset, share: float | None = None, split: str | None = None) -> Dataset:
    """Return the dataset with the images to score on as `val`: its own split, or else a held-out share."""
    dataset = _with_own_split(dataset, share, split)
    return dataset if dataset.train and dataset.val and share is None else _with_some_held_out(dataset, share)


def _without_test_images(dataset: Dataset, test: EvaluationImages) -> Dataset:
    """Return the dataset with validation images as `val`, which are neither training images nor in the test set."""
    divided = with_validation_split(dataset, test.share, test.split)
    tested = _paths(divided.val)
    train = [image for image in divided.train if image.file not in tested]
    taken = tested | _paths(train)
    if test.split == "test" and (own := [image for image in dataset.val if image.file not in taken]):
        return replace(
            dataset, train=train, val=own, test=[], notes=[*dataset.notes, "The model is scored on the val split."]
        )
    if len(train) < 2:
        raise InputError(
            f"evaluation.examples: training and validation need two images besides the test set, not {len(train)}"
        )
    return _with_some_held_out(replace(dataset, train=train, test=[]), test.share, "validation")


def notes_on_splits(dataset: Dataset) -> list[str]:
    """Return the dataset's notes, and what a run is scored on by default. No image is decoded."""
    dataset = _with_own_split(dataset, None, None)
    if dataset.train and dataset.val:
        return dataset.notes
    return [*dataset.notes, "A run holds out a fifth of the images for evaluation, keeping each scene on one side."]


def _with_own_split(dataset: Dataset, share: float | None, split: str | None) -> Dataset:
    """Return the dataset with its test split as `val` if that is to be scored on, and with notes on its splits."""
    if split and not (dataset.train and getattr(dataset, split)):
        raise InputError(f"data.test.split: the dataset has no labelled '{split}' split beside a training split")
    notes = list(dataset.notes)
    if dataset.train and dataset.test and share is None and (split == "test" or not dataset.val):
        dataset = replace(dataset, val=dataset.test)
        notes.append("The model is scored on the test split.")
    elif dataset.test and (unused := len(_paths(dataset.test) - _paths(dataset.train) - _paths(dataset.val))):
        notes.append(f"Labelled test images that are not used unless data.test.split is test: {unused:,}.")
    if share is None and (shared := _paths(dataset.train) & _paths(dataset.val)):
        notes.append(f"{len(shared):,} of the validation images are training images too, which inflates the score.")
    return replace(dataset, notes=notes)


def _paths(images: list[LabelledImage]) -> set[str]:
    return {image.file for image in images}


def _with_some_held_out(dataset: Dataset, share: float | None, purpose: str = "evaluation") -> Dataset:
    images = dataset.train or dataset.val
    if len(images) < 2:
        causes = "".join(f" Skipped {cause}: {count:,}." for cause, count in dataset.skipped.items())
        raise InputError(f"data.source: training and evaluation need two labelled images, not {len(images)}.{causes}")
    groups = group_images(images)
    wanted = (share or HELD_OUT_SHARE) * len(images)
    most = min(round(_MOST_OVERSHOOT * wanted), len(images) - 1)
    held_out = _whole_groups(groups, round(wanted), most, "held out")
    if 2 * len(held_out) < wanted and len(others := _groups_left(groups, held_out)) > 1:
        held_out.update(others[0])
    train = [image for image in images if image not in held_out]
    val = [image for image in images if image in held_out]
    note = f"{len(val):,} of {len(images):,} images are held out for {purpose}, {groups.description}."
    return replace(dataset, train=train, val=val, notes=[*dataset.notes, note])


def _with_pretraining_images(dataset: Dataset, pretraining: ServerImages) -> Dataset:
    refuse_unknown(pretraining.where, dataset.train, "model.pretrain.where")
    matching = [image for image in dataset.train if image.matches(pretraining.where)]
    taken = set(chosen := _sample(matching, pretraining.frames, "pretraining"))
    if not 0 < len(taken) < len(dataset.train):
        raise InputError(
            f"model.pretrain: would take {len(taken):,} of the {len(dataset.train):,} training images. "
            "Set `frames` and `where` so that it gets some, and the clients the rest."
        )
    return replace(dataset, train=[image for image in dataset.train if image not in taken], pretraining=chosen)


def _server_images(images: list[LabelledImage], server: ServerImages) -> tuple[list[LabelledImage], list[str]]:
    """Return the images that the server takes out of `images`, and notes if they are not what was asked for."""
    limits = [server.frames, server.share and max(1, round(server.share * len(images)))]
    asked = min((int(limit) for limit in limits if limit), default=None)
    matching = [image for image in images if image.matches(server.where)]
    if not matching:
        raise InputError(f"data.server.where: none of the {len(images):,} training images in use matches")
    if asked is None or asked == len(matching):
        return matching, []
    if asked > len(matching):
        return matching, [f"The server holds {len(matching):,} images, not {asked:,}: no more match data.server.where."]
    groups = group_images(matching)
    taken = _whole_groups(groups, asked, asked, "server")
    notes = []
    if 2 * len(taken) < asked:
        taken.update(_groups_left(groups, taken)[0][: asked - len(taken)])
        notes.append("The server and the clients share one scene, since whole ones are larger than the server's part.")
    elif len(taken) < asked:
        notes.append(f"The server holds {len(taken):,} images, not {asked:,}, {groups.description}.")
    return [image for image in matching if image in taken], notes


def _whole_groups(groups: Groups, wanted: int, most: int, purpose: str) -> set[LabelledImage]:
    """Take whole groups in a pseudo-random order until there are `wanted` images, and never more than `most`."""
    taken: set[LabelledImage] = set()
    for name in sorted(groups.members, key=lambda name: derive(0, purpose, name)):
        if len(taken) < wanted and len(taken) + len(groups.members[name]) <= most:
            taken.update(groups.members[name])
    return taken


def _groups_left(groups: Groups, taken: set[LabelledImage]) -> list[list[LabelledImage]]:
    """Return the groups that are not taken, the smallest first."""
    return sorted((group for group in groups.members.values() if group[0] not in taken), key=len)


def _sample(images: list[LabelledImage], count: int | None, purpose: str) -> list[LabelledImage]:
    """Return at most `count` images, in their order. A smaller sample is part of a larger one."""
    if count is None or count >= len(images):
        return images
    ranks = np.argsort([derive(0, purpose, image.file.rpartition(os.sep)[2]) for image in images], kind="stable")
    return [images[index] for index in np.sort(ranks[:count])]
