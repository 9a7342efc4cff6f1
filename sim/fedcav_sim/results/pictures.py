"""The coverage map, and frames with their boxes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

from fedcav.data.frames import Frame, Frames
from fedcav_sim.radio.network import Network
from fedcav_sim.results.charts import GREEN, ORANGE, PURPLE, RED, SKY, YELLOW

_CLASS_COLOURS = (SKY, YELLOW, ORANGE, GREEN, PURPLE, RED, "#BBBBBB", "#FFFFFF")
_SHOWN_FROM_SCORE = 0.25
_TILE_WIDTH_PX = 576
_MOST_POINTS = 12_000
_SITE_MARKERS = {"cell": ("^", "cell site"), "rsu": ("o", "roadside unit")}


def coverage_map(network: Network) -> Figure:
    """The upload rate of a lone vehicle wherever traffic drives, with no other vehicle loading the cells."""
    terrain = network.terrain
    points_m = terrain.visited_m[np.random.default_rng(0).permutation(len(terrain.visited_m))[:_MOST_POINTS]]
    probe = network.for_fleet_of(len(points_m))
    for time_s in (0.0, 1e-3):  # the second finds every association made
        probe.update(time_s, np.empty((0, 2)), points_m, np.ones(len(points_m), bool))
        for link in probe.links:
            link.usable_from_s.fill(0)
    mbps = probe.lone_rates_bps(np.arange(len(points_m)), upward=True) / 1e6

    low_m, high_m = points_m.min(axis=0), points_m.max(axis=0)
    margin_m = 0.12 * (high_m - low_m).max() + 20
    width_m, height_m = high_m - low_m + 2 * margin_m
    figure = Figure(figsize=(8, float(np.clip(6.2 * height_m / width_m, 1.6, 7)) + 1.0))
    figure.subplots_adjust(0.13, 0.55 / figure.get_figheight(), 0.91, 1 - 0.4 / figure.get_figheight())
    axes = figure.add_subplot(aspect="equal", xlabel="x (m)", ylabel="y (m)")
    axes.add_collection(
        PolyCollection([b.points for b in terrain.streets.buildings], facecolors="#E4E4E4"), autolim=False
    )
    roads = [lane.shape for lane in terrain.streets.lanes if lane.leftmost and lane.use == "road"]
    axes.add_collection(LineCollection(roads, colors="#B5B5B5", linewidths=0.6, zorder=1), autolim=False)
    linked = mbps > 0
    dots = axes.scatter(
        points_m[linked, 0],
        points_m[linked, 1],
        c=mbps[linked],
        s=5,
        marker="s",
        linewidths=0,
        cmap="viridis",
        zorder=1.8,
        vmin=0,
        vmax=max(mbps.max(), 1),
    )
    figure.colorbar(dots, label="Upload rate, alone (Mbit/s)", fraction=0.04, pad=0.02)
    if not linked.all():
        axes.plot(*points_m[~linked].T, "s", color=RED, markersize=2.2, markeredgewidth=0, label="no link", zorder=1.5)
    for link in network.links:
        if link.name in _SITE_MARKERS:
            marker, label = _SITE_MARKERS[link.name]
            axes.plot(
                *link.sites.positions_m.T, marker, color="white", markeredgecolor="black", markersize=7, label=label
            )
    axes.set(xlim=(low_m[0] - margin_m, high_m[0] + margin_m), ylim=(low_m[1] - margin_m, high_m[1] + margin_m))
    axes.ticklabel_format(useOffset=False, style="plain")
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.2)
    return figure


def telling_frames(frames: Frames, count: int) -> list[Frame]:
    """From evenly spaced places, the first of the next few frames that shows an object that counts."""
    chosen = []
    for start in range(0, len(frames), spacing := -(-len(frames) // count)):
        nearby = [frames[index] for index in range(start, min(start + min(spacing, 8), len(frames)))]
        chosen.append(next((frame for frame in nearby if frame.boxes[:, 5].any()), nearby[0]))
    return chosen


def frame_sheet(
    frames: Sequence[Frame], classes: Sequence[str], detections: Sequence[np.ndarray] | None = None
) -> Image.Image:
    """Two columns of frames with their true boxes; given `detections`, those on the right and the truth on the left."""
    tiles = []
    for index, frame in enumerate(frames):
        true = [(box[1:5], int(box[0]), classes[int(box[0])] if box[5] else "") for box in frame.boxes]
        tiles.append(_boxed(frame.image, true))
        if detections is not None:
            sure = detections[index][detections[index][:, 4] >= _SHOWN_FROM_SCORE][:20]
            tiles.append(_boxed(frame.image, [(d[:4], int(d[5]), f"{classes[int(d[5])]} {d[4]:.2f}") for d in sure]))
    width, height = tiles[0].width + 6, tiles[0].height + 6
    sheet = Image.new("RGB", (2 * width - 6, -(-len(tiles) // 2) * height - 6), "white")
    for index, tile in enumerate(tiles):
        sheet.paste(tile, (index % 2 * width, index // 2 * height))
    return sheet


def _boxed(pixels: np.ndarray, boxes: list[tuple[np.ndarray, int, str]]) -> Image.Image:
    """A box with no label is one that does not count, and is drawn thin."""
    zoom = _TILE_WIDTH_PX / pixels.shape[1]
    tile = Image.fromarray(pixels).resize((_TILE_WIDTH_PX, round(pixels.shape[0] * zoom)), Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(tile)
    for corners, kind, label in boxes:
        colour, (left, top, right, bottom) = _CLASS_COLOURS[kind % len(_CLASS_COLOURS)], corners * zoom
        draw.rectangle((left, top, max(left, right), max(top, bottom)), outline=colour, width=2 if label else 1)
        if label:
            corner = left + 1, max(0, top - 13)
            draw.rectangle(draw.textbbox(corner, label[:30], font_size=11), colour)
            draw.text(corner, label[:30], "black", font_size=11)
    return tile
