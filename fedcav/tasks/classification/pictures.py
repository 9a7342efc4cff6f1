"""A sheet of images with their true and their predicted classes."""

from collections.abc import Sequence

import numpy as np
lazy from PIL import Image, ImageDraw

from fedcav.data.classification.stored import Labelled
from fedcav.data.examples import Examples

PREDICTIONS = "figures/predictions.jpeg"
"""Where a run's folder has the final model's predictions."""
_COLUMNS = 10
_ROWS = 3
_SIDE_PX = 108
_GAP_PX = 8
_LINE_PX = 16
_MOST_LETTERS = 16
_WRONG = "#B34700"


def spaced_images(images: Examples) -> list[Labelled]:
    """Return as many images as fill a sheet, from evenly spaced places."""
    count = min(len(images), _COLUMNS * _ROWS)
    return [images[index * len(images) // count] for index in range(count)]


def image_sheet(images: Sequence[Labelled], classes: Sequence[str], predicted: Sequence[int] = ()) -> Image.Image:
    """Return the images above their classes. A prediction that is wrong is written under the true class."""
    width = _SIDE_PX + _GAP_PX
    height = width + _LINE_PX * (2 if predicted else 1)
    sheet = Image.new("RGB", (_COLUMNS * width - _GAP_PX, -(-len(images) // _COLUMNS) * height), "white")
    draw = ImageDraw.Draw(sheet)
    for index, (image, label) in enumerate(images):
        left = index % _COLUMNS * width
        top = index // _COLUMNS * height
        picture = Image.fromarray(np.broadcast_to(image, (*image.shape[:2], 3)).copy())
        sheet.paste(picture.resize((_SIDE_PX, _SIDE_PX), Image.Resampling.BICUBIC), (left, top))
        draw.text((left, top + _SIDE_PX), classes[label][:_MOST_LETTERS], "black", font_size=13)
        if predicted and predicted[index] != label:
            mistake = f"as {classes[predicted[index]]}"[:_MOST_LETTERS]
            draw.text((left, top + _SIDE_PX + _LINE_PX), mistake, _WRONG, font_size=13)
    return sheet
