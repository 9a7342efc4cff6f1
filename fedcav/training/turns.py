"""What the threads of one process share in torch, and so use in turn: its random generators and its graph capture."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_NO_MEMORY = ("out of memory", "_ALLOC_FAILED", "_ALLOCATION_FAILED")

TURN = threading.RLock()
"""Held to draw random numbers, to capture or launch a graph, and to free memory, which would spoil a capture."""


def generators(device: torch.device) -> list[torch.Generator]:
    """Those that code on this device draws from."""
    if device.type != "cuda":
        return [torch.default_generator]
    index = torch.cuda.current_stream(device).device_index
    return [torch.default_generator, torch.cuda.default_generators[index]]


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators, and keep other threads from them until the block ends.

    Eager steps lose little by taking turns: they are bound by Python, and their kernels still overlap.
    """
    with TURN:
        for generator in generators(device):
            generator.manual_seed(seed)
        yield


def release_memory() -> None:
    """Give the GPU back what nothing uses. Otherwise torch keeps it for the stream that first asked for it."""
    with TURN:
        gc.collect()
        torch.cuda.empty_cache()


def is_out_of_memory(error: BaseException) -> bool:
    """On a GPU: in torch's allocator, in the driver, or in cuDNN or cuBLAS."""
    is_worded_so = isinstance(error, RuntimeError) and any(one in str(error) for one in _NO_MEMORY)
    return is_worded_so or isinstance(error, torch.OutOfMemoryError)
