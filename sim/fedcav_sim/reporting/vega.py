"""Vega for the pages, from the copy inside vl-convert.

vl-convert's JavaScript engine reserves a vast range of addresses, and aborts its whole process if `ulimit -v` forbids
that. So it first runs in a process of its own.
"""

import subprocess
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
lazy import resource

from fedcav.cache import cached
from fedcav.errors import FedcavError

_BUNDLE = "import pathlib, vl_convert; pathlib.Path('vega.js').write_bytes(vl_convert.javascript_bundle().encode())"
_START = "import vl_convert; vl_convert.vega_to_svg({})"


class NoEngineError(FedcavError):
    """vl-convert's JavaScript engine cannot start in this process's limits."""


@cache
def bundle() -> str | None:
    """Return Vega, Vega-Lite and Vega-Embed as one script, or None if it is not cached and cannot be made here."""
    try:
        entry = cached("vega", version("vl-convert-python"), lambda folder: _run_apart(_BUNDLE, folder))
    except NoEngineError:
        return None
    return (entry / "vega.js").read_text("utf-8")


@cache
def require_engine() -> None:
    """Raise `NoEngineError` if drawing a chart would abort this process."""
    if sys.platform != "win32" and resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        with TemporaryDirectory() as folder:  # it takes any core dump
            _run_apart(_START, Path(folder))


def _run_apart(program: str, folder: Path) -> None:
    done = subprocess.run([sys.executable, "-c", program], cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        lines = [line.strip("# ") for line in done.stderr.splitlines()]
        cause = next((line for line in lines if "Fatal" in line), lines[-1] if lines else f"status {done.returncode}")
        raise NoEngineError(
            f"figures cannot be drawn here, since vl-convert does not start ({cause}). "
            "Run `fedcav-sim report --figures` on the folder where `ulimit -v` sets no limit."
        )
