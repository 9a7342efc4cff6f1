"""From the text of `--device` to the devices that train."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

lazy import pynvml

from fedcav.errors import InputError

_LEAST_FREE_BYTES = 1.5e9
_PROBE_PERIOD_S = 60


class Gpu(NamedTuple):
    """What the probe found on one GPU."""

    free_bytes: int
    failure: str
    """Torch's own words for why it cannot drive this GPU. Empty if it can."""

    @property
    def problem(self) -> str:
        """Why `auto` passes it over. Empty if it does not."""
        is_full = self.free_bytes < _LEAST_FREE_BYTES
        return self.failure or (f"only {self.free_bytes / 1e9:.1f} GB of its memory is free" if is_full else "")


def resolve_devices(device: str) -> list[str]:
    """The torch devices that `device` names: one, or GPUs separated by commas.

    `auto` and `cuda` mean every GPU that works and has room, and `auto` falls back on the CPU.
    """
    names = _names_in(device)
    if names != ["auto"] and not any(name.startswith("cuda") for name in names):
        return names[:1]
    if names == ["auto"] and not _has_nvidia_driver():
        return ["cpu"]
    gpus = find_gpus()
    usable = [name for name, gpu in gpus.items() if not gpu.problem]
    if names == ["auto"] or (names == ["cuda"] and usable):
        return usable or ["cpu"]
    if names == ["cuda"] and gpus:
        raise InputError(f"device 'cuda' cannot be used. {' '.join(passed_over(device))}")
    for name in names:
        if name not in gpus:
            raise InputError(f"device '{name}' cannot be used: torch finds {', '.join(gpus) or 'no GPU'}")
        if gpus[name].failure:
            raise InputError(f"device '{name}' cannot be used: {gpus[name].failure}")
    return list(dict.fromkeys(names))


def passed_over(device: str) -> list[str]:
    """A sentence for each GPU that `auto` or `cuda` leaves out."""
    if _names_in(device) not in (["auto"], ["cuda"]) or not _has_nvidia_driver():
        return []
    gpus = find_gpus()
    notes = [f"GPU {name} was passed over: {gpu.problem.rstrip('.')}." for name, gpu in gpus.items() if gpu.problem]
    return notes if gpus else ["This machine has an NVIDIA driver, but torch finds no GPU."]


def find_gpus() -> dict[str, Gpu]:
    """Each GPU that torch finds, as it was within the last minute. A fresh probe takes seconds."""
    return _probe(time.monotonic() // _PROBE_PERIOD_S)


@lru_cache(1)
def _probe(_period: float) -> dict[str, Gpu]:
    command = [sys.executable, "-P", str(Path(__file__).with_name("probe.py"))]
    probe = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if probe.returncode:
        last_line = probe.stderr.strip().rpartition("\n")[2]
        return {"cuda:0": Gpu(0, last_line or f"trying it ended torch with status {probe.returncode}")}
    return {name: Gpu(*found) for name, found in json.loads(probe.stdout.splitlines()[-1]).items()}


def _names_in(device: str) -> list[str]:
    names = [name.strip().lower() for name in device.split(",")]
    return [f"cuda:{name}" if name.isdecimal() else name for name in names]


def _has_nvidia_driver() -> bool:
    """Asked first, since importing torch takes seconds."""
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        pynvml.nvmlShutdown()
        return True
    return False
