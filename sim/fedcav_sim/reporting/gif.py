"""The replay as an animated GIF."""

from collections.abc import Iterable, Sequence
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from fedcav.errors import InputError
from fedcav_sim.reporting.palette import COVERAGE, INK, MAP, OUTCOMES, QUIET, SKY_COLOURS, SKY_OPACITIES, state_colour
from fedcav_sim.reporting.run_view import RunView
from fedcav_sim.reporting.sky import Sky, Spell
from fedcav_sim.results.folder import write_bytes
from fedcav_sim.results.phrases import clock
from fedcav_sim.results.replay import Replay

_SIDE_PX = 560
_PANEL_PX = 210
_LEAST_HEIGHT_PX = 410
_LEAST_LABELLED_PX = 30  # the radius of the room in a district
_FINE = 2  # drawn this much larger and then reduced, which smooths the edges
_MOST_FRAMES = 180
_SAMPLED_FRAMES = 4
_FRAME_MS = 80
_MARK_FRAMES = 15
_DEFAULT_SPAN_S = 600
_BUSY = ("downloading", "uploading")


def write_gif(run: RunView, from_s: float = 0, to_s: float | None = None) -> Path:
    """Write figures/replay.gif, of the run between these times, and return its path."""
    folder = run.results.folder
    end_s = run.summary["sim_time_s"]
    if run.replay is None or run.sky is None:
        raise InputError(f"{folder}: has no replay.bin, as the run had no traffic, so there is no map to make a GIF of")
    to_s = min(from_s + _DEFAULT_SPAN_S if to_s is None else to_s, end_s)
    if not 0 <= from_s < to_s:
        raise InputError(f"{folder}: the GIF should start before it ends, and within the run's {end_s:g} s")
    period_s = run.replay.tracks.period_s
    recorded = range(int(from_s / period_s), int(to_s / period_s) + 1)
    stride = max(1, -(-(len(recorded) - 1) // _MOST_FRAMES))
    painter = _Painter(run, run.replay, run.sky, _MARK_FRAMES * stride * period_s)
    frames = [painter.frame(frame * period_s) for frame in recorded[::stride]]
    colours = _palette(
        frames[:: max(1, len(frames) // _SAMPLED_FRAMES)],
        [*painter.colours, *MAP.values(), *COVERAGE, *OUTCOMES.values()],
    )
    opening, *rest = (frame.quantize(palette=colours, dither=Image.Dither.NONE) for frame in frames)
    opening.save(content := BytesIO(), "gif", save_all=True, append_images=rest, duration=_FRAME_MS, loop=0)
    write_bytes(path := folder / "figures/replay.gif", content.getvalue())
    return path


def _palette(samples: list[Image.Image], exact: list[str]) -> Image.Image:
    """Return one palette for all frames, so that only what moves is stored. It keeps the `exact` colours."""
    sample = Image.fromarray(np.vstack(samples))
    ways = Image.Quantize.MAXCOVERAGE, Image.Quantize.MEDIANCUT  # for the edges of small marks, and for wide tints
    blends = [part for way in ways for part in sample.quantize(50, way).getpalette() or []]
    palette = Image.new("P", (1, 1))
    palette.putpalette([part for colour in (*exact, INK, "white") for part in ImageColor.getrgb(colour)] + blends)
    return palette


@cache
def _font(size_px: int) -> Any:
    return ImageFont.load_default(size_px * _FINE)


class _Painter:
    """Draws the frames: the map, and a panel beside it. A lost attempt stays marked for `marked_for_s`."""

    def __init__(self, run: RunView, replay: Replay, sky: Sky, marked_for_s: float) -> None:
        self._run = run
        self._replay = replay
        self._atlas = replay.atlas
        self._sky = sky
        self._marked_for_s = marked_for_s
        self.colours = [state_colour(name) for name in run.changes.states]
        bounds_m = np.reshape(replay.atlas.bounds_m, (2, 2))
        self._centre_m = bounds_m.mean(axis=0)
        self._px_per_m = _SIDE_PX * _FINE / np.ptp(bounds_m, axis=0).max()
        self._map_px = np.maximum(np.ptp(bounds_m, axis=0) * self._px_per_m, _LEAST_HEIGHT_PX * _FINE).astype(int)
        self._size_px = int(self._map_px[0]) + _PANEL_PX * _FINE, int(self._map_px[1])
        self._radius_px = _FINE * (5 if run.summary["vehicles"] <= 150 else 3)
        self._sites_px = [site["at_m"] and self._px(site["at_m"]) for site in replay.atlas.sites]
        self._grounds: dict[tuple[float, int], Image.Image] = {}

    def frame(self, time_s: float) -> Image.Image:
        image = self._ground_at(time_s).copy()
        draw = ImageDraw.Draw(image, "RGBA")
        for zone in _in_force(self._atlas.dead_zones, time_s):
            draw.polygon(self._px(zone["outline"]), f"{state_colour('out_of_coverage')}33")
        self._draw_fleet(draw, time_s)
        settled_s = self._run.settled_s
        lost = self._run.attempts[self._run.is_lost & (settled_s <= time_s) & (settled_s > time_s - self._marked_for_s)]
        for at_m in self._replay.tracks.at(lost["vehicle"].to_numpy(int), lost["end_s"].to_numpy(float)):
            if np.isfinite(at_m).all():
                _cross(draw, self._px(at_m), self._radius_px * 1.3)
        self._draw_panel(draw, time_s)
        return image.reduce(_FINE)

    def _draw_fleet(self, draw: ImageDraw.ImageDraw, time_s: float) -> None:
        """Draw the transfers, over them the sites, and over those the vehicles, the waiting ones lowest."""
        rows = self._run.changes.rows_at(time_s)
        states = np.array(self._run.changes.states)[self._run.changes.state[rows]]
        sites = self._run.changes.site[rows]
        places_px = np.reshape(self._px(self._replay.tracks.at(np.arange(len(rows)), time_s)), (-1, 2)).tolist()
        order = np.argsort(states != "waiting", kind="stable")
        shown = [vehicle for vehicle in order if np.isfinite(places_px[vehicle][0]) and states[vehicle] != "parked"]
        flows = self._replay.flows
        direct = (flows.peer >= 0) & (flows.time_s <= time_s) & (flows.time_s > time_s - flows.period_s)
        for sender, peer in zip(flows.vehicle[direct], flows.peer[direct], strict=True):
            draw.line(places_px[sender] + places_px[peer], state_colour("uploading"), self._radius_px // 2)
        sites[flows.vehicle[direct]] = sites[flows.peer[direct]] = -1
        for vehicle in shown if not len(flows.peer) or (flows.peer < 0).any() else ():
            if states[vehicle] in _BUSY and sites[vehicle] >= 0 and (site_px := self._sites_px[sites[vehicle]]):
                draw.line(places_px[vehicle] + site_px, state_colour(states[vehicle]), self._radius_px // 2)
        down = {outage["site"] for outage in _in_force(self._atlas.outages, time_s)}
        for number, (site, at_px) in enumerate(zip(self._atlas.sites, self._sites_px, strict=True)):
            if at_px:
                _site(draw, at_px, site["link"], number in down)
        for vehicle in shown:
            radius_px = self._radius_px * (0.7 if states[vehicle] == "waiting" else 1)
            draw.circle(places_px[vehicle], radius_px, state_colour(states[vehicle]), INK, _FINE // 2)

    def _px(self, points_m: Any) -> list[float]:
        from_centre_px = (np.asarray(points_m) - self._centre_m) * (self._px_per_m, -self._px_per_m)
        return (from_centre_px + self._map_px / 2).ravel().tolist()

    def _ground_at(self, time_s: float) -> Image.Image:
        """Return what lies under the vehicles. It is drawn once for each state of the weather and the coverage."""
        key = self._sky.at(time_s).start_s, sum(one["start_s"] <= time_s for one in self._atlas.later_coverage)
        if key not in self._grounds:
            self._grounds = {key: self._draw_ground(time_s)}
        return self._grounds[key]

    def _draw_ground(self, time_s: float) -> Image.Image:
        atlas = self._atlas
        image = Image.new("RGB", self._size_px, MAP["ground"])
        draw = ImageDraw.Draw(image)
        for outline in atlas.buildings:
            draw.polygon(self._px(outline), MAP["building"])
        self._tint(image, self._sky.at(time_s))
        for outline in atlas.junctions:
            draw.polygon(self._px(outline), MAP["road"])
        for road in atlas.roads:
            draw.line(self._px(road), MAP["road"], max(_FINE, round(3.4 * self._px_per_m)))
        for (*at_m, _), mbps in zip(atlas.coverage, atlas.coverage_at(time_s), strict=True):
            shade = COVERAGE[np.searchsorted(atlas.coverage_steps_mbps, mbps, "right")] if mbps else MAP["no_link"]
            draw.circle(self._px(at_m), max(_FINE, 0.75 * atlas.coverage_spacing_m * self._px_per_m), shade)
        self._draw_districts(draw, self._sky.at(time_s))
        return image

    def _tint(self, image: Image.Image, spell: Spell) -> None:
        for kind, rings in spell.patches.items():
            inside = np.zeros(self._size_px[::-1], bool)
            for ring in rings:
                ImageDraw.Draw(mask := Image.new("1", self._size_px)).polygon(self._px(ring), 1)
                inside ^= np.asarray(mask)
            image.paste(SKY_COLOURS[kind], mask=Image.fromarray(inside * np.uint8(255 * SKY_OPACITIES[kind])))

    def _draw_districts(self, draw: ImageDraw.ImageDraw, spell: Spell) -> None:
        for district in self._sky.districts:
            for ring in district.rings:
                draw.line(self._px(ring), QUIET, 1)
        for district, conditions in zip(self._sky.districts, spell.conditions, strict=True):
            if district.room_m * self._px_per_m >= _LEAST_LABELLED_PX * _FINE:
                words = f"{district.name}\n{conditions}".strip()
                halo = {"stroke_width": _FINE, "stroke_fill": "white", "align": "center"}
                draw.text(self._px(district.label_m), words, INK, _font(12), "mm", **halo)  # type: ignore[arg-type]

    def _draw_panel(self, draw: ImageDraw.ImageDraw, time_s: float) -> None:
        left_px = int(self._map_px[0])
        settled = self._run.settled_s <= time_s
        version = self._replay.tracks.version[self._replay.tracks.frame_at(time_s)]
        counts = np.bincount(self._run.changes.state[self._run.changes.rows_at(time_s)], minlength=len(self.colours))
        draw.rectangle((left_px, 0, *self._size_px), "white")
        mark_px, text_px, figure_px = (left_px + across * _FINE for across in (22, 38, _PANEL_PX - 14))
        tops_px = iter(range(68 * _FINE, 10_000, 22 * _FINE))

        def entry(name: str, figure: object = "") -> tuple[int, int]:
            y_px = next(tops_px)
            draw.text((text_px, y_px), name, INK, _font(13), "lm")
            draw.text((figure_px, y_px), str(figure), INK, _font(13), "rm")
            return mark_px, y_px

        draw.text((left_px + 16 * _FINE, 18 * _FINE), clock(time_s), INK, _font(19), "lm")
        draw.text((left_px + 16 * _FINE, 40 * _FINE), f"model version {version:,}", INK, _font(13), "lm")
        for name, colour, count in zip(self._run.changes.states, self.colours, counts, strict=True):
            at_px = entry(name.replace("_", " "), count)
            if name != "parked":
                draw.circle(at_px, 5 * _FINE, colour, INK, _FINE // 2)
        next(tops_px)
        entry("updates aggregated", f"{(settled & self._run.is_aggregated).sum():,}")
        _cross(draw, entry("attempts lost", f"{(settled & self._run.is_lost).sum():,}"), 5 * _FINE)
        next(tops_px)
        for link, name in {"cell": "cell site", "rsu": "roadside unit"}.items():
            if any(site["link"] == link for site in self._atlas.sites):
                _site(draw, entry(name), link, is_down=False)
        if self._atlas.outages:
            _site(draw, entry("site down"), "rsu", is_down=True)
        if self._atlas.coverage:
            when = "" if self._atlas.later_coverage else ", at the start"
            draw.circle(entry(f"fast link{when}"), 6 * _FINE, COVERAGE[-1])
            draw.circle(entry(f"no link{when}"), 6 * _FINE, MAP["no_link"])


def _in_force(spans: Iterable[dict[str, Any]], time_s: float) -> list[dict[str, Any]]:
    return [span for span in spans if span["start_s"] <= time_s < (span["end_s"] or np.inf)]


def _site(draw: ImageDraw.ImageDraw, at_px: Sequence[float], link: str, is_down: bool) -> None:
    """Draw a site. One that is down is black and struck through, as on the page."""
    x, y = at_px
    warning = state_colour("out_of_coverage")
    if is_down:
        draw.circle(at_px, 11 * _FINE, "white", warning, _FINE)
    corners, radius_px = (3, 9) if link == "cell" else (4, 7)
    for inset_px, fill in ((0, INK), (3 if link == "cell" else 2, INK if is_down else "white")):
        draw.regular_polygon((*at_px, (radius_px - inset_px) * _FINE), corners, fill=fill)
    if is_down:
        draw.line((x - 7 * _FINE, y + 7 * _FINE, x + 7 * _FINE, y - 7 * _FINE), warning, 2 * _FINE)


def _cross(draw: ImageDraw.ImageDraw, at_px: Sequence[float], reach_px: float) -> None:
    x, y = at_px
    for colour, width_px in ((INK, 0.85 * reach_px), (OUTCOMES["lost"], 0.45 * reach_px)):
        for rise_px in (reach_px, -reach_px):
            draw.line((x - reach_px, y - rise_px, x + reach_px, y + rise_px), colour, round(width_px))
