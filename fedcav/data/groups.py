"""Groups of images that show one scene, and so must stay on one side when a dataset is divided."""

import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy from scipy.cluster.hierarchy import DisjointSet

from fedcav.cache import cached, source_sha256
from fedcav.data.dataset import LabelledImage
from fedcav.data.similarity import similar_pairs
from fedcav.data.stamps import stamp
from fedcav.data.vocabulary import SEQUENCE

_NEAR_IDENTICAL = 0.7
"""Images of this similarity are always in one group."""
_ALIKE = 0.42
"""Frames a few metres apart reach this similarity. So do a few unrelated ones, which must not chain without end."""
_ALIKE_GROUP_SHARE = 0.1
_ALIKE_GROUP_IMAGES = (20, 500)
"""A group of images that are only alike stops growing at that share of the images, kept within these bounds."""
_ONE_SCENE_SHARE = 0.9
_STRETCHES = 10


class Groups(NamedTuple):
    """Images in groups, of which there are at least two if there are two images."""

    members: dict[str, list[LabelledImage]]
    """The images of each group, under a name that does not depend on where the dataset lies."""
    description: str
    """How taking whole groups divides the images, as the end of a sentence."""


def group_images(images: list[LabelledImage]) -> Groups:
    """Group images by their sequence. Those that name none, or all the same one, are grouped by their pixels."""
    has_several = len({image.attributes.get(SEQUENCE) for image in images}) > 1
    members: dict[str, list[LabelledImage]] = {}
    unplaced = []
    for image in images:
        if has_several and SEQUENCE in image.attributes:
            members.setdefault(image.attributes[SEQUENCE], []).append(image)
        else:
            unplaced.append(image)
    if not unplaced:
        return Groups(members, "in whole sequences")

    unplaced.sort(key=lambda image: image.file.replace(os.sep, "\0"))  # as paths sort
    labels = _scene_labels([image.file for image in unplaced])
    description = "in whole groups of similar images"
    if max(Counter(labels).values()) > _ONE_SCENE_SHARE * len(images):
        labels = [_STRETCHES * index // len(unplaced) for index in range(len(unplaced))]
        description = "in stretches of consecutive files, since nearly all show one scene"
    names: dict[int, str] = {}
    by_folder = {image.file.rpartition(os.sep)[0]: image.file for image in unplaced}
    root = os.path.commonpath(Path(file).parent for file in by_folder.values())
    for image, label in zip(unplaced, labels, strict=True):
        name = names.setdefault(label, image.file.removeprefix(root).replace(os.sep, "/"))
        members.setdefault(name, []).append(image)
    return Groups(members, description)


def _scene_labels(paths: list[str]) -> list[int]:
    """Return, for each image, the index of the first image of its group. The answer is cached."""

    def build(folder: Path) -> None:
        labels = np.empty(len(paths), int)
        for scene in _scenes(list(map(Path, paths))).subsets():
            labels[list(scene)] = min(scene)
        np.save(folder / "labels.npy", labels)

    return np.load(cached("scenes", [stamp(paths), source_sha256(__file__)], build) / "labels.npy").tolist()


def _scenes(paths: list[Path]) -> DisjointSet:
    """Return single-linkage clusters of the images' indices. The most similar images are joined first."""
    scenes = DisjointSet(range(len(paths)))
    originals: dict[str, int] = {}
    for index, path in enumerate(paths):
        original, mark, _ = path.name.partition(".rf.")  # Roboflow names its flipped and recoloured copies so
        if mark:
            scenes.merge(index, originals.setdefault(original, index))
    most_images = np.clip(_ALIKE_GROUP_SHARE * len(paths), *_ALIKE_GROUP_IMAGES)
    for similarity, one, other in similar_pairs(paths, _ALIKE):
        if similarity >= _NEAR_IDENTICAL or scenes.subset_size(one) + scenes.subset_size(other) <= most_images:
            scenes.merge(one, other)
    return scenes
