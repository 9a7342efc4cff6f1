"""Charts as PDF and PNG files, the width of a paper's column."""

import re
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path

from fedcav_sim.results.atlas import Atlas
from fedcav_sim.results.charts import STYLE, Chart, theme
from fedcav_sim.results.files import write_bytes
from fedcav_sim.results.pictures import coverage_figure

_COLUMN_IN = 3.4
_DPI = 300
_POINTS_PER_PX = 2 / 3  # which makes the page's 12 px type 8 pt
_FONT = "Liberation Sans"  # vl-convert carries it, so every machine gives the same figure


def write_figures(folder: Path, charts: Iterable[Chart]) -> list[Path]:
    import vl_convert

    width_px, written = round(_COLUMN_IN * 72 / _POINTS_PER_PX), []
    sized = {"width": width_px, "autosize": {"type": "fit-x", "contains": "padding"}, "config": theme(_FONT)}
    for chart in charts:
        drawing = vl_convert.vegalite_to_svg(chart.spec | sized, allowed_base_urls=[])
        drawing = re.sub(r'(width|height)="([\d.]+)"', _in_points, drawing, count=2)
        stem = folder / "figures" / re.sub(r"[^\w-]", "-", chart.name)
        written.append(write_bytes(stem.with_suffix(".pdf"), vl_convert.svg_to_pdf(drawing)))
        written.append(write_bytes(stem.with_suffix(".png"), vl_convert.svg_to_png(drawing, ppi=_DPI)))
    return written


def write_coverage(folder: Path, atlas: Atlas) -> list[Path]:
    from matplotlib import rc_context

    written = []
    with rc_context(STYLE | {"font.size": 8}):  # type: ignore[arg-type]
        figure = coverage_figure(atlas, _COLUMN_IN)
        for form in ("pdf", "png"):
            figure.savefig(content := BytesIO(), format=form, dpi=_DPI)
            written.append(write_bytes(folder / "figures" / f"coverage.{form}", content.getvalue()))
    return written


def _in_points(size: re.Match[str]) -> str:
    return f'{size[1]}="{float(size[2]) * _POINTS_PER_PX:.2f}"'
