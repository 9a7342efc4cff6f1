"""How each attempt got on: the bytes that it moved from moment to moment, and what it had left when it was lost."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedcav_sim.results.replay import load_parts

FILE = "progress.bin"


@dataclass
class Legs:
    """The stretches of time that make up the attempts, by attempt and then by time.

    A leg begins where the one before it ends, and an attempt's first one at its dispatch.
    """

    states: list[str]
    attempt: np.ndarray
    """A row of attempts.csv, counted from 0."""
    until_s: np.ndarray
    phase: np.ndarray
    """An index into `states`: downloading, training or uploading."""
    state: np.ndarray
    """An index into `states`: the phase, or else waiting, parked or out of coverage."""
    site: np.ndarray
    """The row of sites.csv that carried its bytes, or -1 for none."""
    moved_bytes: np.ndarray


@dataclass
class Cutoffs:
    """The attempts that were stopped before their updates arrived, in the order of attempts.csv."""

    attempt: np.ndarray
    is_late: np.ndarray
    """Whether a deadline stopped it, whatever cause it was then given."""
    down_left_bytes: np.ndarray
    """Of the download that it was in."""
    train_left_s: np.ndarray
    """Of the training that it was in."""
    up_left_bytes: np.ndarray
    """Of its update."""


@dataclass
class Progress:
    """The content of progress.bin."""

    legs: Legs
    cutoffs: Cutoffs


def load_progress(folder: str | Path) -> Progress | None:
    """Read a run's progress.bin. Returns None for a folder that has none, as those of earlier releases."""
    return load_parts(Path(folder) / FILE, Progress)
