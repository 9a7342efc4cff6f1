"""The cache of datasets' parsed labels."""

import os
from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np

from fedcav.cache import cached, source_sha256
from fedcav.data.dataset import Dataset, LabelledImage
from fedcav.data.settings import MAX_IMAGES
from fedcav.data.stamps import stamp
from fedcav.errors import InputError


def indexed(files: Iterable[str], inputs: object, read: Callable[[], Dataset]) -> Dataset:
    """Return the dataset that `read` gives, from the cache unless one of `files`, or `inputs`, has changed."""
    return _load(cached("labels", [stamp(files), inputs, source_sha256(__file__)], lambda into: _save(read(), into)))


def _save(dataset: Dataset, folder: Path) -> None:
    images = [*dataset.train, *dataset.val, *dataset.test]
    if len(images) > MAX_IMAGES:
        raise InputError(f"data.source: {len(images):,} images are more than the limit of {MAX_IMAGES:,}")
    facts = {key: getattr(dataset, key) for key in ("classes", "layout", "skipped", "notes")}
    starts = np.cumsum([0, *(len(image.boxes) for image in images)]).tolist()
    paths = b"".join(os.fsencode(image.file) + b"\0" for image in images)
    columns = paths, starts, [image.attributes for image in images]
    ends = len(dataset.train), len(dataset.train) + len(dataset.val)
    (folder / "index.msgpack").write_bytes(msgspec.msgpack.encode([facts, *ends, *columns]))
    np.save(folder / "boxes.npy", np.concatenate([np.empty((0, 6), np.float32), *(image.boxes for image in images)]))


def _load(folder: Path) -> Dataset:
    facts, train, val, paths, starts, attributes = msgspec.msgpack.decode((folder / "index.msgpack").read_bytes())
    boxes = np.load(folder / "boxes.npy")
    own_boxes = [boxes[start:end] for start, end in pairwise(starts)]
    files = os.fsdecode(paths).split("\0")[:-1]
    images = list(map(LabelledImage, files, own_boxes, attributes, strict=True))
    return Dataset(train=images[:train], val=images[train:val], test=images[val:], **facts)
