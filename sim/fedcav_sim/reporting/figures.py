"""Charts as PDF and PNG files, the width of a paper's column, in a folder that may hold the user's own files too."""

import json
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from hashlib import sha256
from io import BytesIO
from pathlib import Path

lazy from matplotlib import rc_context

from fedcav.cache import fingerprint
from fedcav_sim.reporting.charts import COLUMN_IN, Chart
from fedcav_sim.reporting.coverage import STYLE, coverage_figure
from fedcav_sim.reporting.vega import NoEngineError
from fedcav_sim.results.folder import write_bytes
from fedcav_sim.results.static_map import StaticMap

_DPI = 300
_FORMS = ("pdf", "png")


class Figures:
    """A `figures/` folder. Nothing in it is ever removed, and a file is replaced only if it is as it was written."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "figures"
        self._index = self._folder / ".drawn.json"
        self._drawn: dict[str, tuple[str, str]] = {}
        """For each file that was written, the hashes of what it shows and of its content."""
        with suppress(OSError, ValueError, TypeError, AttributeError):
            self._drawn = {name: (shows, own) for name, (shows, own) in json.loads(self._index.read_bytes()).items()}
        self.current: list[Path] = []
        self.outdated: list[Path] = []

    def update(self, charts: Iterable[Chart], asked: Collection[str]) -> None:
        """Export the charts whose names are `asked`, and redraw the others' files where they exist."""
        for chart in charts:
            for form in _FORMS:
                name = re.sub(r"[^\w-]", "-", chart.name) + f".{form}"
                put = partial(self._put, name, fingerprint([chart.spec]), partial(chart.draw, form, _DPI))
                if chart.name in asked:
                    put()
                elif name in self._drawn and (self._folder / name).exists():
                    with suppress(NoEngineError):  # it is then listed as outdated, and stops no sweep
                        put()
        orphans = {self._folder / name for name in self._drawn} - {*self.current, *self.outdated}
        self.outdated += sorted(filter(Path.exists, orphans))

    def add_coverage(self, atlas: StaticMap) -> None:
        """Export the coverage map."""
        for form in _FORMS:
            self._put(f"coverage.{form}", fingerprint([atlas.coverage, atlas.sites]), partial(_coverage, atlas, form))

    def _put(self, name: str, shows: str, draw: Callable[[], bytes]) -> None:
        path = self._folder / name
        showed, written = self._drawn.get(name, ("", ""))
        if not path.exists() or showed != shows:
            if path.exists() and not (path.is_file() and sha256(path.read_bytes()).hexdigest() == written):
                self.outdated.append(path)
                return
            write_bytes(path, content := draw())
            self._drawn[name] = shows, sha256(content).hexdigest()
            write_bytes(self._index, json.dumps(self._drawn).encode())
        self.current.append(path)


def _coverage(atlas: StaticMap, form: str) -> bytes:
    with rc_context(STYLE | {"font.size": 8}):  # type: ignore[arg-type]
        coverage_figure(atlas, COLUMN_IN).savefig(content := BytesIO(), format=form, dpi=_DPI)
    return content.getvalue()
