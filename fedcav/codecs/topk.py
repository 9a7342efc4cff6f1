"""Top-k sparsification with error feedback (Stich, Cordonnier and Jaggi, 2018)."""

import math

import numpy as np
from pydantic import Field

from fedcav.codecs.base import Codec
from fedcav.layout import Arrays, Layout


class TopK(Codec):
    """Sends only the largest changes, each with its index. What is left out is added to the client's next update."""

    share: float = Field(0.05, gt=0, le=1)
    """This share of the parameters is sent. Each costs eight bytes, so past a half nothing is saved."""
    error_feedback: bool = True
    """If true, what was left out is added to the client's next update. An update that is lost leaves that remainder as
    it was."""

    @property
    def keeps_state(self) -> bool:
        return self.error_feedback

    def change_bytes(self, layout: Layout) -> int:
        return 8 * math.ceil(self.share * layout.parameters)

    def decoded(self, change: np.ndarray, layout: Layout, rng: np.random.Generator, state: Arrays) -> np.ndarray:
        key = f"remainder of {len(change)}"  # which parts are sent may change during a run
        corrected = change + state.get(key, 0)
        count = math.ceil(self.share * layout.parameters)
        largest = np.argpartition(-np.abs(corrected), count - 1)[:count]
        sent = np.zeros_like(change)
        sent[largest] = corrected[largest]
        if self.error_feedback:
            state[key] = corrected - sent
        return sent
