"""The shapes of road users and street furniture, as coloured quadrilaterals.

A shape fills the unit box: across from -0.5 to 0.5, along from -0.5 to 0.5 (the front), up from 0 to 1. Every class
takes its paint from one palette, so only shape tells the classes apart.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from fedcav_sim.traffic.settings import Kind

TREE = Kind.OTHER + 1
LAMP_POST = Kind.OTHER + 2
VARIANTS = 3

PAINT, SECOND_PAINT, SKIN, GLASS, RUBBER, METAL, LEAF, BARK, HEADLAMP, TAIL_LAMP, PLATE = range(11)
MATERIALS = np.array(
    [
        *[(0, 0, 0)] * 3,  # chosen for each object
        (48, 62, 78),
        (24, 24, 26),
        (128, 130, 134),
        (66, 108, 56),
        (84, 64, 48),
        (255, 248, 214),
        (226, 38, 30),
        (222, 222, 206),
    ],
    float,
)
PAINTS = np.array(
    [
        *[(236, 236, 232), (184, 188, 194), (52, 54, 60), (190, 44, 40), (44, 84, 168), (232, 190, 52)],
        *[(52, 128, 84), (222, 120, 44), (128, 176, 214), (140, 60, 110), (206, 190, 156), (30, 48, 96)],
    ],
    float,
)
SKINS = np.array([(240, 200, 170), (204, 156, 116), (150, 104, 72), (96, 66, 48)], float)

type Pair = tuple[float, float]
type Decal = tuple[float, float, float, float, int]
"""Left, right, bottom and top, as shares of a face; and the material."""


class Shape(NamedTuple):
    """The faces of one kind of object, as arrays with one item for each quadrilateral."""

    quads: np.ndarray
    """Corners run anticlockwise as seen from outside."""
    materials: np.ndarray
    layers: np.ndarray
    """Parts are drawn layer by layer, and within a layer from far to near."""
    anchors: np.ndarray
    """The middle of the part that each quadrilateral belongs to."""


class _Builder:
    def __init__(self) -> None:
        self._rows: list[tuple[np.ndarray, int, int, np.ndarray]] = []

    def block(
        self,
        layer: int,
        material: int,
        across: Pair,
        along: Pair,
        up: Pair,
        top: tuple[float, float, float] | None = None,
        front: Sequence[Decal] = (),
        back: Sequence[Decal] = (),
        sides: Sequence[Decal] = (),
    ) -> None:
        """A box. `top` moves its upper face: back edge, front edge, and share of the width."""
        left, right = across
        rear, nose = along
        low, high = up
        top_rear, top_nose, share = top or (rear, nose, 1.0)
        inset = (right - left) * (1 - share) / 2
        base = np.array([(left, rear, low), (right, rear, low), (right, nose, low), (left, nose, low)])
        lid = base + np.array([(inset, 0, 0), (-inset, 0, 0), (-inset, 0, 0), (inset, 0, 0)])
        lid[:, 1] = (top_rear, top_rear, top_nose, top_nose)
        lid[:, 2] = high
        anchor = (base + lid).mean(axis=0) / 2
        mirrored = [(1 - b, 1 - a, bottom, upper, paint) for a, b, bottom, upper, paint in sides]
        self._rows += [(lid, material, layer, anchor), (base[::-1], material, layer, anchor)]
        for i, decals in enumerate((back, sides, front, mirrored)):
            face = np.array([base[i], base[(i + 1) % 4], lid[(i + 1) % 4], lid[i]])
            for a, b, bottom, upper, paint in [(0, 1, 0, 1, material), *decals]:
                u, v = np.array([[a, b, b, a]]).T, np.array([[bottom, bottom, upper, upper]]).T
                patch = (face[0] * (1 - u) + face[1] * u) * (1 - v) + (face[3] * (1 - u) + face[2] * u) * v
                self._rows.append((patch, paint, layer, anchor))

    def disc(self, layer: int, material: int, across: float, along: float, radii: Pair, hole: float = 0) -> None:
        """An upright octagon that stands on the ground and faces both sides; with `hole`, a ring."""
        turn = (np.arange(8) + 0.5) * np.pi / 4
        centre = np.array([across, along, radii[1]])
        rim = np.column_stack([np.zeros(8), radii[0] * np.cos(turn), radii[1] * np.sin(turn)]) * 1.08
        if hole:
            quads = [np.array([rim[i - 1], rim[i], rim[i] * hole, rim[i - 1] * hole]) for i in range(8)]
        else:
            quads = [rim[list(corners)] for corners in ((0, 1, 2, 3), (7, 0, 3, 4), (4, 5, 6, 7))]
        for quad in quads:
            for facing in (1, -1):
                if across * facing >= 0:
                    self._rows.append((centre + quad[::facing], material, layer, centre))

    def wheels(self, axles: Sequence[float], radii: Pair) -> None:
        for along in axles:
            for side in (-1, 1):
                tyre = (min(side * 0.34, side * 0.49), max(side * 0.34, side * 0.49))
                self.block(0, RUBBER, tyre, (along - radii[0] * 0.6, along + radii[0] * 0.6), (0, radii[1] * 1.5))
                self.disc(3, RUBBER, side * 0.5, along, radii)

    def done(self) -> Shape:
        quads, materials, layers, anchors = map(np.array, zip(*self._rows, strict=True))
        return Shape(quads.astype(np.float32), materials, layers, anchors.astype(np.float32))


_FULL = (-0.5, 0.5)


def _pair(inner: float, outer: float, bottom: float, top: float, material: int) -> list[Decal]:
    return [(0.5 - outer, 0.5 - inner, bottom, top, material), (0.5 + inner, 0.5 + outer, bottom, top, material)]


def _car(shape: _Builder, variant: int) -> None:
    rear, top_rear = ((-0.36, -0.22), (-0.49, -0.36), (-0.5, -0.45))[variant]  # saloon, hatchback, estate
    shape.wheels((-0.3, 0.31), (0.072, 0.22))
    front = [*_pair(0.27, 0.47, 0.55, 0.85, HEADLAMP), (0.3, 0.7, 0.25, 0.7, RUBBER)]
    back = [*_pair(0.28, 0.48, 0.6, 0.88, TAIL_LAMP), (0.38, 0.62, 0.35, 0.58, PLATE), (0, 1, 0, 0.18, RUBBER)]
    shape.block(1, PAINT, _FULL, _FULL, (0.15, 0.6), (-0.5, 0.47, 0.98), front, back)
    screen = [(0.07, 0.93, 0.1, 0.88, GLASS)]
    windows = [(0.08, 0.47, 0.08, 0.85, GLASS), (0.53, 0.94, 0.08, 0.85, GLASS)]
    shape.block(2, PAINT, (-0.48, 0.48), (rear, 0.26), (0.6, 1), (top_rear, 0.08, 0.8), screen, screen, windows)


def _bus(shape: _Builder, variant: int) -> None:
    shape.wheels((-0.26, 0.3), (0.043, 0.155))
    panes = 6 + variant
    sides = [(0.03 + 0.94 * i / panes, 0.015 + 0.94 * (i + 1) / panes, 0.44, 0.85, GLASS) for i in range(panes)]
    sides += [(0, 1, 0.24, 0.33, SECOND_PAINT), (0.87, 0.96, 0.04, 0.85, GLASS)]
    front = [(0.05, 0.95, 0.33, 0.82, GLASS), (0.15, 0.85, 0.86, 0.96, RUBBER), *_pair(0.28, 0.45, 0.1, 0.2, HEADLAMP)]
    back = [(0.1, 0.9, 0.55, 0.88, GLASS), (0, 1, 0.24, 0.33, SECOND_PAINT), *_pair(0.36, 0.47, 0.1, 0.3, TAIL_LAMP)]
    shape.block(1, PAINT, _FULL, _FULL, (0.09, 1), (-0.5, 0.485, 0.95), front, back, sides)


def _truck(shape: _Builder, variant: int) -> None:
    shape.wheels((-0.32, 0.36) if variant else (-0.36, -0.21, 0.36), (0.064, 0.15))
    lamps = _pair(0.28, 0.5, 0.15, 0.7, TAIL_LAMP)
    shape.block(0, RUBBER, (-0.44, 0.44), (-0.5, 0.25), (0.16, 0.3), back=lamps)
    doors = [(0.485, 0.515, 0, 1, RUBBER), *_pair(0.22, 0.245, 0.03, 0.97, METAL)]
    shape.block(1, SECOND_PAINT, _FULL, (-0.5, 0.22), (0.3, 1), back=doors)
    front = [(0.08, 0.92, 0.56, 0.92, GLASS), (0.25, 0.75, 0.12, 0.45, RUBBER), *_pair(0.3, 0.46, 0.1, 0.24, HEADLAMP)]
    window = [(0.3, 0.9, 0.56, 0.9, GLASS)]
    cab_up = (0.12, 0.72 + 0.03 * variant)
    shape.block(1, PAINT, (-0.46, 0.46), (0.25, 0.5), cab_up, (0.25, 0.46, 0.94), front, (), window)


def _head(shape: _Builder, half_width: float, along: Pair) -> None:
    hair = [(0, 1, 0.65, 1, RUBBER)]
    shape.block(3, SKIN, (-half_width, half_width), along, (0.86, 1), None, hair, [(0, 1, 0.3, 1, RUBBER)], hair)


def _cyclist(shape: _Builder, variant: int) -> None:
    for along in (-0.29, 0.29):
        shape.disc(1, RUBBER, 0, along, (0.2, 0.2), hole=0.78)
        shape.block(0, RUBBER, (-0.04, 0.04), (along - 0.2, along - 0.19), (0.02, 0.39))
    shape.block(1, METAL, (-0.04, 0.04), (-0.29, -0.23), (0.2, 0.45), (0.17, 0.24, 1))
    shape.block(1, METAL, (-0.04, 0.04), (0.27, 0.31), (0.2, 0.58), (0.18, 0.22, 1))
    shape.block(1, TAIL_LAMP, (-0.07, 0.07), (-0.46, -0.44), (0.4, 0.44))
    for side, pedal in ((-0.19, 0.12 + 0.07 * variant), (0.19, 0.26 - 0.07 * variant)):
        shape.block(1, SECOND_PAINT, (side - 0.1, side + 0.1), (-0.03, 0.04), (pedal, 0.56), (-0.17, -0.02, 1))
        arm = (side * 2.1 - 0.07, side * 2.1 + 0.07)
        shape.block(2, PAINT, arm, (0.17, 0.23), (0.59, 0.83), (-0.01, 0.07, 1))
    shape.block(2, RUBBER, _FULL, (0.19, 0.22), (0.57, 0.595))
    shape.block(2, PAINT, (-0.31, 0.31), (-0.2, -0.04), (0.55, 0.85), (-0.05, 0.09, 1.1))
    _head(shape, 0.15, (0.0, 0.13))


def _pedestrian(shape: _Builder, variant: int) -> None:
    stride = (0.9, 0.15, -0.9)[variant]
    for side in (-1, 1):
        foot = side * stride
        hand = -foot * 0.5
        leg = (side * 0.19 - 0.15, side * 0.19 + 0.15)
        arm = (side * 0.43 - 0.07, side * 0.43 + 0.07)
        shape.block(1, SECOND_PAINT, leg, (foot - 0.24, foot + 0.24), (0, 0.5), (-0.36, 0.36, 1.1))
        shape.block(2, PAINT, arm, (hand - 0.16, hand + 0.16), (0.47, 0.83), (-0.2, 0.2, 1))
    shape.block(2, PAINT, (-0.35, 0.35), (-0.45, 0.45), (0.48, 0.85))
    _head(shape, 0.17, (-0.34, 0.34))


def _tree(shape: _Builder, variant: int) -> None:
    widest = 0.66 + 0.05 * variant
    shape.block(0, BARK, (-0.04, 0.04), (-0.04, 0.04), (0, 0.55))
    shape.block(2, LEAF, (-0.22, 0.22), (-0.22, 0.22), (0.52, widest), (-0.5, 0.5, 2.27))
    shape.block(1, LEAF, _FULL, _FULL, (widest, 1), (-0.2, 0.2, 0.4))


def _lamp_post(shape: _Builder, variant: int) -> None:
    shape.block(0, METAL, (-0.12, 0.12), (-0.12, 0.12), (0, 0.94))
    shape.block(1, HEADLAMP, (-0.3, 0.3), (-0.3, 0.3), (0.94, 1), (-0.5, 0.5, 1.6))


_ROAD_USERS = {Kind.CAR: _car, Kind.BUS: _bus, Kind.TRUCK: _truck, Kind.CYCLIST: _cyclist, Kind.PEDESTRIAN: _pedestrian}
_FURNITURE = {TREE: _tree, LAMP_POST: _lamp_post}


@cache
def shape_of(kind: int, variant: int) -> Shape:
    builder = _Builder()
    draw = _FURNITURE.get(kind) or _ROAD_USERS[Kind(kind)]
    draw(builder, variant)
    return builder.done()
