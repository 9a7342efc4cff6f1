"""Workers on GPUs. A lane is a thread with its own stream and resident model, so clients share a card.

Processes would not do: they take turns on a GPU.
"""

import gc
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import zip_longest
from queue import SimpleQueue

lazy import pynvml
lazy import torch

from fedcav.detectors.base import ModelCard
from fedcav.errors import InputError
from fedcav.training.pool import Job, Pool, default_workers

MOST_LANES_PER_GPU = 6
_USABLE_SHARE = 0.8
_WEIGHT_COPIES = 10  # weights, gradients twice, moments, the optimiser's workspace, and reference models
_ACTIVATION_COPIES = 2.5  # a graph's memory is apart from that of eager steps, and both need workspace
_LANE_BYTES = 1e9
lane = threading.local()
"""On a lane's thread, `lane.device` is its GPU."""


def resolve_devices(device: str) -> list[str]:
    """`auto` and `cuda` mean every GPU that torch can use; `auto` falls back on the CPU. A list has commas."""
    names = [name.strip().lower() for name in device.split(",")]
    names = [f"cuda:{name}" if name.isdecimal() else name for name in names]
    if names == ["auto"] and not _has_nvidia_driver():
        return ["cpu"]
    if names != ["auto"] and not any(name.startswith("cuda") for name in names):
        return names[:1]
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    if names == ["auto"] or (names == ["cuda"] and present):
        return present or ["cpu"]
    if missing := [name for name in names if name not in present]:
        raise InputError(f"device '{missing[0]}' cannot be used: torch finds {', '.join(present) or 'no GPU'}")
    return list(dict.fromkeys(names))


def _has_nvidia_driver() -> bool:
    """Asked first, since importing torch takes seconds."""
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        pynvml.nvmlShutdown()
        return True
    return False


def plan_lanes(free_bytes: dict[str, int], card: ModelCard, batch: int, workers: int | None) -> list[str]:
    """The GPU of each lane: as many as memory allows, dealt in turn, and at least one on each."""
    lane_bytes = _LANE_BYTES + 4 * _WEIGHT_COPIES * card.values + _ACTIVATION_COPIES * card.activation_bytes * batch
    most = workers or MOST_LANES_PER_GPU
    fitting = [[gpu] * min(most, max(1, int(_USABLE_SHARE * free / lane_bytes))) for gpu, free in free_bytes.items()]
    return [gpu for turn in zip_longest(*fitting) for gpu in turn if gpu][:workers]


class Lanes(Pool):
    """Frames are drawn in processes, where they do not hold up the threads."""

    prepares_apart = True

    def __init__(self, gpus: list[str]) -> None:
        super().__init__(len(gpus))
        unclaimed: SimpleQueue[str] = SimpleQueue()
        for gpu in gpus:
            unclaimed.put(gpu)
        self._threads = ThreadPoolExecutor(len(gpus), initializer=lambda: setattr(lane, "device", unclaimed.get()))

    @classmethod
    def fitting(cls, gpus: list[str], card: ModelCard, batch: int, workers: int | None) -> Lanes:
        gc.collect()
        torch.cuda.empty_cache()  # an earlier run's lanes had other streams, whose blocks these could not use
        return cls(plan_lanes({gpu: torch.cuda.mem_get_info(gpu)[0] for gpu in gpus}, card, batch, workers))

    def start[T](self, job: Job[T]) -> Future[T]:
        return self._in_a_process(job.call, default_workers(1)) if job.apart else self._threads.submit(job.call)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        super().close()
