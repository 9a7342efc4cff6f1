"""A template and its data as an HTML page that opens offline. Its policy lets it reach nothing but its scripts."""

import json
from base64 import b64encode
from collections.abc import Iterable, Sequence
from functools import cache
from hashlib import sha256
from pathlib import Path
from secrets import token_hex
from typing import Any

import jinja2
from markupsafe import Markup

from fedcav.files import sync, write_atomically
from fedcav_sim.reporting import vega
from fedcav_sim.reporting.charts import Chart, theme
from fedcav_sim.results import phrases
from fedcav_sim.results.folder import write_text

type _Values = dict[str, Any]

FILE = "report.html"
_WEB = Path(__file__).parent / "web"
_SCRIPTS = ("charts.js", "downloads.js", "print.js", "cell.js")
_STYLES = ("report.css", "replay.css", "charts.css", "sweep.css", "print.css")
_FONT = "system-ui, sans-serif"
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_WEB), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)


def write_page(
    folder: Path,
    template: str,
    scripts: Sequence[str],
    charts: Iterable[Chart],
    data: _Values,
    context: _Values,
    shares_scripts: bool = False,
) -> None:
    """Write report.html. The template gets `context`. The `scripts` of web/ find `data` and the charts in `DATA`.

    With `shares_scripts` the page reads its scripts from a file in the folder above, as all cells of a sweep do.
    """
    library = vega.bundle() or ""
    script = "\n".join((_WEB / name).read_text("utf-8") for name in (*_SCRIPTS, *scripts))
    if shares_scripts:
        nonce = token_hex(16)  # a browser checks no hash of a local file
        context = context | {"shared": _write_shared(folder.parent, library, script), "nonce": nonce}
        context["cell"] = folder.name.rpartition("-")[0].replace(",", ", ")  # its keys, without its hash
        allowed = f"'nonce-{nonce}'"
    else:
        digests = [sha256(code.encode()).digest() for code in (library, script)]
        allowed = " ".join(f"'sha256-{b64encode(digest).decode()}'" for digest in digests)
    specs = {chart.name: chart.spec for chart in charts}
    text = json.dumps(data | {"charts": specs, "theme": theme(_FONT)}, separators=(",", ":"), allow_nan=False)
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src {allowed}"
    style = "".join((_WEB / name).read_text("utf-8") for name in _STYLES)
    code = {"style": style, "data": text.replace("<", r"\u003c"), "library": library, "script": script}
    context = context | {name: Markup(own) for name, own in code.items()}
    write_text(folder / FILE, _TEMPLATES.get_template(template).render(context, phrases=phrases, policy=policy))


def _write_shared(folder: Path, library: str, script: str) -> str:
    """Return the name of the folder's file that holds these scripts, writing it if need be."""
    name, content = _joined(library, script)
    if not ((folder / name).is_file() and (folder / name).stat().st_size == len(content)):
        write_atomically(folder / name, content)
        sync(folder / name)
    return name


@cache
def _joined(library: str, script: str) -> tuple[str, bytes]:
    """Return a name that follows the content, so that cells of another release keep their own; and that content."""
    content = _TEMPLATES.get_template("shared.js.jinja").render(modules=[Markup(library), Markup(script)]).encode()
    return f"report-{sha256(content).hexdigest()[:10]}.js", content
