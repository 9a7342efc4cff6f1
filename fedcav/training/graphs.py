"""Steps recorded as CUDA graphs. A small model's step is thousands of short kernels, bound by launching them."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from fedcav.training.torch_lock import TORCH_LOCK, generators, is_out_of_memory, release_memory, seeded

MISMATCH_ALLOWED = 0.3
"""A replay's error, as a share of what the step changed. It is not zero, since a GPU adds in no fixed order."""
_MOST_GRAPHS = 64

type Replay = Callable[[], None]


class _NotReplayableError(Exception):
    """A graph would not do what the eager step does."""


class Graphs:
    """One trainer's CUDA graphs. They never run at once and keep no output, so they share their working memory."""

    def __init__(self, device: torch.device) -> None:
        """On a GPU it gives the calling thread a stream of its own, since the default one cannot be captured."""
        if device.type == "cuda" and torch.cuda.current_stream(device) == torch.cuda.default_stream(device):
            torch.cuda.set_stream(torch.cuda.Stream(device))
        self._device = device
        self._inputs: dict[tuple[int, tuple[int, ...]], Tensor] = {}
        self._replays: dict[Hashable, Replay] = {}
        self._memory: tuple[int, int] | None = None
        self.mismatches: list[float] = []
        """How far each graph's first replay was from the eager step, as a share of what that step changed."""
        self.note = ""
        """Why graphs were given up. Empty while they are in use."""

    def run(
        self, key: Hashable, step: Callable[..., None], arrays: Sequence[np.ndarray], changing: Sequence[Tensor]
    ) -> bool:
        """Replay `step` on the arrays as tensors. If it returns False, nothing has changed: take the step eagerly.

        `key` holds whatever else, but the arrays' shapes, alters what the step does. `changing` is all that it writes.
        """
        key = (key, *(array.shape for array in arrays))
        if replay := self._replays.get(key):
            self._upload(arrays)
            with TORCH_LOCK:
                replay()
            return True
        if self.note or len(self._replays) >= _MOST_GRAPHS:
            return False
        before: list[Tensor] = []
        with seeded(0, self._device):
            try:
                before = [tensor.clone() for tensor in changing]
                inputs = self._upload(arrays)
                self._replays[key] = self._checked_graph(lambda: step(*inputs), changing, before)
                return True
            except Exception as error:  # one that is the step's own is raised again by the eager step
                self.note = f"Some steps on the GPU ran eagerly, which is slower, since {_cause(error)}."
            _restore(changing, before)
            self._replays.clear()
            release_memory()
        return False

    def record(self, step: Callable[[], None]) -> Replay:
        """Capture the step without running it, and return the call that runs it."""
        graph = torch.cuda.CUDAGraph()
        self._memory = self._memory or torch.cuda.graph_pool_handle()
        torch.cuda.empty_cache()  # a graph cannot use what the eager step left, so both would be held
        graph.capture_begin(self._memory, capture_error_mode="thread_local")  # type: ignore[arg-type]
        try:
            step()
        finally:
            self._end_capture(graph)
        return graph.replay

    def _upload(self, arrays: Sequence[np.ndarray]) -> list[Tensor]:
        """Copy the arrays to where graphs read them."""
        inputs = []
        for index, array in enumerate(map(torch.from_numpy, arrays)):
            if (place := (index, tuple(array.shape))) not in self._inputs:
                self._inputs[place] = torch.empty_like(array, device=self._device)
            inputs.append(self._inputs[place].copy_(array))
        return inputs

    def _checked_graph(self, step: Callable[[], None], changing: Sequence[Tensor], before: list[Tensor]) -> Replay:
        """Take the step eagerly, which also lets the libraries plan. Then undo it, and take it again as a graph."""
        states = [(generator, generator.get_state()) for generator in generators(self._device)]
        step()
        if not all(torch.equal(generator.get_state(), state) for generator, state in states):
            raise _NotReplayableError("the model draws random numbers, which a CUDA graph would not take from the seed")
        eager = [tensor.clone() for tensor in changing]
        replay = self.record(step)
        _restore(changing, before)
        replay()
        self.mismatches.append(max(map(_mismatch, changing, eager, before, strict=True)))
        if self.mismatches[-1] > MISMATCH_ALLOWED:
            raise _NotReplayableError("a CUDA graph's first replay differed from the eager step")
        return replay

    def _end_capture(self, graph: torch.cuda.CUDAGraph) -> None:
        """End the capture. If it failed, torch leaves its allocator and its generator capturing, so reset both."""
        try:
            graph.capture_end()
        except RuntimeError:
            index = torch.cuda.current_stream(self._device).device_index
            with suppress(RuntimeError):
                torch._C._cuda_endAllocateToPool(index, self._memory)  # type: ignore[arg-type]
                torch._C._cuda_releasePool(index, self._memory)  # type: ignore[arg-type]
            scratch = torch.empty(1, device=self._device)
            trivial = torch.cuda.CUDAGraph()  # only a capture that succeeds resets the generator
            trivial.capture_begin(capture_error_mode="thread_local")
            scratch.zero_()
            trivial.capture_end()
            raise


def _restore(tensors: Sequence[Tensor], saved: Sequence[Tensor]) -> None:
    for tensor, values in zip(tensors, saved, strict=False):  # nothing is saved if memory ran out before the step
        tensor.copy_(values)


def _mismatch(replayed: Tensor, eager: Tensor, before: Tensor) -> float:
    """Values that are not finite count as zero, so that two steps that diverge alike agree."""
    replayed, eager, before = (tensor.double().nan_to_num(0, 0, 0) for tensor in (replayed, eager, before))
    return float(replayed.dist(eager) / eager.dist(before).clamp(min=1e-30))


def _cause(error: BaseException) -> str:
    if isinstance(error, _NotReplayableError):
        return str(error)
    error = error.__context__ or error  # ending a failed capture fails too, and says less
    if is_out_of_memory(error):
        return "its memory ran short for CUDA graphs"
    return f"a CUDA graph could not be captured ({str(error).partition('\n')[0] or type(error).__name__})"
