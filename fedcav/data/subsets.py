"""The images of a dataset that the clients, the server and the evaluation get.

No choice here follows the run's seed: runs that differ in it are scored on the same images.
"""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedcav.data.dataset import Dataset, LabelledImage, refuse_unknown
from fedcav.data.settings import EvaluationImages, ServerImages, TrainImages
from fedcav.data.vocabulary import SEQUENCE
from fedcav.errors import InputError
from fedcav.seeds import derive

HELD_OUT_SHARE = 0.2


def choose_images(
    dataset: Dataset, train: TrainImages, test: EvaluationImages, server: ServerImages | None = None
) -> Dataset:
    dataset = with_validation_split(dataset, test.share, test.split)
    refuse_unknown(train.where, dataset.train, "data.train.where")
    refuse_unknown(test.where, dataset.val, "data.test.where")
    servers = server.where if server else {}
    refuse_unknown(servers, dataset.train, "data.server.where")

    val = _some([image for image in dataset.val if image.matches(test.where)], test.max_images, "test")
    if not any(image.boxes[:, 5].any() for image in val):
        raise InputError(f"data.test: the {len(val):,} images that are left to evaluate on show no object")
    wanted = [image for image in dataset.train if image.matches(train.where) or (servers and image.matches(servers))]
    in_use = _some(wanted, train.max_images, "train")
    held, notes = _for_server(in_use, server) if server and in_use else ([], [])
    taken = set(held)
    clients = [image for image in in_use if image not in taken and image.matches(train.where)]
    if not clients:
        raise InputError(f"data.{'server' if held else 'train.where'}: no training image is left for the clients")
    return replace(dataset, train=clients, val=val, server=held, notes=dataset.notes + notes)


def with_validation_split(dataset: Dataset, share: float | None = None, split: str | None = None) -> Dataset:
    """With the images to score on as `val`: a split of its own if it has one and no `share` is asked for."""
    if split and not (dataset.train and getattr(dataset, split)):
        raise InputError(f"data.test.split: the dataset has no labelled '{split}' split beside a training split")
    notes = list(dataset.notes)
    if dataset.train and dataset.test and share is None and (split == "test" or not dataset.val):
        dataset = replace(dataset, val=dataset.test)
        notes.append("The model is scored on the test split.")
    elif unused := len(_paths(dataset.test) - _paths(dataset.train) - _paths(dataset.val)):
        notes.append(f"Labelled test images that are not used unless data.test.split is test: {unused:,}.")
    if not (dataset.train and dataset.val and share is None):
        return _with_some_held_out(replace(dataset, notes=notes), share)
    if shared := _paths(dataset.train) & _paths(dataset.val):
        notes.append(f"{len(shared):,} of the validation images are training images too, which inflates mAP.")
    return replace(dataset, notes=notes)


def _paths(images: list[LabelledImage]) -> set[Path]:
    return {image.path for image in images}


def _with_some_held_out(dataset: Dataset, share: float | None) -> Dataset:
    images = dataset.train or dataset.val
    if len(images) < 2:
        causes = "".join(f" Skipped {cause}: {count:,}." for cause, count in dataset.skipped.items())
        raise InputError(f"data.source: training and evaluation need two labelled images, not {len(images)}.{causes}")
    groups = [image.attributes.get(SEQUENCE, image.path.name) for image in images]
    how = "in whole sequences"
    if len(set(groups)) == 1 or not any(SEQUENCE in image.attributes for image in images):
        groups = [f"{image.path.parent.name}/{image.path.name}" for image in images]
        how = "one by one for want of sequences to divide, so near-identical frames may fall on both sides"
    sizes = Counter(groups)
    order = sorted(sizes, key=lambda group: derive(0, "held out", group))
    totals = np.cumsum([sizes[group] for group in order])
    count = 1 + int(np.abs(totals[: max(1, len(order) - 1)] - (share or HELD_OUT_SHARE) * len(images)).argmin())
    held_out = set(order[:count])
    train = [image for image, group in zip(images, groups, strict=True) if group not in held_out]
    val = [image for image, group in zip(images, groups, strict=True) if group in held_out]
    note = f"{len(val):,} of {len(images):,} images are held out for evaluation, {how}."
    return replace(dataset, train=train, val=val, notes=[*dataset.notes, note])


def _for_server(images: list[LabelledImage], server: ServerImages) -> tuple[list[LabelledImage], list[str]]:
    limits = [server.frames, server.share and max(1, round(server.share * len(images)))]
    asked = min((int(limit) for limit in limits if limit), default=None)
    held = _some([image for image in images if image.matches(server.where)], asked, "server")
    if not held:
        raise InputError(f"data.server.where: none of the {len(images):,} training images in use matches")
    if asked and len(held) < asked:
        return held, [f"The server holds {len(held):,} images, not {asked:,}: no more match data.server.where."]
    return held, []


def _some(images: list[LabelledImage], count: int | None, purpose: str) -> list[LabelledImage]:
    """At most `count`, in their order. The choice goes by a hash of the name, so a smaller one is part of a larger."""
    if count is None or count >= len(images):
        return images
    ranks = np.argsort([derive(0, purpose, image.path.name) for image in images], kind="stable")
    return [images[index] for index in np.sort(ranks[:count])]
