"""A file's samples, sorted by road user and time, in metres, with one for each moment.

The columns wait on disk and are sorted one at a time, so memory stays near 80 bytes a sample.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
lazy import pandas as pd

from fedcav.errors import InputError
from fedcav_sim.traffic.fcd import Samples
from fedcav_sim.traffic.projection import Projection
from fedcav_sim.traffic.settings import MAX_COORDINATE_M, MAX_DURATION_S

TIME_BITS = 32
TIME_MASK = (1 << TIME_BITS) - 1
OTHER_USER_MS = 1 << 31
"""Two keys are at least this far apart only if they are of different road users."""
_SUMO_MISSING = -1073741824
_MOVES_CHECKED = 200_000
_FEWEST_MOVES = 20
_SAME_MOMENT_MPS = 40.0
_COLUMNS = {"time_s": "f8", "user": "i4", "x": "f8", "y": "f8", "angle_deg": "f4", "speed_mps": "f4"}


@dataclass
class Fixes:
    """The known positions of all road users, as columns of equal length. An unknown heading or speed is NaN."""

    key: np.ndarray
    """The road user's number, shifted left by `TIME_BITS`, plus the milliseconds since `begin_s`. It rises."""
    x_m: np.ndarray
    y_m: np.ndarray
    heading_deg: np.ndarray
    speed_mps: np.ndarray
    begin_s: float
    period_ms: int
    """The median time between two fixes of a road user."""
    users: list[tuple[str, bool]]
    """Each road user's id, and whether it is a person."""
    types: list[tuple[str, bool]]
    """The name of each one's vehicle type, and whether it is a person."""
    by_sumo: bool
    """The samples are SUMO's FCD output."""
    projection: Projection | None = None
    in_degrees: bool = False
    """The file gave longitude and latitude."""
    notes: list[str] = field(default_factory=list)

    def distance_m(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        return np.hypot(self.x_m[later] - self.x_m[earlier], self.y_m[later] - self.y_m[earlier])


class _ColumnFiles:
    """The samples of one file, column by column, with each road user's id replaced by a number."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.users: dict[tuple[str, bool], int] = {}
        self.types: list[tuple[str, bool]] = []
        self.first_time_s = np.inf
        self.in_degrees = False
        self.by_sumo = False
        self.without_position = 0

    def add(self, samples: Samples) -> None:
        self.first_time_s = min(self.first_time_s, samples.first_time_s)
        self.in_degrees |= samples.in_degrees
        self.by_sumo |= samples.by_sumo
        placed = np.flatnonzero((np.abs(samples.x) < MAX_COORDINATE_M) & (np.abs(samples.y) < MAX_COORDINATE_M))
        self.without_position += len(samples.x) - len(placed)
        codes = pd.factorize(samples.id[placed])[0] * 2 + samples.is_person[placed]
        _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
        numbers = np.array([self._number(samples, row) for row in placed[first]], np.int32)
        for name, dtype in _COLUMNS.items():
            column = numbers[inverse] if name == "user" else getattr(samples, name)[placed]
            with (self._folder / name).open("ab") as file:
                column.astype(dtype).tofile(file)

    def _number(self, samples: Samples, row: int) -> int:
        is_person = bool(samples.is_person[row])
        number = self.users.setdefault((samples.id[row], is_person), len(self.users))
        if number == len(self.types):
            self.types.append((samples.type[row], is_person))
        return number

    def read(self, name: str) -> np.ndarray:
        return np.fromfile(self._folder / name, _COLUMNS[name])


def gather_fixes(
    parts: Iterable[Samples], origin: Path, scratch: Path, projection: Projection | None, begin_s: float | None
) -> Fixes:
    """The fixes of a file, checked. `projection` is the map's, if it has one. `origin` is named in errors."""
    with TemporaryDirectory(dir=scratch) as folder:
        columns = _ColumnFiles(Path(folder))
        for samples in parts:
            columns.add(samples)
        if not columns.users:
            raise InputError(f"{origin}: no vehicle drives in the time simulated")
        fixes = _sorted(columns, columns.first_time_s if begin_s is None else begin_s, origin)
    fixes.projection = projection
    if not fixes.by_sumo:
        _refuse_row_numbers(fixes, origin)
        if columns.without_position:
            fixes.notes.append(f"Rows of {origin.name} left out for having no position: {columns.without_position:,}.")
    fixes.in_degrees = columns.in_degrees or _moves_in_degrees(fixes)
    if fixes.in_degrees:
        _project(fixes, origin)
    _merge_repeats(fixes, origin)
    _check_units(fixes, origin)
    return fixes


def _sorted(columns: _ColumnFiles, begin_s: float, origin: Path) -> Fixes:
    time_s = columns.read("time_s") - begin_s
    if time_s.max() > MAX_DURATION_S:
        raise InputError(f"{origin}: spans {time_s.max():,.0f} s; the limit is {MAX_DURATION_S:,} s (a week)")
    key = columns.read("user").astype(np.int64) << TIME_BITS | np.rint(time_s * 1000).astype(np.int64)
    del time_s
    order = np.argsort(key, kind="stable").astype(np.int32)
    key = key[order]
    gaps_ms = np.diff(key)
    gaps_ms = gaps_ms[(gaps_ms > 0) & (gaps_ms < OTHER_USER_MS)]
    period_ms = int(np.quantile(gaps_ms, 0.5, method="lower")) if len(gaps_ms) else 1000
    del gaps_ms
    x, y, heading_deg, speed_mps = (columns.read(name)[order] for name in ("x", "y", "angle_deg", "speed_mps"))
    for column in (heading_deg, speed_mps):
        column[np.abs(column) >= -_SUMO_MISSING] = np.nan
    users = list(columns.users)
    return Fixes(key, x, y, heading_deg, speed_mps, begin_s, period_ms, users, columns.types, columns.by_sumo)


def _refuse_row_numbers(fixes: Fixes, origin: Path) -> None:
    if len(fixes.users) == len(fixes.key) and np.ptp(fixes.key & TIME_MASK):
        raise InputError(
            f"{origin}: no id occurs twice, so that column seems to number the rows. "
            "Name the vehicle's column with traffic.columns.id."
        )


def _moves(fixes: Fixes) -> tuple[np.ndarray, np.ndarray]:
    """A sample of the fixes, and the distance covered each second from there to a fix about a second or more later."""
    lag = max(1, round(1000 / fixes.period_ms))
    earlier = np.arange(0, len(fixes.key) - lag, 1 + len(fixes.key) // _MOVES_CHECKED)
    taken_ms = fixes.key[earlier + lag] - fixes.key[earlier]
    is_usual = (taken_ms > 0) & (taken_ms <= 1.5 * lag * fixes.period_ms)
    earlier = earlier[is_usual]
    pace = fixes.distance_m(earlier, earlier + lag) * 1000 / taken_ms[is_usual]
    return earlier[pace > 0], pace[pace > 0]


def _could_be_degrees(fixes: Fixes) -> bool:
    return bool(np.abs(fixes.x_m).max() <= 180 and np.abs(fixes.y_m).max() <= 90)


def _moves_in_degrees(fixes: Fixes) -> bool:
    """Whether x and y are longitude and latitude, as SUMO may write them. Then nothing moves 5 mm a second."""
    _, pace = _moves(fixes)
    return _could_be_degrees(fixes) and len(pace) > 0 and bool(np.median(pace) < 0.005)


def _project(fixes: Fixes, origin: Path) -> None:
    if not _could_be_degrees(fixes):
        raise InputError(f"{origin}: longitudes should be within ±180 and latitudes within ±90")
    if ((fixes.x_m == 0) & (fixes.y_m == 0)).any():
        raise InputError(
            f"{origin}: has rows at longitude 0, latitude 0, as a GPS without a fix writes. "
            "Remove them, or head the columns lon and lat."
        )
    fixes.projection = fixes.projection or Projection.around(np.median(fixes.x_m), np.median(fixes.y_m))
    fixes.x_m, fixes.y_m = fixes.projection.to_metres(fixes.x_m, fixes.y_m)


def _merge_repeats(fixes: Fixes, origin: Path) -> None:
    """Replace the fixes that a coarse clock gave one time by their mean position."""
    is_new = np.diff(fixes.key, prepend=-1) > 0
    repeats = np.flatnonzero(~is_new)
    if not len(repeats):
        return
    apart_m = fixes.distance_m(repeats - 1, repeats)
    if (is_far := apart_m > _SAME_MOMENT_MPS * max(1, fixes.period_ms / 1000)).any():
        key = fixes.key[repeats[is_far][0]]
        name, _ = fixes.users[key >> TIME_BITS]
        raise InputError(
            f"{origin}: '{name}' is in two places at {(key & TIME_MASK) / 1000:g} s from the start, "
            f"{apart_m[is_far][0]:,.0f} m apart. If another column names the vehicle, set traffic.columns.id."
        )
    first = np.flatnonzero(is_new)
    counts = np.diff(first, append=len(is_new))
    fixes.x_m = np.add.reduceat(fixes.x_m, first) / counts
    fixes.y_m = np.add.reduceat(fixes.y_m, first) / counts
    fixes.key = fixes.key[first]
    fixes.heading_deg = fixes.heading_deg[first]
    fixes.speed_mps = fixes.speed_mps[first]
    fixes.notes.append(f"Rows of {origin.name} averaged with another of the same id and time: {len(repeats):,}.")


def _check_units(fixes: Fixes, origin: Path) -> None:
    """Refuse time in milliseconds, and catch speed in km/h or mph, by comparing speeds with positions."""
    earlier, moved_mps = _moves(fixes)
    if fixes.period_ms >= 20_000 and len(moved_mps) >= _FEWEST_MOVES and np.quantile(moved_mps, 0.99) < 0.05:
        raise InputError(
            f"{origin}: samples are {fixes.period_ms / 1000:g} s apart and nothing moves 5 cm a second. "
            "Is the time in ms? Then head it time_ms, or set traffic.columns.time_ms."
        )
    stated_mps = fixes.speed_mps[earlier]
    ratios = (stated_mps / moved_mps)[stated_mps > 1]
    if len(ratios) < _FEWEST_MOVES:
        return
    ratio = np.median(ratios)
    finding = f"are {ratio:.3g} times what the positions and times give"
    if fixes.in_degrees and not fixes.by_sumo and 1.5 < ratio < 10:  # degrees leave no doubt about the distances
        fixes.speed_mps.fill(np.nan)
        fixes.notes.append(f"The speeds in {origin.name} {finding}, so they were worked out from those instead.")
    elif not 0.5 < ratio < 2:
        advice = "Use metres, seconds and metres a second, or leave the speeds out."
        raise InputError(f"{origin}: the speeds {finding}. {advice}")
