"""A template and its data as one HTML file that opens offline. Its policy lets it reach nothing else."""

import hashlib
import json
from base64 import b64encode
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from fedcav_sim.reporting import vega
from fedcav_sim.reporting.charts import Chart, theme
from fedcav_sim.results import phrases
from fedcav_sim.results.folder import write_text

type _Values = dict[str, Any]

FILE = "report.html"
_WEB = Path(__file__).parent / "web"
_FONT = "system-ui, sans-serif"
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_WEB), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)


def write_page(
    folder: Path, template: str, scripts: Sequence[str], charts: Iterable[Chart], data: _Values, context: _Values
) -> None:
    """Write report.html. The template gets `context`. The `scripts` of web/ find `data` and the charts in `DATA`."""
    library = vega.bundle() or ""
    script = "\n".join((_WEB / name).read_text("utf-8") for name in ("charts.js", *scripts))
    hashes = [f"'sha256-{b64encode(hashlib.sha256(code.encode()).digest()).decode()}'" for code in (library, script)]
    specs = {chart.name: chart.spec for chart in charts}
    text = json.dumps(data | {"charts": specs, "theme": theme(_FONT)}, separators=(",", ":"), allow_nan=False)
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src {' '.join(hashes)}"
    style = (_WEB / "report.css").read_text("utf-8")
    code = {"style": style, "data": text.replace("<", r"\u003c"), "library": library, "script": script}
    context = context | {name: Markup(own) for name, own in code.items()}
    write_text(folder / FILE, _TEMPLATES.get_template(template).render(context, phrases=phrases, policy=policy))
