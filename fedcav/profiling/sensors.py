"""The host's gauges and counters. One that does not answer is left out of a reading."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil
import pynvml

MIB = 2**20
_CPU_CHIPS = ("coretemp", "k10temp", "cpu_thermal", "cpu-thermal")  # Intel, AMD, Raspberry Pi, Jetson
_NOT_BUSY = ("idle", "iowait")
_COUNTED_TWICE = ("guest", "guest_nice")  # Linux has them in `user` and `nice` too


class Cpu:
    """The whole machine's CPU and RAM, and the part of this process and its workers."""

    def __init__(self) -> None:
        self._spent_s: dict[psutil.Process, float] = {}
        self._ticks: tuple[float, float] | None = None

    def read(self, interval_s: float) -> dict[str, float]:
        """Rates are over the `interval_s` since the last reading, so the first has none."""
        times, memory = psutil.cpu_times()._asdict(), psutil.virtual_memory()
        total_s = sum(value for kind, value in times.items() if kind not in _COUNTED_TWICE)
        busy_s = total_s - sum(times.get(kind, 0) for kind in _NOT_BUSY)
        reading = {"ram_mib": (memory.total - memory.available) / MIB}
        if self._ticks and total_s > self._ticks[1]:
            reading["cpu_percent"] = min(100, max(0, 100 * (busy_s - self._ticks[0]) / (total_s - self._ticks[1])))
        spent_s, resident_bytes, own = {}, 0, psutil.Process()
        for process in (own, *own.children(recursive=True)):
            with suppress(psutil.Error), process.oneshot():
                spent_s[process] = sum(process.cpu_times()[:2])
                resident_bytes += process.memory_info().rss
        if spent_s:
            reading["own_ram_mib"] = resident_bytes / MIB
        if spent_s and self._spent_s and interval_s > 0:
            used_s = sum(now_s - self._spent_s.get(process, 0) for process, now_s in spent_s.items())
            reading["own_cpu_cores"] = used_s / interval_s
        self._spent_s, self._ticks = spent_s, (busy_s, total_s)
        with suppress(AttributeError, OSError):  # not every system has them
            chips = psutil.sensors_temperatures()
            if degrees := [sensor.current for chip in _CPU_CHIPS for sensor in chips.get(chip, ())]:
                reading["cpu_temperature_c"] = max(degrees)
        return reading


class Gpu:
    """One NVIDIA card, through NVML. Its figures include whatever else runs on it."""

    def __init__(self, handle: Any, prefix: str) -> None:
        self._handle, self._prefix = handle, prefix
        self._counter_j: float | None = None

    def read(self, interval_s: float) -> dict[str, float]:
        """Energy is that since the last reading: the card's own count, or else its power times the interval."""
        handle, reading = self._handle, {}
        questions: dict[str, Callable[[], float]] = {
            "memory_mib": lambda: pynvml.nvmlDeviceGetMemoryInfo(handle).used / MIB,
            "percent": lambda: pynvml.nvmlDeviceGetUtilizationRates(handle).gpu,
            "power_w": lambda: pynvml.nvmlDeviceGetPowerUsage(handle) / 1000,
            "temperature_c": lambda: pynvml.nvmlDeviceGetTemperature(handle, pynvml.NVML_TEMPERATURE_GPU),
            "counter_j": lambda: pynvml.nvmlDeviceGetTotalEnergyConsumption(handle) / 1000,
        }
        for name, ask in questions.items():
            with suppress(pynvml.NVMLError):
                reading[name] = ask()
        before_j, self._counter_j = self._counter_j, reading.pop("counter_j", None)
        if before_j is not None and self._counter_j is not None and self._counter_j >= before_j:
            reading["energy_j"] = self._counter_j - before_j
        elif "power_w" in reading and interval_s > 0:
            reading["energy_j"] = reading["power_w"] * interval_s
        return {f"{self._prefix}_{name}": value for name, value in reading.items()}


def all_gpus() -> list[Gpu]:
    """Numbered as nvidia-smi numbers them."""
    gpus = []
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        for index in range(pynvml.nvmlDeviceGetCount()):
            with suppress(pynvml.NVMLError):
                gpus.append(Gpu(pynvml.nvmlDeviceGetHandleByIndex(index), f"gpu{index}"))
    return gpus


def gpu_with(uuid: str) -> list[Gpu]:
    """That card, if NVML knows it. torch and NVML may number the cards differently."""
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        return [Gpu(pynvml.nvmlDeviceGetHandleByUUID(uuid), "gpu")]
    return []
