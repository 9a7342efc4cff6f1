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
import pandas as pd
lazy import vl_convert

from fedcav_sim.reporting import vega
from fedcav_sim.reporting.palette import GREY, INK, OUTCOMES, RULE

type Spec = dict[str, Any]
type Rows = Sequence[Mapping[str, Any]]
type Colours = Mapping[str, str]

TIME = "Simulated time (s)"
COLUMN_IN = 3.4
MOST_BARS = 20
_POINTS_PER_PX = 2 / 3  # which makes the page's 12 px type 8 pt
_FONT = "Liberation Sans"  # vl-convert carries it, so every machine gives the same figure
_HEIGHT_PX = 190
_BAR_STEP_PX = 24
_DASHES = ([1, 0], [5, 3], [1.5, 2], [7, 2, 1.5, 2], [11, 3])
_SHAPES = ("circle", "square", "diamond", "cross", "triangle-down")
_MOST_POINTS_MARKED = 25
_LEGEND_CHARACTERS = 44  # what fits across a phone or a column
_AXIS_CHARACTERS = 38  # along an x axis
_LABEL_CHARACTERS = 20  # in a line beside a y axis
_MOST_NAMES_SPACED = 15  # more are set close, so that 45 fit a page
_CLOSE_CHARACTERS = 28


@dataclass(frozen=True, repr=False)
class Chart:
    """A chart with its title and a note to go below it. A notebook shows it as a picture."""

    name: str
    """The name of its files, without a suffix."""
    title: str
    spec: Spec
    note: str = ""

    def draw(self, form: str, dpi: int) -> bytes:
        """Return it as a `pdf` or `png` file, the width of a paper's column."""
        return vl_convert.svg_to_pdf(self._svg) if form == "pdf" else vl_convert.svg_to_png(self._svg, ppi=dpi)

    @cached_property
    def _svg(self) -> str:
        vega.require_engine()
        sized = {"width": round(COLUMN_IN * 72 / _POINTS_PER_PX), "autosize": {"type": "fit-x", "contains": "padding"}}
        svg = vl_convert.vegalite_to_svg(self.spec | sized | {"config": theme(_FONT)}, allowed_base_urls=[])
        sizes = re.compile(r'(width|height)="([\d.]+)"')
        return sizes.sub(lambda size: f'{size[1]}="{float(size[2]) * _POINTS_PER_PX:.2f}"', svg, count=2)

    def __repr__(self) -> str:
        return f"<Chart {self.name}: {self.title}>"

    def _repr_png_(self) -> bytes:
        return self.draw("png", 150)


def theme(font: str) -> Spec:
    """Return the Vega-Lite configuration that every chart shares."""
    text = {"labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": "normal", "labelColor": INK, "titleColor": INK}
    return {
        "font": font,
        "background": "white",
        "view": {"stroke": None},
        "axis": text | {"gridColor": RULE, "domainColor": "#9AA3AD", "tickColor": "#9AA3AD", "titlePadding": 7},
        "axisBand": {"ticks": False, "domain": False, "labelPadding": 6, "labelLimit": 160},
        "legend": text | {"orient": "top", "offset": 8, "labelLimit": 260, "columnPadding": 12, "symbolOpacity": 1},
    }


def lines(
    rows: Rows, x_title: str, y_title: str, colours: Colours, whole: bool = False, span: Sequence[float] | None = None
) -> Spec:
    """Return a line chart of rows of `series`, `x` and `y`, with a band from any `low` to `high`.

    A `span` fixes the y axis. A series of one point has no room for a band, so it gets a bar.
    """
    lengths = Counter(row["series"] for row in rows)
    lone = [series for series, length in lengths.items() if length == 1 and "low" in rows[0]]
    rows, dodge = (_dodged(rows, lone), _DODGE) if lone else (rows, {})
    y = _number("y", y_title, whole) | ({"scale": {"domain": list(span), "nice": True, "zero": False}} if span else {})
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
        floor = {"calculate": "isValid(datum.low) && datum.y >= 0 ? max(0, datum.low) : datum.low", "as": "low"}
        steps = [{"filter": "isValid(datum.shift)"}, floor]
        layers.insert(1, {"transform": steps, "mark": _RULE | dodge, "encoding": band})
    spec = _spec(rows, colours, layers)
    if not marked and len(colours) > 1:
        spec["encoding"]["color"]["legend"] |= {"symbolType": "stroke", "symbolSize": 400, "symbolStrokeWidth": 2}
    return spec


def with_level(spec: Spec, y: float, text: str) -> Spec:
    """Return the chart with a dashed line across it at this height, and the text above the line's left end."""
    level: Spec = {"data": {"values": [{"text": text}]}, "encoding": {"y": {"datum": y}, "color": {"value": INK}}}
    words = {"type": "text", "x": 4, "dy": -3, "align": "left", "baseline": "bottom", "fontSize": 11}
    named = level | {"mark": words, "encoding": level["encoding"] | {"text": {"field": "text"}}}
    return spec | {"layer": [*spec["layer"], level | {"mark": _DASHED}, named]}


def over_time(evaluations: pd.DataFrame, names: Mapping[str, str], y_title: str) -> Spec:
    """Return a line chart of one or two columns of results.csv, under these `names`."""
    rows = [
        {"series": name, "x": time_s, "y": value}
        for column, name in names.items()
        for time_s, value in evaluations[["sim_time_s", column]].dropna().itertuples(index=False)
    ]
    return lines(rows, TIME, y_title, dict(zip(names.values(), (INK, GREY), strict=False)))


def bars(rows: Rows, x_title: str, colours: Colours, stacked: bool = True, whole: bool = False) -> Spec:
    """Return a horizontal bar for each `label`, in order, from rows of `series`, `label` and `x`."""
    rows = [{**row, "order": list(colours).index(row["series"])} for row in rows]
    labels = list(dict.fromkeys(row["label"] for row in rows))
    encoding = {"x": _number("x", x_title, whole), "y": _category("label", labels)}
    encoding |= {"order": {"field": "order"}} if stacked else {"yOffset": {"field": "order"}}
    layer = {"mark": "bar", "encoding": encoding | _tips(rows, label="of", x=x_title)}
    return _spec(rows, colours, [layer], len(labels) * (_BAR_STEP_PX + 6 * (not stacked)))


def columns(
    edges: np.ndarray, heights: Mapping[str, np.ndarray], titles: tuple[str, str], colours: Colours, whole: str = "y"
) -> Spec:
    """Return a stacked histogram of each series' heights. `whole` names the axes that hold whole numbers."""
    rows = []
    base = np.zeros(len(edges) - 1)
    for series, own in heights.items():
        rows += [
            {"series": series, "x": x, "until": until, "base": low, "top": round(low + y, 6), "y": y}
            for x, until, low, y in zip(edges[:-1], edges[1:], base, own, strict=True)
            if y > 1e-6
        ]
        base = base + own
    scale = {"domain": edges[[0, -1]].tolist(), "nice": False}
    encoding = {"x": _number("x", titles[0], "x" in whole, grid=False) | {"scale": scale}, "x2": {"field": "until"}}
    encoding |= {"y": _number("base", titles[1], "y" in whole), "y2": {"field": "top"}}
    mark = {"type": "rect", "x2Offset": -1 if len(edges) <= 45 else 0.5}  # a gap, or with many no seam
    tips = _tips(rows, x=f"{titles[0]}, from", until="to", y=titles[1])
    return _spec(rows, colours, [{"mark": mark, "encoding": encoding | tips}])


def means_by_value(rows: Rows, x_title: str, y_title: str, colours: Colours) -> Spec:
    """Return points with their intervals, from rows of `series`, `x`, `y`, `low`, `high` and `at_least`.

    Numbers along x are joined by a line. Names that would not fit along it go down the side.
    """
    values = list(dict.fromkeys(row["x"] for row in rows))
    heights = {round(row[field], 9) for row in rows for field in ("y", "low", "at_least") if np.isfinite(row[field])}
    is_flat = len(heights) < 2  # an axis that spans nothing would round its one label
    y = _number("y", y_title) | {"scale": {"zero": is_flat, "padding": 8}}
    are_numbers = not any(isinstance(value, str) for value in values)
    dodge = _DODGE if are_numbers else {}
    along = "y" if are_numbers or len(values) * max(map(len, values)) <= _AXIS_CHARACTERS else "x"
    height_px = _HEIGHT_PX
    layers = []
    if are_numbers:
        is_wide = min(values) > 0 and max(values) >= 10 * min(values)
        scale: Spec = {"nice": False, "padding": 20} | ({"type": "log"} if is_wide else {"zero": False})
        axis = {"values": sorted(values), "grid": False, "format": ",.6~r", "labelOverlap": "greedy"}
        place = {"x": _number("x", x_title) | {"scale": scale, "axis": axis}}
        rows = _dodged(rows, list(colours))
        line = {"type": "line", "strokeWidth": 1.5, "invalid": "break-paths-filter-domains"}
        layers.append({"mark": line | dodge, "encoding": place | {"y": y}})
    elif along == "y":
        x = _category("x", values) | {"title": x_title, "axis": {"labelAngle": 0}}
        place = {"x": x, "xOffset": _by_series(colours)}
    else:
        rows, place, height_px = _named_rows(rows, "x", colours)
        y["axis"] |= _FLUSH
    interval = {along: y | {"field": "low"}, f"{along}2": {"field": "high"}}
    means = {along: y} | _shape(colours) | _tips(rows, x=x_title, y=y_title)
    bounds = {along: y | {"field": "at_least"}} | _tips(rows, x=x_title, at_least="at least")
    triangle = {"type": "point", "shape": "triangle-up" if along == "y" else "triangle-right", "size": 70}
    for mark, encoding in ((_RULE, interval), (_DOT, means), (triangle, bounds)):
        layers.append({"mark": mark | dodge, "encoding": place | encoding})
    return _spec(rows, colours, layers, height_px)


def differences(rows: Rows, x_title: str, colours: Colours, baseline: str = "") -> Spec:
    """Return intervals around a line at zero, from rows of `series`, `label`, `x`, `low`, `high` and `clear`.

    They are pale unless `clear` is "yes". A `baseline` that all share is named along the axis.
    """
    rows, place, height_px = _named_rows(rows, "label", colours)
    x = _number("x", x_title) | {"scale": {"padding": 8}}
    x["axis"] |= _FLUSH | ({"title": [x_title, f"from {baseline}"]} if baseline else {})
    place["opacity"] = {"condition": {"test": "datum.clear === 'yes'", "value": 1}, "value": 0.4}
    tips = _tips(rows, label="of", x=x_title, clear="beyond chance")
    layers = [
        {"data": {"values": [{}]}, "mark": _DASHED, "encoding": {"x": {"datum": 0}, "color": {"value": INK}}},
        {"mark": _RULE, "encoding": place | {"x": x | {"field": "low"}, "x2": {"field": "high"}}},
        {"mark": _DOT, "encoding": place | {"x": x} | _shape(colours) | tips},
    ]
    return _spec(rows, colours, layers, height_px)


def lanes(stretches: Rows, losses: Rows, aggregations_s: Iterable[float], colours: Colours) -> Spec:
    """Return a timeline with a lane for each `label`: stretches of `series` from `x` to `until`, and losses at `x`."""
    labels = list(dict.fromkeys(row["label"] for row in stretches))
    x = _number("x", TIME, grid=False) | {"scale": {"nice": False}}
    y = _category("label", labels) | {"title": "Vehicle"}
    cross = _DOT | {"shape": "cross", "angle": 45, "size": 45, "stroke": INK, "strokeWidth": 0.6}
    tick = {"type": "rule", "y": -6, "y2": -1}
    ticks = [{"x": float(time_s)} for time_s in aggregations_s]
    layers = [
        {"mark": "rect", "encoding": {"x": x, "x2": {"field": "until"}, "y": y}},
        {"data": {"values": ticks}, "mark": tick, "encoding": {"x": x, "color": {"value": OUTCOMES["aggregated"]}}},
        {"data": {"values": losses}, "mark": cross, "encoding": {"x": x, "y": y, "color": {"value": OUTCOMES["lost"]}}},
    ]
    return _spec(stretches, colours, layers, 13 * len(labels))


_RULE = {"type": "rule", "strokeWidth": 1.5}
_DASHED = {"type": "rule", "strokeDash": [3, 3]}
_FLUSH = {"labelFlush": True}  # beside long names, Vega leaves no room for the last tick's label
_DODGE = {"xOffset": {"expr": "datum.shift || 0"}}
_DOT = {"type": "point", "filled": True, "size": 50, "opacity": 1}


def _spec(rows: Rows, colours: Colours, layers: list[Any], height_px: int = _HEIGHT_PX) -> Spec:
    """Return the whole specification. A layer with nothing to place, such as one seed's interval, is left out."""
    values = [{name: plain(value) for name, value in row.items()} for row in rows]
    known = {None, *(name for row in values for name, value in row.items() if value is not None)}
    across = max(1, min(3, _LEGEND_CHARACTERS // (max(map(len, colours)) + 3)))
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
    """Return the rows with the `shift` in pixels by which `_DODGE` sets these series side by side."""
    step_px = min(7, 28 / len(series))
    shifts_px = {name: step_px * (index - (len(series) - 1) / 2) for index, name in enumerate(series)}
    return [{**row, "shift": shifts_px.get(row["series"])} for row in rows]


def _named_rows(rows: Rows, field: str, colours: Colours) -> tuple[Rows, Spec, int]:
    """Return the rows, a place down the y axis for each name in `field`, and the height. Long names are wrapped."""
    is_close = len({row[field] for row in rows}) > _MOST_NAMES_SPACED
    characters = _CLOSE_CHARACTERS if is_close else _LABEL_CHARACTERS

    def wrapped(name: str) -> str:
        parts = re.split(" (?=− )", name) if len(name) > characters else [name]
        return "\n".join(line for part in parts for line in wrap(part, characters))

    rows = [{**row, "name": wrapped(row[field])} for row in rows]
    names = list(dict.fromkeys(row["name"] for row in rows))
    split = r"split(datum.value, '\n')"
    axis = {"labelExpr": split, "labelOffset": {"expr": f"7 - 7 * length({split})"}, "labelLineHeight": 14}
    axis |= {"labelLimit": 0, "grid": is_close, "bandPosition": 0.5}
    place = {"y": _category("name", names) | {"axis": axis}, "yOffset": _by_series(colours)}
    step_px = max(12 * len(colours), *(14 + 14 * name.count("\n") for name in names)) + (2 if is_close else 14)
    return rows, place, len(names) * step_px


def plain(value: Any) -> Any:
    """Return a value as JSON can hold it. One that is missing or not finite becomes None."""
    value = value.item() if isinstance(value, np.generic) else value
    return None if value is pd.NA or (isinstance(value, float) and not np.isfinite(value)) else value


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
    """Return an encoding that keeps series apart in grey. Its legend merges with that of the colours."""
    return _by_series(colours, looks, **({"title": None} if len(colours) > 1 else {"legend": None}))


def _tips(rows: Rows, **titles: str) -> Spec:
    first = rows[0] if rows else {}
    titles = {"series": "series"} | titles | ({"low": "95 % from", "high": "95 % to"} if "low" in first else {})
    number = {"type": "quantitative", "format": ",.6~r"}
    forms = {field: {} if isinstance(first.get(field, ""), str) else number for field in titles}
    return {"tooltip": [{"field": field, "title": title} | forms[field] for field, title in titles.items()]}
