"""Reading image files: their size, a thumbnail, or their pixels scaled into a frame."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from fedcav.data.frames import Frame
from fedcav.errors import InputError, reading

IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


def size_px(path: Path) -> tuple[int, int]:
    """Return an image's width and height when it is upright. Only its header is read."""
    with reading(path, Image.DecompressionBombError), Image.open(path) as picture:
        exif = Image.Image.getexif(picture)  # a PNG's own method would decode the pixels
        turned = exif.get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
        return (picture.height, picture.width) if turned else picture.size


def thumbnail(path: Path, size: tuple[int, int]) -> np.ndarray:
    """Return the image resized to this width and height, as RGB. A JPEG is decoded only as finely as that needs."""
    with reading(path, Image.DecompressionBombError), Image.open(path) as picture:
        picture.draft("RGB", (4 * size[0], 4 * size[1]))
        upright = ImageOps.exif_transpose(picture).convert("RGB")
    return np.asarray(upright.resize(size, Image.Resampling.BILINEAR, reducing_gap=4))


def letterbox(path: Path, boxes: np.ndarray, shape: tuple[int, int], grey: int) -> Frame:
    """Scale an image to fit this height and width, and centre it on grey. `boxes` are in shares of its size."""
    height, width = shape
    with reading(path, Image.DecompressionBombError), Image.open(path) as picture:
        if picture.mode.startswith(("I", "F")):
            raise InputError(f"{path}: has more than 8 bits a channel. Scale it to 8 bits first.")
        upright = ImageOps.exif_transpose(picture).convert("RGB")
    zoom = min(width / upright.width, height / upright.height)
    size = max(1, round(upright.width * zoom)), max(1, round(upright.height * zoom))
    corner = (width - size[0]) // 2, (height - size[1]) // 2
    canvas = Image.new("RGB", (width, height), (grey,) * 3)
    canvas.paste(upright.resize(size, Image.Resampling.BILINEAR), corner)
    boxes = boxes.copy()
    boxes[:, 1:5] = boxes[:, 1:5] * np.tile(size, 2) + np.tile(corner, 2)
    return Frame(np.asarray(canvas), boxes)
