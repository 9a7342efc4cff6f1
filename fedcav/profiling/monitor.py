"""Samples of the host's sensors, taken while something else works."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd

from fedcav.files import write_atomically
from fedcav.profiling.sensors import Cpu, Gpu, all_gpus

HOST_LOG = "host.csv"
_HOST_PERIOD_S = 5.0

type Sample = dict[str, float]


@contextmanager
def sampling(gpus: Sequence[Gpu], period_s: float, origin_s: float) -> Iterator[list[Sample]]:
    """Read the sensors in a thread during the block. The list gains a sample every period, and one at the end.

    Each covers the `interval_s` before its `time_s`, which counts from `origin_s` on `time.monotonic`.
    """
    sensors: list[Cpu | Gpu] = [Cpu(), *gpus]
    samples: list[Sample] = []
    ended = threading.Event()

    def watch(last_s: float) -> None:
        is_last = False
        while not is_last:
            is_last = ended.wait(period_s)
            now_s = time.monotonic()
            readings = {name: value for sensor in sensors for name, value in sensor.read(now_s - last_s).items()}
            samples.append({"time_s": now_s - origin_s, "interval_s": now_s - last_s} | readings)
            last_s = now_s

    thread = threading.Thread(target=watch, args=[time.monotonic()], daemon=True)
    for sensor in sensors:
        sensor.read(0)
    thread.start()
    try:
        yield samples
    finally:
        ended.set()
        thread.join()


def summarise(samples: Sequence[Sample]) -> Sample:
    """Return the samples' sum of energy, their peak of memory and temperature, and the mean over time of the rest."""
    table = pd.DataFrame(samples)
    intervals_s = table["interval_s"]
    summary = {"duration_s": float(intervals_s.sum())}
    for name in table.columns.drop(["time_s", "interval_s"]):
        if name.endswith(("_mib", "_c")):
            summary[f"peak_{name}"] = float(table[name].max())
        elif name.endswith("_j"):
            summary[name] = float(table[name].sum())
        else:
            summary[name] = float((table[name] * intervals_s).sum() / intervals_s[table[name].notna()].sum())
    return summary


@contextmanager
def host_log(folder: Path, uses_gpus: bool, origin_s: float) -> Iterator[None]:
    """Write the host's use to the folder's `HOST_LOG`, after the rows of a run that was interrupted."""
    path = folder / HOST_LOG
    earlier = pd.DataFrame()
    samples: list[Sample] = []
    with suppress(OSError, ValueError):
        earlier = pd.read_csv(path)
    try:
        with sampling(all_gpus() if uses_gpus else [], _HOST_PERIOD_S, origin_s) as samples:
            yield
    finally:
        with suppress(OSError):  # it must not hide why a run stopped
            write_atomically(path, pd.concat([earlier, pd.DataFrame(samples)]).round(3).to_csv(index=False).encode())
