"""The host's sensors of CPU, memory and GPUs. One that does not answer is left out of a reading."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil
import pynvml

MIB = 2**20
_CPU_CHIPS = ("coretemp", "k10temp", "cpu_thermal", "cpu-thermal")  # Intel, AMD, Raspberry Pi, Jetson
_NOT_BUSY = ("idle", "iowait")
_COUNTED_TWICE = ("guest", "guest_nice")  # Linux has them in `user` and `nice` too
_GPU_SENSORS: dict[str, Callable[[Any], float]] = {
    "memory_mib": lambda card: pynvml.nvmlDeviceGetMemoryInfo(card).used / MIB,
    "percent": lambda card: pynvml.nvmlDeviceGetUtilizationRates(card).gpu,
    "power_w": lambda card: pynvml.nvmlDeviceGetPowerUsage(card) / 1000,
    "temperature_c": lambda card: pynvml.nvmlDeviceGetTemperature(card, pynvml.NVML_TEMPERATURE_GPU),
    "counter_j": lambda card: pynvml.nvmlDeviceGetTotalEnergyConsumption(card) / 1000,
}


class Cpu:
    """The sensors of the whole machine's CPU and RAM, and of the part that this process and its workers use."""

    def __init__(self) -> None:
        self._spent_s: dict[psutil.Process, float] = {}
        self._busy_s = self._total_s = float("inf")

    def read(self, interval_s: float) -> dict[str, float]:
        """Return a reading. Its rates are over the `interval_s` since the last one, so the first has none."""
        times = psutil.cpu_times()._asdict()
        memory = psutil.virtual_memory()
        total_s = sum(value for kind, value in times.items() if kind not in _COUNTED_TWICE)
        busy_s = total_s - sum(times.get(kind, 0) for kind in _NOT_BUSY)
        reading = {"ram_mib": (memory.total - memory.available) / MIB}
        if total_s > self._total_s:
            reading["cpu_percent"] = min(100, max(0, 100 * (busy_s - self._busy_s) / (total_s - self._total_s)))
        spent_s = {}
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            with suppress(psutil.Error), process.oneshot():
                spent_s[process] = sum(process.cpu_times()[:2])
                reading["own_ram_mib"] = reading.get("own_ram_mib", 0) + process.memory_info().rss / MIB
        if spent_s and self._spent_s and interval_s > 0:
            used_s = sum(now_s - self._spent_s.get(process, 0) for process, now_s in spent_s.items())
            reading["own_cpu_cores"] = used_s / interval_s
        self._spent_s = spent_s
        self._busy_s = busy_s
        self._total_s = total_s
        with suppress(AttributeError, OSError):  # not every system has them
            chips = psutil.sensors_temperatures()
            if degrees := [sensor.current for chip in _CPU_CHIPS for sensor in chips.get(chip, ())]:
                reading["cpu_temperature_c"] = max(degrees)
        return reading


class Gpu:
    """The sensors of one NVIDIA card, read through NVML. Its figures include whatever else runs on it."""

    def __init__(self, handle: Any, prefix: str) -> None:
        self._handle = handle
        self._prefix = prefix
        self._counter_j: float | None = None

    def read(self, interval_s: float) -> dict[str, float]:
        """Return a reading. Its energy is that since the last one: the card's own count, or else power × interval."""
        reading = {}
        for name, ask in _GPU_SENSORS.items():
            with suppress(pynvml.NVMLError):
                reading[name] = ask(self._handle)
        before_j = self._counter_j
        self._counter_j = reading.pop("counter_j", None)
        if before_j is not None and self._counter_j is not None and self._counter_j >= before_j:
            reading["energy_j"] = self._counter_j - before_j
        elif "power_w" in reading and interval_s > 0:
            reading["energy_j"] = reading["power_w"] * interval_s
        return {f"{self._prefix}_{name}": value for name, value in reading.items()}


def all_gpus() -> list[Gpu]:
    """Return every card that NVML knows, numbered as nvidia-smi numbers them."""
    gpus = []
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        for index in range(pynvml.nvmlDeviceGetCount()):
            with suppress(pynvml.NVMLError):
                gpus.append(Gpu(pynvml.nvmlDeviceGetHandleByIndex(index), f"gpu{index}"))
    return gpus


def gpu_with(uuid: str) -> list[Gpu]:
    """Return a list of the card with this UUID, if NVML knows it. torch and NVML may number the cards differently."""
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        return [Gpu(pynvml.nvmlDeviceGetHandleByUUID(uuid), "gpu")]
    return []
