"""Steps recorded as CUDA graphs. A small model's step is thousands of short kernels, bound by launching them."""

import threading
from collections.abc import Callable, Hashable, Sequence

import numpy as np
import torch

_MOST_GRAPHS = 64
_TURNS = threading.Lock()  # so that no thread plans or replays while another captures

type Replay = Callable[[], None]


class Graphs:
    """One trainer's graphs. They never run at once and keep no output, so they share their working memory."""

    def __init__(self, device: torch.device) -> None:
        """On a GPU it gives the calling thread a stream of its own, since the default one cannot be captured."""
        if device.type == "cuda" and torch.cuda.current_stream(device) == torch.cuda.default_stream(device):
            torch.cuda.set_stream(torch.cuda.Stream(device))
        self._device = device
        self._inputs: dict[tuple[int, tuple[int, ...]], torch.Tensor] = {}
        self._replays: dict[Hashable, Replay | None] = {}
        self._memory: object = None

    def run(self, key: Hashable, step: Callable[..., None], arrays: Sequence[np.ndarray]) -> None:
        """Call `step` on the arrays as tensors. `key` holds whatever else, but their shapes, changes what it does.

        The first call runs as written, which lets the libraries plan and allocate. The second is recorded.
        """
        places, inputs = [(index, array.shape) for index, array in enumerate(arrays)], []
        for place, array in zip(places, map(torch.from_numpy, arrays), strict=True):
            if place not in self._inputs:
                self._inputs[place] = torch.empty_like(array, device=self._device)
            inputs.append(self._inputs[place].copy_(array))
        key = (key, *places)
        with _TURNS:
            if key not in self._replays:
                step(*inputs)
                if len(self._replays) < _MOST_GRAPHS:
                    self._replays[key] = None
            else:
                replay = self._replays[key] = self._replays[key] or self.record(lambda: step(*inputs))
                replay()

    def record(self, step: Callable[[], None]) -> Replay:
        graph = torch.cuda.CUDAGraph()
        self._memory = self._memory or torch.cuda.graph_pool_handle()
        graph.capture_begin(self._memory, capture_error_mode="thread_local")  # type: ignore[arg-type]
        try:
            step()
        finally:
            graph.capture_end()
        return graph.replay
