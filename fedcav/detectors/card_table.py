"""The cards of the built-in YOLOs for an install without torch, from a table that tools/write_card_table.py measures.

A network depends on the classes only in its head, and every feature map grows with the frame. So each tensor's
side is a constant or one of a few `sizes`, and the FLOPs and the activations are polynomials in those.
"""

import gzip
import json
from functools import cache
from math import prod
from pathlib import Path
from typing import Any

from fedcav.layout import TensorInfo, in_vector_order
from fedcav.training.network import ModelCard

FILE = Path(__file__).with_name("card_table.json.gz")
_MOST_CLASS_CHANNELS = 100


def sizes(classes: int, feature_channels: int, rows: int, columns: int) -> dict[str, int]:
    """Return the table's variables. `rows` and `columns` are those of the coarsest feature map."""
    class_channels = max(feature_channels, min(classes, _MOST_CLASS_CHANNELS))  # as Ultralytics' Detect chooses them
    return {"classes": classes, "class_channels": class_channels, "area": rows * columns, "sides": rows + columns}


def tabulated_card(model: str, classes: int, rows: int, columns: int) -> ModelCard:
    """Return the card of a built-in YOLO that has no first weights and nothing frozen."""
    entry = read_table()["models"][model]
    size = sizes(classes, entry["feature_channels"], rows, columns)

    def total(polynomial: list[tuple[int, list[str]]]) -> int:
        return sum(coefficient * prod(size[name] for name in factors) for coefficient, factors in polynomial)

    tensors = [
        TensorInfo(name, tuple(size.get(side, side) for side in shape), kind, part)
        for name, shape, kind, part in entry["tensors"]
    ]
    parameters = in_vector_order(tensor for tensor in tensors if tensor.kind != "statistic")
    return ModelCard(
        (*parameters, *(tensor for tensor in tensors if tensor.kind == "statistic")),
        forward_flops=float(total(entry["forward_flops"])),
        activation_bytes=total(entry["activation_bytes"]),
        classes=classes,
        feature_channels=entry["feature_channels"],
        frozen_values=entry["frozen_values"],
        notes=[],
    )


@cache
def read_table() -> dict[str, Any]:
    """Return the `models` by name, and the versions of the `libraries` that they were measured with."""
    return json.loads(gzip.decompress(FILE.read_bytes()))
