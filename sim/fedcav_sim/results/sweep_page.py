"""A comparison's report.html."""

from html import escape

from fedcav_sim.results.findings import Comparison
from fedcav_sim.results.folder import write_text


def write_sweep_page(comparison: Comparison) -> None:
    write_text(
        comparison.folder / "report.html", f"<!doctype html><meta charset=utf-8><pre>{escape(str(comparison))}</pre>"
    )
