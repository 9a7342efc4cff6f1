"""The names in a folder, less those that archivers and operating systems leave behind."""

import os
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from fedcav.errors import reading

IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_LITTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "lost+found"}


class Listing(NamedTuple):
    """What a folder holds. Each list is sorted."""

    folders: list[str]
    images: list[str]
    others: list[str]


def listing_of(folder: Path, most: int | None = None) -> Listing:
    """Return what a folder holds, or as much as its first `most` entries show."""
    found = Listing([], [], [])
    with reading(folder), os.scandir(folder) as entries:
        for entry in islice(entries, most):
            lower = entry.name.lower()
            if lower.startswith(".") or lower in _LITTER:
                continue
            kind = found.folders if entry.is_dir() else found.images if lower.endswith(IMAGE_SUFFIXES) else found.others
            kind.append(entry.name)
    return Listing(*map(sorted, found))
