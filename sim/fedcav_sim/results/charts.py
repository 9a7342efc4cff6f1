"""The kinds of chart, as Vega-Lite specifications. The page and the figures for papers draw the same ones.

Every row has fixed field names, so that nothing a user wrote is ever read as a field or an expression.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fedcav_sim.results.palette import INK, OUTCOMES, RULE

Spec = dict[str, Any]
Rows = Sequence[Mapping[str, Any]]
Colours = Mapping[str, str]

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
_HEIGHT_PX, _BAR_STEP_PX = 190, 24
_DASHES = ([1, 0], [5, 3], [1.5, 2], [7, 2, 1.5, 2])
_SHAPES = ("circle", "square", "diamond", "cross")
_MOST_POINTS_MARKED = 25
_LEGEND_CHARACTERS = 44  # what fits across a phone or a column


class Chart(NamedTuple):
    name: str
    """Of its files."""
    title: str
    spec: Spec
    note: str = ""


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
    """Rows of `series`, `x` and `y`, with a band where they have `low` and `high`. A `top` fixes the y axis."""
    y = _number("y", y_title, whole) | ({"scale": {"domain": [0, top], "nice": True}} if top else {})
    place = {"x": _number("x", x_title, grid=False) | {"scale": {"zero": True, "nice": False}}, "y": y}
    marked = len(rows) <= _MOST_POINTS_MARKED * len(colours)
    dashes, shapes = ({}, _shape(colours)) if marked else ({"strokeDash": _look(colours, _DASHES)}, {})
    point = {"type": "point", "filled": True, "size": 30, "opacity": int(marked)}
    layers = [
        {"mark": {"type": "line", "strokeWidth": 2}, "encoding": place | dashes},
        {"mark": point, "encoding": place | shapes | _tips(rows, x=x_title, y=y_title)},
    ]
    band = {"x": place["x"], "y": y | {"field": "low"}, "y2": {"field": "high"}}
    layers.insert(0, {"mark": {"type": "area", "opacity": 0.15, "clip": True}, "encoding": band})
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
    """Rows of `series`, `x`, `y`, `low`, `high` and `at_least`. Numbers along x are joined by a line."""
    values = list(dict.fromkeys(row["x"] for row in rows))
    heights = {round(row[field], 9) for row in rows for field in ("y", "low", "at_least") if np.isfinite(row[field])}
    is_flat = len(heights) < 2  # an axis that spans nothing would round its one label
    layers, y = [], _number("y", y_title) | {"scale": {"zero": is_flat, "padding": 8}}
    if any(isinstance(value, str) for value in values):
        axis: Spec = {"labelAngle": -30 if sum(map(len, values)) > 40 else 0, "labelLimit": 150}
        place = {"x": _category("x", values) | {"title": x_title, "axis": axis}, "xOffset": _by_series(colours)}
    else:
        is_wide = min(values) > 0 and max(values) >= 10 * min(values)
        scale: Spec = {"nice": False, "padding": 14} | ({"type": "log"} if is_wide else {"zero": False})
        axis = {"values": sorted(values), "grid": False, "format": ",.6~r", "labelOverlap": "greedy"}
        place = {"x": _number("x", x_title) | {"scale": scale, "axis": axis}}
        line = {"type": "line", "strokeWidth": 1.5, "invalid": "break-paths-filter-domains"}
        layers.append({"mark": line, "encoding": place | {"y": y}})
    tips = _tips(rows, x=x_title, y=y_title)
    layers += [
        {"mark": _RULE, "encoding": place | {"y": y | {"field": "low"}, "y2": {"field": "high"}}},
        {"mark": _DOT, "encoding": place | {"y": y} | _shape(colours) | tips},
    ]
    mark, tips = {"type": "point", "shape": "triangle-up", "size": 70}, _tips(rows, x=x_title, at_least="at least")
    layers.append({"mark": mark, "encoding": place | {"y": y | {"field": "at_least"}} | tips})
    return _spec(rows, colours, layers)


def differences(rows: Rows, x_title: str, colours: Colours) -> Spec:
    """Rows of `series`, `label`, `x`, `low` and `high`, around a line at zero."""
    labels = list(dict.fromkeys(row["label"] for row in rows))
    place, x = {"y": _category("label", labels), "yOffset": _by_series(colours)}, _number("x", x_title)
    x["scale"] = {"padding": 8}
    zero = {"x": {"datum": 0}, "color": {"value": INK}}
    layers = [
        {"data": {"values": [{}]}, "mark": {"type": "rule", "strokeDash": [3, 3]}, "encoding": zero},
        {"mark": _RULE, "encoding": place | {"x": x | {"field": "low"}, "x2": {"field": "high"}}},
        {"mark": _DOT, "encoding": place | {"x": x} | _shape(colours) | _tips(rows, label="of", x=x_title)},
    ]
    return _spec(rows, colours, layers, len(labels) * (16 + 12 * len(colours)))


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
_DOT = {"type": "point", "filled": True, "size": 50, "opacity": 1}


def _spec(rows: Rows, colours: Colours, layers: list[Any], height_px: int = _HEIGHT_PX) -> Spec:
    """A layer with nothing to place, such as the interval of one seed, is left out."""
    values = [{name: _plain(value) for name, value in row.items()} for row in rows]
    known = {None, *(name for row in values for name, value in row.items() if value is not None)}
    across = max(1, _LEGEND_CHARACTERS // (max(map(len, colours)) + 3))
    legend = {"title": None, "columns": across} if len(colours) > 1 else None
    return {
        "data": {"values": values},
        "height": height_px,
        "encoding": {"color": _by_series(colours, colours.values(), legend=legend)},
        "layer": [one for one in layers if all(one["encoding"].get(axis, {}).get("field") in known for axis in "xy")],
    }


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
