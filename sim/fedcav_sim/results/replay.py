"""A run as it unfolded: where each vehicle was, what it did and through which site. It is kept in one file."""

import zlib
from annotationlib import get_annotations
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import pandas as pd

from fedcav.errors import InputError, reading
from fedcav_sim.results.packing import Arrays, pack, unpack
from fedcav_sim.results.static_map import StaticMap

FILE = "replay.bin"
_FORMAT = 1
_PHASES = {"downloading": "download_s", "training": "train_s", "uploading": "upload_s"}


@dataclass
class Changes:
    """A row whenever a vehicle's state or site changes, by vehicle and then by time. Each vehicle has one at 0 s."""

    states: list[str]
    vehicle: np.ndarray
    time_s: np.ndarray
    state: np.ndarray
    """An index into `states`."""
    site: np.ndarray
    """A row of sites.csv, or -1 for none."""

    @classmethod
    def from_attempts(cls, attempts: pd.DataFrame, vehicles: int) -> Changes:
        """Return the changes of a run that has no replay. Outside its attempts a vehicle waits."""
        lasted_s = attempts[list(_PHASES.values())].to_numpy(float)
        times_s = attempts[["start_s"]].to_numpy(float) + np.pad(lasted_s.cumsum(axis=1), ((0, 0), (1, 0)))
        times_s = np.minimum(times_s.round(6), attempts[["end_s"]].to_numpy(float))
        vehicle = np.concatenate([np.arange(vehicles), attempts["vehicle"].to_numpy(int).repeat(4)]).astype(np.int32)
        time_s = np.concatenate([np.zeros(vehicles), times_s.ravel()])
        state = np.concatenate([np.zeros(vehicles), np.tile([1, 2, 3, 0], len(attempts))]).astype(np.uint8)
        order = np.lexsort((time_s, vehicle))
        return cls(["waiting", *_PHASES], vehicle[order], time_s[order], state[order], np.full_like(vehicle, -1))

    def rows_at(self, time_s: float) -> np.ndarray:
        """Return each vehicle's row that holds at this time."""
        so_far = np.bincount(self.vehicle, self.time_s <= time_s).astype(int)
        return self.vehicle.searchsorted(np.arange(len(so_far))) + so_far - 1

    def until_s(self, end_s: float) -> np.ndarray:
        """Return when each row stops holding."""
        is_last = np.append(self.vehicle[1:] != self.vehicle[:-1], True)
        return np.where(is_last, end_s, np.roll(self.time_s, -1))

    def mean_counts(self, edges_s: np.ndarray) -> np.ndarray:
        """Return, for each state, the mean number of vehicles in it between each edge and the next."""
        until_s = self.until_s(edges_s[-1])

        def elapsed_s(moments_s: np.ndarray) -> np.ndarray:
            """Return, for each edge, the sum of the times since the moments before it."""
            bins = edges_s.searchsorted(moments_s)
            counts, sums_s = (np.bincount(bins, weights, len(edges_s) + 1)[:-1] for weights in (None, moments_s))
            return counts.cumsum() * edges_s - sums_s.cumsum()

        masks = [self.state == state for state in range(len(self.states))]
        spent_s = [elapsed_s(self.time_s[mask]) - elapsed_s(until_s[mask]) for mask in masks]
        return np.diff(spent_s) / np.diff(edges_s)


@dataclass
class Tracks:
    """The fleet's positions every `period_s`, from 0 s."""

    period_s: float
    origin_m: list[float]
    unit_m: float
    grid: np.ndarray
    """x and y × vehicle × frame, in units from the origin. 0 is a vehicle that has not driven yet."""
    driving: np.ndarray
    """Vehicle × frame."""
    version: np.ndarray

    def positions_m(self, vehicles: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """Return x and y of each vehicle in its frame, or NaN if it has not driven yet."""
        grid = self.grid[:, vehicles, frames].T
        return np.where(grid > 0, grid * self.unit_m + self.origin_m, np.nan)

    def frame_at(self, times_s: np.ndarray | float) -> np.ndarray:
        """Return the latest frame at each of these times."""
        return np.minimum(np.asarray(times_s) / self.period_s + 1e-9, len(self.version) - 1).astype(int)

    def at(self, vehicles: np.ndarray, times_s: np.ndarray | float) -> np.ndarray:
        """Return where the vehicles were in the frame before, or in the next if a trip began between the two."""
        before = self.frame_at(times_s)
        after = self.frame_at(np.asarray(times_s) + self.period_s * (1 - 1e-6))
        began = self.driving[vehicles, after] > self.driving[vehicles, before]
        return self.positions_m(vehicles, np.where(began, after, before))


@dataclass
class Flows:
    """The transfers under way every `period_s`, in order of time."""

    period_s: float
    time_s: np.ndarray
    vehicle: np.ndarray
    peer: np.ndarray
    """The vehicle that receives it, or -1."""
    upward: np.ndarray
    rate: np.ndarray
    """100 × log2(1 + bit/s), which is true to 0.35 %."""


@dataclass
class Replay:
    """The content of replay.bin."""

    atlas: StaticMap
    """The static map. The file stores it under this name."""
    changes: Changes
    tracks: Tracks
    flows: Flows


def pack_parts(parts: dict[str, object], arrays: Arrays | None = None, **facts: object) -> bytes:
    """Return the parts as one blob, with each attribute of each under `part.attribute`."""
    values = {f"{name}.{key}": value for name, part in parts.items() for key, value in vars(part).items()}
    found = {key: values.pop(key) for key in list(values) if isinstance(values[key], np.ndarray)}
    return pack({"format": _FORMAT} | values | facts, found | (arrays or {}))


def load_parts[T](path: Path, whole: type[T]) -> T | None:
    """Read what `pack_parts` made of a dataclass of parts, if the file exists. What it lacks takes its default."""
    if not path.exists():
        return None
    with reading(path, zlib.error, ValueError, KeyError, TypeError):
        facts, arrays = unpack(path.read_bytes())
        if facts["format"] != _FORMAT:
            raise InputError(f"{path}: has format {facts['format']}; this release reads {_FORMAT}")
        values = facts | arrays
        parts = {}
        for name, kind in get_annotations(whole).items():
            keys = {own.name: f"{name}.{own.name}" for own in fields(kind)}
            parts[name] = kind(**{own: values[key] for own, key in keys.items() if key in values})
    return whole(**parts)


def load_replay(folder: str | Path) -> Replay | None:
    """Read a run's replay.bin. Returns None for a run that had no traffic."""
    return load_parts(Path(folder) / FILE, Replay)
