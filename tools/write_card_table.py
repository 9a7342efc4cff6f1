"""Measure the built-in YOLOs, and write the table that gives their cards to an install without torch.

    python tools/write_card_table.py [MODEL ...]

Run it when Ultralytics, torch or a network changes; a test tells when. It takes a few minutes, and keeps the entries of
models that are not named. There are more measurements than unknowns, and it fails unless the table gives each exactly.
"""

import gzip
import json
import sys
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from math import prod
from typing import Any

import sympy

from fedcav.detectors.card_table import FILE, read_table, sizes
from fedcav.detectors.yolo import PICO, YOLO_CONFIGS, Yolo
from fedcav.training.network import ModelCard
from fedcav.training.trainer import Trainer

type Measurement = tuple[dict[str, int], ModelCard]

CLASS_COUNTS = (1, 7, 200)
WIDENING_CLASS_COUNTS = (70, 85, 99)
"""Further ones for a narrow model, whose head widens with the classes."""
FRAMES_IN_STRIDES = ((1, 2), (2, 2), (3, 1), (2, 3), (1, 4))
"""The first count of classes is measured on all, and the others on two."""
_OF_THE_HEAD = [[], ["classes"], ["class_channels"], ["class_channels"] * 2, ["class_channels", "classes"]]
_OF_PADDING = ["sides"]
_OF_ATTENTION = ["area", "area"]
TERMS = [*_OF_THE_HEAD, *([*factors, "area"] for factors in _OF_THE_HEAD), _OF_PADDING, _OF_ATTENTION]


def measure(model: Yolo, class_counts: tuple[int, ...]) -> list[Measurement]:
    """Return cards whose tensors are in the module's order, which does not depend on the classes."""
    found = []
    for classes in class_counts:
        trainer = Trainer(partial(model.assemble, list(map(str, range(classes)))), 0, "cpu")
        for rows, columns in FRAMES_IN_STRIDES if classes == CLASS_COUNTS[0] else FRAMES_IN_STRIDES[:2]:
            card = trainer.card((3, rows * model.stride_px, columns * model.stride_px))
            by_name = {tensor.name: tensor for tensor in card.tensors}
            in_order = tuple(by_name[name] for name in trainer.network.module.state_dict() if name in by_name)
            found.append((sizes(classes, card.feature_channels, rows, columns), replace(card, tensors=in_order)))
    return found


def polynomial(measured: list[Measurement], cost: str) -> list[tuple[int, list[str]]]:
    """Return the whole coefficient and the factors of each term."""
    rows = [
        [*(prod(size[name] for name in term) for term in TERMS), int(getattr(card, cost))] for size, card in measured
    ]
    reduced, pivots = sympy.Matrix(rows).rref()
    coefficients = reduced[: len(pivots), -1]
    assert len(TERMS) not in pivots and all(one.is_integer for one in coefficients), f"{cost} is no such polynomial"
    return [(int(value), TERMS[column]) for value, column in zip(coefficients, pivots, strict=True) if value]


def tensors(measured: list[Measurement]) -> list[Any]:
    """Return each tensor's description, in which a side that varies is the name of its size."""
    names = {tuple(size[name] for size, _ in measured): name for name in ("classes", "class_channels")}
    found = []
    for alike in zip(*(card.tensors for _, card in measured), strict=True):
        sides = zip(*(tensor.shape for tensor in alike), strict=True)
        ((name, kind, part),) = {(tensor.name, tensor.kind, tensor.part) for tensor in alike}
        found.append([name, [side[0] if len(set(side)) == 1 else names[side] for side in sides], kind, part])
    return found


def entry(name: str) -> dict[str, Any]:
    model = Yolo(name=name)
    measured = measure(model, CLASS_COUNTS)
    if len({size["class_channels"] for size, _ in measured}) > 1:
        measured += measure(model, WIDENING_CLASS_COUNTS)
    ((channels, frozen_values),) = {(card.feature_channels, card.frozen_values) for _, card in measured}
    costs = {cost: polynomial(measured, cost) for cost in ("forward_flops", "activation_bytes")}
    return {"feature_channels": channels, "frozen_values": frozen_values, "tensors": tensors(measured)} | costs


if __name__ == "__main__":
    models = read_table()["models"] if sys.argv[1:] and FILE.exists() else {}
    for chosen in sys.argv[1:] or [*YOLO_CONFIGS, PICO]:
        print(chosen, flush=True)
        models[chosen] = entry(chosen)
    table = {
        "libraries": {name: version(name).partition("+")[0] for name in ("torch", "ultralytics")},
        "models": models,
    }
    FILE.write_bytes(gzip.compress(json.dumps(table, separators=(",", ":"), sort_keys=True).encode(), mtime=0))
