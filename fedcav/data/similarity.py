"""Finding the images that look alike, in time that grows in step with their number.

The similarity of two images is the cosine between their descriptors: 1 for copies, and about 0 for unrelated scenes.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path

import numpy as np
lazy from scipy.ndimage import gaussian_filter

from fedcav.data.pictures import thumbnail
from fedcav.errors import InputError

_THUMBNAIL_PX = (16, 12)
_BLUR_PX = 2
_DARK_LEVEL = 16  # added before the logarithm, so that the noise of dark pixels counts for little
_FAINTEST_CONTRAST = 0.005  # about one grey level
_CHANNELS = np.array([[1 / 3, 2, 0], [1 / 3, -2, -2], [1 / 3, 0, 2]])
"""Turns red, green and blue into brightness, red less green, and blue less green."""
_LENGTH = 2048
"""Descriptors are whole numbers in a vector of this length, so their products are exact with any BLAS library."""
_DECODED_AT_ONCE = 256
_BLOCK_IMAGES = 4096
_TREES = 8

type Pair = tuple[float, int, int]
"""A similarity, and the indices of the two images."""


def similar_pairs(paths: list[Path], least: float) -> list[Pair]:
    """Return pairs of at least this similarity, the most similar first: enough to connect the images that are alike.

    All images of a block are compared with each other. A set that fits one block is therefore searched exactly.
    """
    descriptors = _describe_images(paths)
    pairs = {pair for block in _blocks(descriptors) for pair in _spanning_tree(descriptors, block) if pair[0] >= least}
    return sorted(pairs, reverse=True)


def _describe_images(paths: list[Path]) -> np.ndarray:
    """Return a descriptor for each image, which says where it is lighter, redder or bluer than its surroundings."""
    with ThreadPoolExecutor() as threads:
        batches = batched(paths, _DECODED_AT_ONCE, strict=False)
        return np.concatenate([_descriptors(np.array(list(threads.map(_pixels, batch)))) for batch in batches])


def _pixels(path: Path) -> np.ndarray:
    try:
        return thumbnail(path, _THUMBNAIL_PX)
    except InputError:  # a damaged image resembles no other, and is reported if a run comes to use it
        return np.zeros((*reversed(_THUMBNAIL_PX), 3), np.uint8)


def _descriptors(thumbnails: np.ndarray) -> np.ndarray:
    channels = np.log(thumbnails.astype(float) + _DARK_LEVEL) @ _CHANNELS  # a change of exposure is now an offset
    contrast = channels - gaussian_filter(channels, _BLUR_PX, axes=(1, 2))
    contrast -= contrast.mean(axis=2, keepdims=True)  # every road scene has bands of sky, horizon and asphalt
    contrast[np.abs(contrast) < _FAINTEST_CONTRAST] = 0
    rows = (np.sign(contrast) * np.sqrt(np.abs(contrast))).reshape(len(thumbnails), -1)  # no one patch dominates
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.round(_LENGTH * rows / np.where(lengths > 0, lengths, 1)).astype(np.int16)


def _blocks(descriptors: np.ndarray) -> Iterator[np.ndarray]:
    """Yield blocks of indices to compare: consecutive files, then the leaves of random projection trees."""
    everything = np.arange(len(descriptors))
    yield from np.array_split(everything, -(-len(everything) // _BLOCK_IMAGES))
    if len(everything) > _BLOCK_IMAGES:
        rng = np.random.default_rng(0)
        for _ in range(_TREES):
            yield from _leaves(descriptors, everything, rng)


def _leaves(descriptors: np.ndarray, indices: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Halve the images along the line between two of them, until each part fits a block."""
    if len(indices) <= _BLOCK_IMAGES:
        yield np.sort(indices)
        return
    one, other = descriptors[rng.choice(indices, 2, replace=False)].astype(np.int32)
    positions = np.einsum("ij,j->i", descriptors[indices], one - other)
    for half in np.array_split(indices[np.argsort(positions, kind="stable")], 2):
        yield from _leaves(descriptors, half, rng)


def _spanning_tree(descriptors: np.ndarray, block: np.ndarray) -> Iterator[Pair]:
    """Yield the most similar pairs that connect all images of a block, by Prim's algorithm."""
    rows = descriptors[block].astype(np.float32)
    products = rows @ rows.T
    is_outside = np.ones(len(block), bool)
    best = np.full(len(block), -np.inf, np.float32)
    nearest = np.zeros(len(block), int)
    newest = 0
    for _ in range(len(block) - 1):
        is_outside[newest] = False
        best[newest] = -np.inf
        is_nearer = is_outside & (products[newest] > best)
        best[is_nearer] = products[newest, is_nearer]
        nearest[is_nearer] = newest
        newest = int(best.argmax())
        one, other = sorted(block[[newest, nearest[newest]]].tolist())
        yield float(best[newest]) / _LENGTH**2, one, other
