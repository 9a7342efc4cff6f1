"""What a report shows only for object detection: mAP, AP by class, and boxes drawn on frames."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from fedcav.data.frames import IGNORED, Frame, Frames
from fedcav_sim.reporting.charts import MOST_BARS, Chart, Spec, bars, over_time
from fedcav_sim.reporting.palette import GREEN, GREY, INK, ORANGE, PURPLE, RED, SKY, YELLOW
from fedcav_sim.results.detection import METRICS
from fedcav_sim.results.folder import Results, last_evaluation

DETECTIONS = "figures/detections.jpeg"
SHOWN_FROM_SCORE = 0.25
_CLASS_COLOURS = (SKY, YELLOW, ORANGE, GREEN, PURPLE, RED, "#BBBBBB", "#FFFFFF")
_TILE_WIDTH_PX = 576


def score_charts(results: Results) -> Iterator[Chart]:
    """Yield a trained run's charts: mAP over time, and then what the final model gets right."""
    axis = "mAP, synthetic frames" if results.summary["synthetic_data"] else "mAP"
    yield Chart("accuracy", "Accuracy of the global model", over_time(results.results, METRICS, axis))
    if len(scored := results.final_classes.query("boxes > 0")):
        shown = scored.nlargest(MOST_BARS, "boxes").sort_index()
        note = f"The commonest {MOST_BARS} of {len(scored):,}." if len(scored) > MOST_BARS else ""
        spec = _score_bars(shown, "class", {"ap50": "AP50", "ap50_95": "AP50-95"}, axis.removeprefix("m"))
        yield Chart("classes", "AP by class", spec, note)
    for attribute, own in last_evaluation(results.slices).dropna(subset="map50").groupby("attribute", sort=False):
        named = own.assign(value=own["value"] + " (" + own["frames"].astype(str) + ")")
        spec = _score_bars(named, "value", METRICS, axis)
        yield Chart(f"map-by-{attribute}", f"mAP by {attribute}", spec, "In brackets: the frames evaluated.")
    pseudo = {f"pseudo_{name}": name for name in ("precision", "recall") if f"pseudo_{name}" in results.results}
    if results.results[list(pseudo)].notna().any(axis=None):
        spec = over_time(results.results, pseudo, "Share of boxes")
        yield Chart("pseudo-labels", "Quality of the pseudo-labels", spec)


def _score_bars(table: pd.DataFrame, label: str, names: dict[str, str], x_title: str) -> Spec:
    records = table.to_dict("records")
    rows = [{"series": names[column], "label": row[label], "x": row[column]} for row in records for column in names]
    return bars(rows, x_title, dict(zip(names.values(), (INK, GREY), strict=True)), stacked=False)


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
        colour = _CLASS_COLOURS[kind % len(_CLASS_COLOURS)]
        left, top, right, bottom = corners * zoom
        draw.rectangle((left, top, max(left, right), max(top, bottom)), outline=colour, width=2 if label else 1)
        if label:
            corner = left + 1, max(0, top - 13)
            draw.rectangle(draw.textbbox(corner, label[:30], font_size=11), colour)
            draw.text(corner, label[:30], "black", font_size=11)
    return tile
