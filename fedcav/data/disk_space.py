"""The check that a dataset's decoded images will fit in the cache."""

import shutil
from pathlib import Path

from fedcav.errors import InputError


def refuse_if_no_room(folder: Path, images: int, shape: tuple[int, int, int]) -> None:
    """Raise an `InputError` unless the folder's disk has room for so many images of this height, width and depth."""
    height_px, width_px, channels = shape
    needed_gb = images * height_px * width_px * channels / 1e9
    free_gb = shutil.disk_usage(folder).free / 1e9
    if needed_gb > free_gb:
        raise InputError(
            f"data.source: {images:,} images of {width_px}×{height_px} px need {needed_gb:,.1f} GB in "
            f"{folder.parent}, which has {free_gb:,.1f} GB free. Set FEDCAV_CACHE to a larger disk, or lower "
            "data.train.max_images or train.imgsz."
        )
