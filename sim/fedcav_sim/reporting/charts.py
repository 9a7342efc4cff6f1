"""The kinds of chart, as Vega-Lite specifications. The page and the figures for papers draw the same ones.

Every row has fixed field names, so that nothing a user wrote is ever read as a field or an expression.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from textwrap import wrap
from typing import Any

import numpy as np
lazy import vl_convert

from fedcav_sim.reporting import vega
from fedcav_sim.reporting.palette import INK, OUTCOMES, RULE

type Spec = dict[str, Any]
Rows = Sequence[Mapping[str, Any]]
type Colours = Mapping[str, str]

STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a class named $x$ stays text
}
"""Matplotlib's settings for the coverage map."""
TIME = "Simulated time (s)"
COLUMN_IN = 3.4
_POINTS_PER_PX = 2 / 3  # which makes the page's 12 px type 8 pt
_FONT = "Liberation Sans"  # vl-convert carries it, so every machine gives the same figure
_HEIGHT_PX, _BAR_STEP_PX = 190, 24
_DASHES = ([1, 0], [5, 3], [1.5, 2], [7, 2, 1.5, 2])
_SHAPES = ("circle", "square", "diamond", "cross")
_MOST_POINTS_MARKED = 25
_LEGEND_CHARACTERS = 44  # what fits across a phone or a column
_AXIS_CHARACTERS, _LABEL_CHARACTERS = 38, 20  # along an x axis, and in a line beside a y axis


@dataclass(frozen=True, repr=False)
class Chart:
    """A notebook shows it as its figure."""

    name: str
    """Of its files."""
    title: str
    spec: Spec
    note: str = ""

    def draw(self, form: str, dpi: int) -> bytes:
        """As `pdf` or `png`, the width of a paper's column."""
        return vl_convert.svg_to_pdf(self._svg) if form == "pdf" else vl_convert.svg_to_png(self._svg, ppi=dpi)

    @cached_property
    def _svg(self) -> str:
        vega.require_engine()
        sized = {"width": round(COLUMN_IN * 72 / _POINTS_PER_PX), "autosize": {"type": "fit-x", "contains": "padding"}}
        svg = vl_convert.vegalite_to_svg(self.spec | sized | {"config": theme(_FONT)}, allowed_base_urls=[])
        return re.sub(
            r'(width|height)="([\d.]+)"',
            lambda size: f'{size[1]}="{float(size[2]) * _POINTS_PER_PX:.2f}"',
            svg,
            count=2,
        )

    def __repr__(self) -> str:
        return f"<Chart {self.name}: {self.title}>"

    def _repr_png_(self) -> bytes:
        return self.draw("png", 150)


def theme(font: str) -> Spec:
    text = {"labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": "normal", "labelColor": INK, "titleColor": INK}
    return {
        "font": font,
        "background": "white",
        "view": {"stroke": None},
        "axis": text | {"gridColor": RULE, "domainColor": "#9AA3AD", "tickColor": "#9AA3AD", "titlePadding": 7},
        "axisBand": {"ticks": False, "domain": False, "labelPadding": 6, "labelLimit": 160},
        "legend": text | {"orient": "top", "offset": 8, "labelLimit": 260, "columnPadding": 12, "symbolOpacity": 1},
    }


def lines(rows: Rows, x_title: str, y_title: str, colours: Colours, whole: bool = False, top: float = 0) -> Spec:
    """Rows of `series`, `x` and `y`, with a band where they have `low` and `high`. A `top` fixes the y axis.

    A series of one point has no room for a band, so it gets a bar.
    """
    lengths = Counter(row["series"] for row in rows)
    lone = [series for series, length in lengths.items() if length == 1 and "low" in rows[0]]
    rows, dodge = (_dodged(rows, lone), _DODGE) if lone else (rows, {})
    y = _number("y", y_title, whole) | ({"scale": {"domain": [0, top], "nice": True}} if top else {})
    place = {"x": _number("x", x_title, grid=False) | {"scale": {"zero": True, "nice": False}}, "y": y}
    marked = len(rows) <= _MOST_POINTS_MARKED * len(colours)
    dashes, shapes = ({}, _shape(colours)) if marked else ({"strokeDash": _look(colours, _DASHES)}, {})
    point = {"type": "point", "filled": True, "size": 30, "opacity": int(marked)} | dodge
    layers = [
        {"mark": {"type": "line", "strokeWidth": 2}, "encoding": place | dashes},
        {"mark": point, "encoding": place | shapes | _tips(rows, x=x_title, y=y_title)},
    ]
    band = {"x": place["x"], "y": y | {"field": "low"}, "y2": {"field": "high"}}
    layers.insert(0, {"mark": {"type": "area", "opacity": 0.15, "clip": True}, "encoding": band})
    if lone:
        floor = {"calculate": "isValid(datum.low) ? max(0, datum.low) : null", "as": "low"}
        steps = [{"filter": "isValid(datum.shift)"}, floor]
        layers.insert(1, {"transform": steps, "mark": _RULE | dodge, "encoding": band})
    spec = _spec(rows, colours, layers)
    if not marked and len(colours) > 1:
        spec["encoding"]["color"]["legend"] |= {"symbolType": "stroke", "symbolSize": 400, "symbolStrokeWidth": 2}
    return spec


def bars(rows: Rows, x_title: str, colours: Colours, stacked: bool = True, whole: bool = False) -> Spec:
    """Rows of `series`, `label` and `x`: a horizontal bar for each label, in their order."""
    rows = [{**row, "order": list(colours).index(row["series"])} for row in rows]
    labels = list(dict.fromkeys(row["label"] for row in rows))
    encoding = {"x": _number("x", x_title, whole), "y": _category("label", labels)}
    encoding |= {"order": {"field": "order"}} if stacked else {"yOffset": {"field": "order"}}
    layer = {"mark": "bar", "encoding": encoding | _tips(rows, label="of", x=x_title)}
    return _spec(rows, colours, [layer], len(labels) * (_BAR_STEP_PX + 6 * (not stacked)))


def columns(
    edges: np.ndarray, heights: Mapping[str, np.ndarray], titles: tuple[str, str], colours: Colours, whole: str = "y"
) -> Spec:
    """Each series' heights between the edges, stacked. `whole` names the axes that count."""
    rows, base = [], np.zeros(len(edges) - 1)
    for series, own in heights.items():
        rows += [
            {"series": series, "x": x, "until": until, "base": low, "top": round(low + y, 6), "y": y}
            for x, until, low, y in zip(edges[:-1], edges[1:], base, own, strict=True)
            if y > 1e-6
        ]
        base = base + own
    encoding = {
        "x": _number("x", titles[0], "x" in whole, grid=False)
        | {"scale": {"domain": edges[[0, -1]].tolist(), "nice": False}},
        "x2": {"field": "until"},
        "y": _number("base", titles[1], "y" in whole),
        "y2": {"field": "top"},
    }
    mark = {"type": "rect", "x2Offset": -1 if len(edges) <= 45 else 0.5}  # a gap, or with many no seam
    tips = _tips(rows, x=f"{titles[0]}, from", until="to", y=titles[1])
    return _spec(rows, colours, [{"mark": mark, "encoding": encoding | tips}])


def against(rows: Rows, x_title: str, y_title: str, colours: Colours) -> Spec:
    """Rows of `series`, `x`, `y`, `low`, `high` and `at_least`.

    Numbers along x are joined by a line. Names that would not fit along it go down the side.
    """
    values = list(dict.fromkeys(row["x"] for row in rows))
    heights = {round(row[field], 9) for row in rows for field in ("y", "low", "at_least") if np.isfinite(row[field])}
    is_flat = len(heights) < 2  # an axis that spans nothing would round its one label
    layers, y = [], _number("y", y_title) | {"scale": {"zero": is_flat, "padding": 8}}
    along, height_px, dodge = "y", _HEIGHT_PX, {}
    if not any(isinstance(value, str) for value in values):
        is_wide = min(values) > 0 and max(values) >= 10 * min(values)
        scale: Spec = {"nice": False, "padding": 20} | ({"type": "log"} if is_wide else {"zero": False})
        axis = {"values": sorted(values), "grid": False, "format": ",.6~r", "labelOverlap": "greedy"}
        place = {"x": _number("x", x_title) | {"scale": scale, "axis": axis}}
        rows, dodge = _dodged(rows, list(colours)), _DODGE
        line = {"type": "line", "strokeWidth": 1.5, "invalid": "break-paths-filter-domains"}
        layers.append({"mark": line | dodge, "encoding": place | {"y": y}})
    elif len(values) * max(map(len, values)) <= _AXIS_CHARACTERS:
        level = {"title": x_title, "axis": {"labelAngle": 0}}
        place = {"x": _category("x", values) | level, "xOffset": _by_series(colours)}
    else:
        along, (rows, place, height_px) = "x", _named_rows(rows, "x", colours)
        y["axis"] |= _FLUSH
    interval, tips = {along: y | {"field": "low"}, f"{along}2": {"field": "high"}}, _tips(rows, x=x_title, y=y_title)
    layers += [
        {"mark": _RULE | dodge, "encoding": place | interval},
        {"mark": _DOT | dodge, "encoding": place | {along: y} | _shape(colours) | tips},
    ]
    mark = {"type": "point", "shape": "triangle-up" if along == "y" else "triangle-right", "size": 70}
    tips = _tips(rows, x=x_title, at_least="at least")
    layers.append({"mark": mark | dodge, "encoding": place | {along: y | {"field": "at_least"}} | tips})
    return _spec(rows, colours, layers, height_px)


def differences(rows: Rows, x_title: str, colours: Colours) -> Spec:
    """Rows of `series`, `label`, `x`, `low` and `high`, around a line at zero."""
    rows, place, height_px = _named_rows(rows, "label", colours)
    x = _number("x", x_title) | {"scale": {"padding": 8}}
    x["axis"] |= _FLUSH
    zero = {"x": {"datum": 0}, "color": {"value": INK}}
    layers = [
        {"data": {"values": [{}]}, "mark": {"type": "rule", "strokeDash": [3, 3]}, "encoding": zero},
        {"mark": _RULE, "encoding": place | {"x": x | {"field": "low"}, "x2": {"field": "high"}}},
        {"mark": _DOT, "encoding": place | {"x": x} | _shape(colours) | _tips(rows, label="of", x=x_title)},
    ]
    return _spec(rows, colours, layers, height_px)


def lanes(stretches: Rows, losses: Rows, aggregations_s: Iterable[float], colours: Colours) -> Spec:
    """A lane for each `label`: stretches of `series` from `x` to `until`, and losses at `x`."""
    labels = list(dict.fromkeys(row["label"] for row in stretches))
    x = _number("x", TIME, grid=False) | {"scale": {"nice": False}}
    y = _category("label", labels) | {"title": "Vehicle"}
    cross = {"type": "point", "shape": "cross", "angle": 45, "filled": True, "size": 45, "opacity": 1}
    layers = [
        {"mark": "rect", "encoding": {"x": x, "x2": {"field": "until"}, "y": y}},
        {
            "data": {"values": [{"x": float(time_s)} for time_s in aggregations_s]},
            "mark": {"type": "rule", "y": -6, "y2": -1},
            "encoding": {"x": x, "color": {"value": OUTCOMES["aggregated"]}},
        },
        {
            "data": {"values": losses},
            "mark": cross | {"stroke": INK, "strokeWidth": 0.6},
            "encoding": {"x": x, "y": y, "color": {"value": OUTCOMES["lost"]}},
        },
    ]
    return _spec(stretches, colours, layers, 13 * len(labels))


def attempt_rates(colours: Colours) -> Spec:
    """The page gives it an attempt's `phases` (`x`, `until`, `series`) and sampled `rates` (`x`, `y`)."""
    x = _number("x", TIME, grid=False) | {"scale": {"zero": False, "nice": False}}
    phases = {"x": x, "x2": {"field": "until"}, "color": _by_series(colours, colours.values(), legend=None)}
    rates = {"x": x, "y": _number("y", "Rate (Mbit/s)") | {"axis": {"tickCount": 3}}, "detail": {"field": "run"}}
    line = {"type": "line", "color": INK, "strokeWidth": 1.2, "point": {"color": INK, "size": 10}}
    layers = [
        {"data": {"name": "phases"}, "mark": {"type": "rect", "opacity": 0.55}, "encoding": phases},
        {"data": {"name": "rates"}, "mark": line, "encoding": rates},
    ]
    return {"height": 90, "layer": layers}


_RULE = {"type": "rule", "strokeWidth": 1.5}
_FLUSH = {"labelFlush": True}  # beside long names, Vega leaves no room for the last tick's label
_DODGE = {"xOffset": {"expr": "datum.shift || 0"}}
_DOT = {"type": "point", "filled": True, "size": 50, "opacity": 1}


def _spec(rows: Rows, colours: Colours, layers: list[Any], height_px: int = _HEIGHT_PX) -> Spec:
    """A layer with nothing to place, such as the interval of one seed, is left out."""
    values = [{name: _plain(value) for name, value in row.items()} for row in rows]
    known = {None, *(name for row in values for name, value in row.items() if value is not None)}
    across = max(1, _LEGEND_CHARACTERS // (max(map(len, colours)) + 3))
    legend: Spec | None = {"title": None, "columns": across} if len(colours) > 1 else None
    if legend and max(map(len, colours)) > _AXIS_CHARACTERS:  # cut short, two names could read the same
        broken = rf"replace(datum.label, regexp('(.{{1,{_AXIS_CHARACTERS}}})( |$)', 'g'), '$1\n')"
        legend["labelExpr"] = rf"split(trim({broken}), '\n')"
    return {
        "data": {"values": values},
        "height": height_px,
        "encoding": {"color": _by_series(colours, colours.values(), legend=legend)},
        "layer": [one for one in layers if all(one["encoding"].get(axis, {}).get("field") in known for axis in "xy")],
    }


def _dodged(rows: Rows, series: Sequence[str]) -> Rows:
    """Those series side by side, by the `shift` in pixels that `_DODGE` reads."""
    step_px = min(7, 28 / len(series))
    shifts_px = {name: step_px * (index - (len(series) - 1) / 2) for index, name in enumerate(series)}
    return [{**row, "shift": shifts_px.get(row["series"])} for row in rows]


def _named_rows(rows: Rows, field: str, colours: Colours) -> tuple[Rows, Spec, int]:
    """The rows, a place down the y axis for each name in `field`, and the height. Long names are wrapped, never cut."""

    def wrapped(name: str) -> str:
        parts = re.split(" (?=− )", name) if len(name) > _LABEL_CHARACTERS else [name]
        return "\n".join(line for part in parts for line in wrap(part, _LABEL_CHARACTERS))

    rows = [{**row, "name": wrapped(row[field])} for row in rows]
    names, split = list(dict.fromkeys(row["name"] for row in rows)), r"split(datum.value, '\n')"
    axis = {"labelExpr": split, "labelOffset": {"expr": f"7 - 7 * length({split})"}, "labelLineHeight": 14}
    place = {"y": _category("name", names) | {"axis": axis | {"labelLimit": 0}}, "yOffset": _by_series(colours)}
    return rows, place, len(names) * max(16 + 12 * len(colours), *(24 + 14 * name.count("\n") for name in names))


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return None if value != value else value


def _number(field: str, title: str, whole: bool = False, grid: bool = True) -> Spec:
    axis = {"tickCount": 5, "grid": grid, "labelFlush": False, "labelSeparation": 6}
    counts = {"tickMinStep": 1, "format": ",~f", "labelExpr": "datum.value % 1 ? '' : datum.label"}
    return {"field": field, "type": "quantitative", "title": title, "axis": axis | (counts if whole else {})}


def _category(field: str, values: list[Any]) -> Spec:
    return {"field": field, "type": "nominal", "title": None, "scale": {"domain": values, "paddingInner": 0.3}}


def _by_series(colours: Colours, looks: Iterable[Any] = (), **options: Any) -> Spec:
    scale = {"domain": list(colours)} | ({"range": list(looks)} if looks else {})
    return {"field": "series", "type": "nominal", "scale": scale} | options


def _shape(colours: Colours) -> Spec:
    return {"shape": _look(colours, _SHAPES)}


def _look(colours: Colours, looks: Sequence[Any]) -> Spec:
    """So that series stay apart in grey. Its legend merges with the colours'."""
    return _by_series(colours, looks, **({"title": None} if len(colours) > 1 else {"legend": None}))


def _tips(rows: Rows, **titles: str) -> Spec:
    first = rows[0] if rows else {}
    titles = {"series": "series"} | titles | ({"low": "95 % from", "high": "95 % to"} if "low" in first else {})
    return {
        "tooltip": [
            {"field": field, "title": title}
            | ({} if isinstance(first.get(field, ""), str) else {"type": "quantitative", "format": ",.6~r"})
            for field, title in titles.items()
        ]
    }
