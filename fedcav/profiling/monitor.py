"""A thread that reads the sensors while something else works."""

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
    """The list gains a sample every period, and one at the end. Each covers the `interval_s` before its `time_s`.

    `origin_s` is the value of `time.monotonic` from which `time_s` counts.
    """
    sensors: list[Cpu | Gpu] = [Cpu(), *gpus]
    samples: list[Sample] = []
    ended, started_s = threading.Event(), time.monotonic()
    for sensor in sensors:
        sensor.read(0)

    def watch() -> None:
        last_s, is_last = started_s, False
        while not is_last:
            is_last = ended.wait(period_s)
            now_s = time.monotonic()
            sample = {"time_s": now_s - origin_s, "interval_s": now_s - last_s}
            for sensor in sensors:
                sample |= sensor.read(now_s - last_s)
            samples.append(sample)
            last_s = now_s

    (thread := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield samples
    finally:
        ended.set()
        thread.join()


def summarise(samples: Sequence[Sample]) -> Sample:
    """The sum of energy, the peak of memory and temperature, and the mean over time of the rest."""
    table = pd.DataFrame(samples)
    intervals_s, summary = table["interval_s"], {"duration_s": float(table["interval_s"].sum())}
    for name, values in table.drop(columns=["time_s", "interval_s"]).items():
        if str(name).endswith(("_mib", "_c")):
            summary[f"peak_{name}"] = float(values.max())
        elif str(name).endswith("_j"):
            summary[str(name)] = float(values.sum())
        else:
            summary[str(name)] = float((values * intervals_s).sum() / intervals_s[values.notna()].sum())
    return summary


@contextmanager
def host_log(folder: Path, uses_gpus: bool, origin_s: float) -> Iterator[None]:
    """Write the host's use to the folder's `HOST_LOG`, after the rows of a run that was interrupted."""
    path, earlier, samples = folder / HOST_LOG, pd.DataFrame(), list[Sample]()
    with suppress(OSError, ValueError):
        earlier = pd.read_csv(path)
    try:
        with sampling(all_gpus() if uses_gpus else [], _HOST_PERIOD_S, origin_s) as samples:
            yield
    finally:
        with suppress(OSError):  # it must not hide why a run stopped
            write_atomically(path, pd.concat([earlier, pd.DataFrame(samples)]).round(3).to_csv(index=False).encode())
