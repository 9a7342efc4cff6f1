"""The cache of datasets' parsed labels."""

import os
from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np

from fedcav.cache import cached, source_sha256
from fedcav.data.dataset import Dataset, LabelledImage
from fedcav.data.settings import MAX_IMAGES
from fedcav.data.stamps import stamp
from fedcav.errors import InputError


def indexed(files: list[Path], inputs: object, read: Callable[[], Dataset]) -> Dataset:
    """Return the dataset that `read` gives, from the cache unless one of `files`, or `inputs`, has changed."""
    return _load(cached("labels", [stamp(files), inputs, source_sha256(__file__)], lambda into: _save(read(), into)))


def _save(dataset: Dataset, folder: Path) -> None:
    images = [*dataset.train, *dataset.val, *dataset.test]
    if len(images) > MAX_IMAGES:
        raise InputError(f"data.source: {len(images):,} images are more than the limit of {MAX_IMAGES:,}")
    facts = {key: getattr(dataset, key) for key in ("classes", "layout", "skipped", "notes")}
    starts = np.cumsum([0, *(len(image.boxes) for image in images)]).tolist()
    rows = [(bytes(image.path), *starts[index : index + 2], image.attributes) for index, image in enumerate(images)]
    ends = len(dataset.train), len(dataset.train) + len(dataset.val)
    (folder / "index.msgpack").write_bytes(msgspec.msgpack.encode([facts, *ends, rows]))
    np.save(folder / "boxes.npy", np.concatenate([np.empty((0, 6), np.float32), *(image.boxes for image in images)]))


def _load(folder: Path) -> Dataset:
    facts, train, val, rows = msgspec.msgpack.decode((folder / "index.msgpack").read_bytes())
    boxes = np.load(folder / "boxes.npy")
    images = [LabelledImage(Path(os.fsdecode(path)), boxes[start:end], given) for path, start, end, given in rows]
    return Dataset(train=images[:train], val=images[train:val], test=images[val:], **facts)
