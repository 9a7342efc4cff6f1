"""The chart of one attempt's rate over time. The page's rates.js supplies its data and its colours."""

from fedcav_sim.reporting.charts import TIME, Spec
from fedcav_sim.reporting.palette import INK

_RATE = "Rate (Mbit/s)"
_COLUMNS = {"from_s": "From (s)", "until_s": "Until (s)", "mbps": _RATE, "bytes": "Bytes"}


def rate_chart() -> Spec:
    """Return a pale band for each leg, on it a column whose area is the leg's bytes, and a line at the deadline."""
    x = {"field": "from_s", "type": "quantitative", "title": TIME, "scale": {"zero": False, "nice": False}}
    x |= {"axis": {"grid": False}}
    y = {"field": "mbps", "type": "quantitative", "title": _RATE, "axis": {"tickCount": 3}}
    legend = {"title": None, "columns": 2, "symbolStrokeColor": "#9AA3AD", "symbolStrokeWidth": 0.5}
    leg = {"x": x, "x2": {"field": "until_s"}, "color": {"field": "state", "type": "nominal", "legend": legend}}
    tips = [
        {"field": "state", "title": "State"},
        *(
            {"field": name, "title": title, "type": "quantitative", "format": ",.3~f"}
            for name, title in _COLUMNS.items()
        ),
        {"field": "site", "title": "Site"},
    ]
    label = {"type": "text", "text": "deadline", "align": "right", "y": -6, "color": INK}
    layers = [
        ("legs", {"type": "rect", "fillOpacity": 0.25, "aria": False}, leg | {"tooltip": tips}),
        ("rates", {"type": "rect"}, leg | {"y": y, "y2": {"datum": 0}, "tooltip": tips}),
        ("deadline", {"type": "rule", "color": INK, "strokeWidth": 2, "strokeDash": [4, 3]}, {"x": x}),
        ("deadline", label, {"x": x}),
    ]
    return {
        "height": 90,
        "layer": [{"data": {"name": name}, "mark": mark, "encoding": own} for name, mark, own in layers],
    }
