"""SUMO's programs: always those of the installed wheel, whatever `SUMO_HOME` says."""

import os
import subprocess
from collections.abc import Mapping
from functools import cache, partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fedcav.errors import FedcavError, InputError
from fedcav_sim.traffic.watchdog import watchdog

_INTERRUPTED = "Interrupt signal received"
INSTALL_LIBRARIES = (
    "Install them with:\n"
    "  sudo apt-get install libgl1 libglib2.0-0 libx11-6 libxext6 libxrender1 libatomic1    (Debian, Ubuntu)\n"
    "  sudo dnf install mesa-libGL glib2 libX11 libXext libXrender libatomic                (Fedora, RHEL)"
)


@cache
def sumo_version() -> str:
    return version("eclipse-sumo")


def sumo_home() -> Path:
    spec = find_spec("sumo")  # found, not imported: importing it edits this process's environment
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent


def environment() -> dict[str, str]:
    projections = str(sumo_home() / "data" / "proj")
    return {**os.environ, "SUMO_HOME": str(sumo_home()), "PROJ_DATA": projections, "PROJ_LIB": projections}


def command(program: str, options: Mapping[str, object]) -> list[str]:
    every = {**options, "xml-validation": "never"}  # other settings look schemas up on the web
    return [str(sumo_home() / "bin" / program), *(f"--{name}={value}" for name, value in every.items())]


def run(program: str, options: Mapping[str, object], folder: Path, subject: object) -> None:
    """Run one of SUMO's programs in `folder`. `subject` is the input to name in errors."""
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    start = partial(subprocess.Popen, cwd=folder, env=environment(), text=True, errors="replace", **streams)
    with watchdog() as watch, start(command(program, options)) as process:
        try:
            watch(process.pid)
            stdout, stderr = process.communicate()
        finally:
            process.kill()
    # `sumo` answers a signal by closing its outputs in good order, and exits with 0.
    if _INTERRUPTED in stdout + stderr or process.returncode < 0:
        signal = f" (signal {-process.returncode})" if process.returncode < 0 else ""
        raise FedcavError(f"{subject}: {program} was interrupted{signal} before it had finished. Nothing was kept.")
    if process.returncode:
        raise failure(program, stderr, subject)


def failure(program: str, stderr: str, subject: object) -> FedcavError:
    """The error for a program that failed with this output."""
    if "error while loading shared libraries" in stderr:
        missing = stderr.partition("shared libraries:")[2].split(":")[0].strip()
        return InputError(f"SUMO needs system libraries that are missing here, such as {missing}. {INSTALL_LIBRARIES}")
    said = [line for line in stderr.splitlines() if line.strip() and not line.startswith(("Warning", "Quitting"))]
    return InputError(f"{subject}: {program} stopped:\n  " + "\n  ".join(said[:8] or ["(no message)"]))
