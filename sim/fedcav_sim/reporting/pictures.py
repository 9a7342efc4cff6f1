"""The coverage map, and frames with their boxes. Matplotlib is slow to import, so only the map does."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw
lazy from matplotlib.collections import LineCollection, PolyCollection
lazy from matplotlib.colors import LinearSegmentedColormap
lazy from matplotlib.figure import Figure

from fedcav.data.frames import IGNORED, Frame, Frames
from fedcav_sim.reporting.palette import COVERAGE, GREEN, MAP, ORANGE, PURPLE, RED, SKY, YELLOW
from fedcav_sim.results.static_map import StaticMap, survey

if TYPE_CHECKING:
    from fedcav_sim.radio.network import Network

DETECTIONS = "figures/detections.jpeg"
SHOWN_FROM_SCORE = 0.25
_CLASS_COLOURS = (SKY, YELLOW, ORANGE, GREEN, PURPLE, RED, "#BBBBBB", "#FFFFFF")
_TILE_WIDTH_PX = 576
_NAMES_PER_IN = 4  # of the map's width; any more sites' names would hide it
_SITE_MARKERS = {"cell": ("^", "cell site"), "rsu": ("s", "roadside unit")}


def coverage_map(network: Network) -> Figure:
    """The upload rate of a lone vehicle wherever traffic drives, with no other vehicle loading the cells."""
    return coverage_figure(survey(network.terrain.trace, network.terrain.streets, network), 8)


def coverage_figure(atlas: StaticMap, width_in: float) -> Figure:
    x_m, y_m, mbps = np.reshape(atlas.coverage, (-1, 3)).T
    masts = [site for site in atlas.sites if site["at_m"]]
    corners_m, masts_m = np.reshape(atlas.bounds_m, (2, 2)), np.reshape([site["at_m"] for site in masts], (-1, 2))
    room_m = 0.025 * np.ptp(np.vstack([corners_m, masts_m]), axis=0).max()
    shown_m = np.vstack([corners_m, masts_m - room_m, masts_m + room_m])
    (west, south), (east, north) = shown_m.min(axis=0), shown_m.max(axis=0)
    height_in = (width_in - 1.3) * float(np.clip((north - south) / (east - west), 0.3, 1.1)) + 0.8
    figure, zoom = Figure(figsize=(width_in, height_in), layout="compressed"), (width_in / 8) ** 0.7
    axes = figure.add_subplot(aspect="equal", xlabel="x (m)", ylabel="y (m)", xlim=(west, east), ylim=(south, north))
    axes.add_collection(PolyCollection(atlas.buildings, facecolors=MAP["building"]), autolim=False)
    axes.add_collection(LineCollection(atlas.roads, colors=MAP["road"], linewidths=0.6, zorder=1), autolim=False)
    linked, size = mbps > 0, 7 * zoom**2
    dots = axes.scatter(x_m[linked], y_m[linked], size, mbps[linked], linewidths=0, zorder=1.8)
    dots.set_cmap(LinearSegmentedColormap.from_list("coverage", [*COVERAGE[1::2], "#2A1A66"]))
    dots.set_clim(0, mbps.max(initial=1))
    figure.colorbar(dots, label="Upload rate, alone (Mbit/s)", fraction=0.04, pad=0.02)
    if not linked.all():
        axes.scatter(x_m[~linked], y_m[~linked], size, RED, linewidths=0, label="no link", zorder=1.5)
    for link, (marker, label) in _SITE_MARKERS.items():
        if places_m := [site["at_m"] for site in atlas.sites if site["link"] == link]:
            style = {"markeredgecolor": "black", "markeredgewidth": zoom, "markersize": 7 * zoom}
            axes.plot(*np.transpose(places_m), marker, color="white", label=label, **style)
    for site in masts if len(masts) <= _NAMES_PER_IN * width_in else ():
        side, align = (1, "left") if site["at_m"][0] < (west + east) / 2 else (-1, "right")  # towards the middle
        name = axes.annotate(site["name"], site["at_m"], (side * (2 + 5 * zoom), 0), textcoords="offset points")
        ground = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5}
        name.set(ha=align, va="center", fontsize="small", parse_math=False, in_layout=False, bbox=ground)
    axes.ticklabel_format(useOffset=False, style="plain")
    if axes.get_legend_handles_labels()[0]:
        spacing = {"borderaxespad": 0.2, "borderpad": 0, "handletextpad": 0, "columnspacing": 0.6}
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, **spacing)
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
        objects = frame.boxes[frame.boxes[:, 0] != IGNORED]
        true = [(box[1:5], int(box[0]), classes[int(box[0])] if box[5] else "") for box in objects]
        tiles.append(_boxed(frame.image, true))
        if detections is not None:
            sure = detections[index][detections[index][:, 4] >= SHOWN_FROM_SCORE][:20]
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
