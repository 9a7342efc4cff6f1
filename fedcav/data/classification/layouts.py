"""Telling a classification dataset, and its layout, from a glance at its folder."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from fedcav.data.classification import cifar, folders, gtsrb, mnist
from fedcav.data.classification.dataset import ClassifiedImages
from fedcav.data.classification.listing import Listing, listing_of
from fedcav.errors import InputError

_ENTRIES_SEEN = 200
_FOLDERS_FOLLOWED = 12
_DEPTH_SEEN = 3
_DETECTION_FILES = re.compile(r".*\.(json|xml|ya?ml|data|names)|(classes|\d+)\.txt", re.IGNORECASE)
_DETECTION_FOLDERS = re.compile(r"images|labels?|annotations|(image|label)_\d+|cam_\w+|(train|val|test)\d*", re.I)


class Layout(NamedTuple):
    """A dataset that has been found, and not yet read."""

    read: Callable[[], ClassifiedImages]
    side_px: Callable[[], int]
    """Gives the size at which it is usually trained on."""
    can_be_mirrored: bool = True
    """Whether an image's mirror image has the same class. A digit's does not, nor a sign's."""


def layout_of(source: Path) -> Layout:
    """Return the one dataset of torchvision's in or under `source`, or else its class folders."""
    found = _torchvision_layouts(source, _glance(source))
    if len(found) > 1:
        raise InputError(f"{source}: holds several datasets. Give the path of one: {', '.join(map(str, found))}")
    if not (found or source.is_dir()):
        raise InputError(f"{source}: expected a folder of class folders. Unpack an archive first.")
    return next(iter(found.values()), Layout(partial(folders.read, source), partial(folders.usual_side_px, source)))


def is_for_classification(source: Path) -> bool:
    """Return whether this is one of torchvision's datasets, or class folders with no sign of detection's labels."""
    seen = _glance(source)
    if _torchvision_layouts(source, seen):
        return True
    if not source.is_dir() or any(map(_has_labels_of_detection, seen.values())):
        return False
    try:
        root = folders.class_roots(source, _ENTRIES_SEEN)["train"]
    except InputError:  # which reading it will report
        return True
    classes = listing_of(root, _ENTRIES_SEEN).folders
    if any(_DETECTION_FOLDERS.fullmatch(name) for name in classes if name.lower() != "train"):  # that may be a class
        return False
    by_class = [[inside for _, inside in _walk(root / name, 1)] for name in classes]
    top = folders.unwrapped(source, _ENTRIES_SEEN)
    if any(map(_has_labels_of_detection, chain(*by_class, () if top == source else _glance(top).values()))):
        return False
    return sum(any(inside.images for inside in own) for own in by_class) >= 2


def _has_labels_of_detection(inside: Listing) -> bool:
    texts = {name.rpartition(".")[0] for name in inside.others if name.lower().endswith(".txt")}
    is_beside_its_image = not texts.isdisjoint(name.rpartition(".")[0] for name in inside.images)
    return is_beside_its_image or len(texts) > _FOLDERS_FOLLOWED or any(map(_DETECTION_FILES.fullmatch, inside.others))


def _glance(source: Path) -> dict[Path, Listing]:
    return dict(_walk(source, _DEPTH_SEEN)) if source.is_dir() else {}


def _walk(folder: Path, depth: int) -> Iterator[tuple[Path, Listing]]:
    with suppress(InputError):  # a folder that may not be read
        inside = listing_of(folder, _ENTRIES_SEEN)
        yield folder, inside
        for name in inside.folders[:_FOLDERS_FOLLOWED] if depth else ():
            yield from _walk(folder / name, depth - 1)


def _torchvision_layouts(source: Path, seen: dict[Path, Listing]) -> dict[Path, Layout]:
    """Return each dataset by the path that names it alone."""

    def of_mnist(file: Path) -> Layout:
        return Layout(partial(mnist.read, file), lambda: mnist.SIDE_PX, "fashion" in str(file.parts[-3:]).lower())

    if source.is_file():
        return {source: of_mnist(source)} if mnist.TRAINING_IMAGES.fullmatch(source.name) else {}
    found = {}
    for folder, inside in seen.items():
        if "batches.meta" in inside.others:
            found[folder] = Layout(partial(cifar.read_cifar10, folder / "batches.meta"), lambda: cifar.SIDE_PX)
        elif {"meta", "train"} <= set(inside.others):
            found[folder] = Layout(partial(cifar.read_cifar100, folder / "meta"), lambda: cifar.SIDE_PX)
        for name in filter(mnist.TRAINING_IMAGES.fullmatch, inside.others):
            if not (name.endswith(".gz") and name.removesuffix(".gz") in inside.others):
                found[folder / name] = of_mnist(folder / name)
        for name in set(gtsrb.TRAINING_FOLDERS).intersection(inside.folders):
            if any((folder / name / inner / "00000" / "GT-00000.csv").is_file() for inner in ("", "Images")):
                found.setdefault(folder, Layout(partial(gtsrb.read, folder / name), lambda: gtsrb.SIDE_PX, False))
    return found
