"""A template and its data as one HTML file that opens offline. Its policy lets it reach nothing else."""

import hashlib
import json
from base64 import b64encode
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from fedcav_sim.reporting import vega
from fedcav_sim.reporting.charts import Chart, theme
from fedcav_sim.results import phrases
from fedcav_sim.results.folder import write_text

FILE = "report.html"
_WEB = Path(__file__).parent / "web"
_FONT = "system-ui, sans-serif"


def write_page(
    folder: Path, template: str, scripts: Sequence[str], charts: Iterable[Chart], data: dict[str, Any], **context: Any
) -> None:
    """`scripts` are files of web/, joined into one module. They find `data` and the charts in `DATA`."""
    library = vega.bundle() or ""
    script = "\n".join((_WEB / name).read_text("utf-8") for name in ("charts.js", *scripts))
    hashes = [f"'sha256-{b64encode(hashlib.sha256(code.encode()).digest()).decode()}'" for code in (library, script)]
    specs = {chart.name: chart.spec for chart in charts}
    text = json.dumps(data | {"charts": specs, "theme": theme(_FONT)}, separators=(",", ":"), allow_nan=False)
    page = (
        _templates()
        .get_template(template)
        .render(
            context,
            phrases=phrases,
            policy=f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src {' '.join(hashes)}",
            style=Markup((_WEB / "report.css").read_text("utf-8")),
            data=Markup(text.replace("<", r"\u003c")),
            library=Markup(library),
            script=Markup(script),
        )
    )
    write_text(folder / FILE, page)


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(_WEB)
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
