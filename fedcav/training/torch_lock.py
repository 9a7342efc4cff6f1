"""The lock on what the threads of one process share in torch: its random generators and its graph capture."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_NO_MEMORY = ("out of memory", "_ALLOC_FAILED", "_ALLOCATION_FAILED")

TORCH_LOCK = threading.RLock()
"""Held to draw random numbers, to capture or launch a graph, and to free memory, which would break a capture."""


def generators(device: torch.device) -> list[torch.Generator]:
    """The random generators that code on this device draws from."""
    if device.type != "cuda":
        return [torch.default_generator]
    index = torch.cuda.current_stream(device).device_index
    return [torch.default_generator, torch.cuda.default_generators[index]]


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators, and keep other threads from them until the block ends.

    Eager steps lose little by running one at a time: they are bound by Python, and their kernels still overlap.
    """
    with TORCH_LOCK:
        for generator in generators(device):
            generator.manual_seed(seed)
        yield


def release_memory() -> None:
    """Free the GPU memory that no tensor uses. Otherwise torch keeps it for the stream that first asked for it."""
    with TORCH_LOCK:
        gc.collect()
        torch.cuda.empty_cache()


def is_out_of_memory(error: BaseException) -> bool:
    """Whether GPU memory ran out: in torch's allocator, in the driver, or in cuDNN or cuBLAS."""
    says_so = isinstance(error, RuntimeError) and any(words in str(error) for words in _NO_MEMORY)
    return says_so or isinstance(error, torch.OutOfMemoryError)
