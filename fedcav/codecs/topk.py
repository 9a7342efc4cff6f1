"""Top-k sparsification with error feedback (Stich, Cordonnier and Jaggi, 2018)."""

import math

import numpy as np
from pydantic import Field

from fedcav.codecs.base import Codec
from fedcav.layout import Arrays, Layout


class TopK(Codec):
    """Only the greatest changes, each with its index. What is left out is added to the client's next update."""

    share: float = Field(0.05, gt=0, le=1)
    """Of the parameters. Each costs eight bytes, so past a half nothing is saved."""
    error_feedback: bool = True
    """Keep what was left out. An update that is lost leaves that remainder as it was."""

    @property
    def keeps_state(self) -> bool:
        return self.error_feedback

    def change_bytes(self, layout: Layout) -> int:
        return 8 * math.ceil(self.share * layout.parameters)

    def decoded(self, change: np.ndarray, layout: Layout, rng: np.random.Generator, state: Arrays) -> np.ndarray:
        key = f"remainder of {len(change)}"  # which parts are sent may change during a run
        owed, sent = change + state.get(key, 0), np.zeros_like(change)
        greatest = np.argpartition(-np.abs(owed), (count := self.change_bytes(layout) // 8) - 1)[:count]
        sent[greatest] = owed[greatest]
        if self.error_feedback:
            state[key] = owed - sent
        return sent
