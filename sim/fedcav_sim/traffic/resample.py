"""Samples in any order and at any rate, made into a trace of trips at one step.

The columns wait on disk and are read one at a time, so memory stays near 80 bytes a sample.
"""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
lazy import pandas as pd

from fedcav.errors import InputError
from fedcav_sim.traffic.bodies import USUAL_BODY, Body, kind_named
from fedcav_sim.traffic.fcd import Samples
from fedcav_sim.traffic.projection import Projection
from fedcav_sim.traffic.settings import MAX_COORDINATE_M, MAX_DURATION_S, Kind
from fedcav_sim.traffic.trace import ROW, TRIP, Trace, positions_m

_SUMO_MISSING = -1073741824
_ROWS_CHECKED = 200_000
_LONGEST_OWN_PERIOD_MS = 10_000
_MAX_SPEED_MPS = 100.0
_COLUMNS = {"time_s": "f8", "user": "i4", "x": "f8", "y": "f8", "angle_deg": "f4", "speed_mps": "f4"}


class _Spool:
    """The samples of one file, column by column, with each road user's id replaced by a number."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.users: dict[tuple[str, bool], int] = {}
        self.types: list[str] = []
        self.first_time_s = np.inf
        self.in_degrees = False

    def add(self, samples: Samples) -> None:
        self.first_time_s = min(self.first_time_s, samples.first_time_s)
        self.in_degrees |= samples.in_degrees
        placed = np.flatnonzero((np.abs(samples.x) < MAX_COORDINATE_M) & (np.abs(samples.y) < MAX_COORDINATE_M))
        codes = pd.factorize(samples.id[placed])[0] * 2 + samples.is_person[placed]
        _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
        numbers = np.array([self._number(samples, row) for row in placed[first]], np.int32)
        for name, dtype in _COLUMNS.items():
            column = numbers[inverse] if name == "user" else getattr(samples, name)[placed]
            with (self._folder / name).open("ab") as file:
                column.astype(dtype).tofile(file)

    def _number(self, samples: Samples, row: int) -> int:
        number = self.users.setdefault((samples.id[row], bool(samples.is_person[row])), len(self.users))
        if number == len(self.types):
            self.types.append(samples.type[row])
        return number

    def read(self, name: str) -> np.ndarray:
        return np.fromfile(self._folder / name, _COLUMNS[name])


def build_trace(
    parts: Iterable[Samples],
    origin: Path,
    scratch: Path,
    bodies: dict[str, Body],
    projection: Projection | None,
    begin_s: float | None = None,
) -> Trace:
    """`projection` is the map's, if it has one. `origin` is named in errors."""
    with TemporaryDirectory(dir=scratch) as folder:
        spool = _Spool(Path(folder))
        for samples in parts:
            spool.add(samples)
        if not spool.users:
            raise InputError(f"{origin}: no vehicle drives in the time simulated")
        begin_s = spool.first_time_s if begin_s is None else begin_s
        step_s, user, first_step, lengths, picked = _find_trips(spool, begin_s, origin)
        rows = np.empty(len(picked), ROW)
        for field, column in zip(ROW.names or (), ("x", "y", "angle_deg", "speed_mps"), strict=False):
            rows[field] = spool.read(column)[picked]
        del picked
    ends = np.cumsum(lengths)
    starts = ends - lengths
    if spool.in_degrees or _moves_in_degrees(rows, ends, step_s):
        if np.abs(rows["x_m"]).max() > 180 or np.abs(rows["y_m"]).max() > 90:
            raise InputError(f"{origin}: longitudes should be within ±180 and latitudes within ±90")
        if ((rows["x_m"] == 0) & (rows["y_m"] == 0)).any():
            raise InputError(
                f"{origin}: has rows at longitude 0, latitude 0, as a GPS without a fix writes. Remove them."
            )
        projection = projection or Projection.around(np.median(rows["x_m"]), np.median(rows["y_m"]))
        rows["x_m"], rows["y_m"] = projection.to_metres(rows["x_m"], rows["y_m"])
    _check_units(rows, ends, step_s, origin)
    _fill_motion(rows, starts, ends, step_s)
    round_as_sumo_prints(rows)

    names = list(spool.users)
    by_user = [body_of(type_id, name[1], bodies) for name, type_id in zip(names, spool.types, strict=True)]
    trips = np.empty(len(user), TRIP)
    trips["kind"] = np.array([body.kind for body in by_user])[user]
    trips["size_m"] = np.array([body[1:] for body in by_user])[user]
    trips["first_step"], trips["last_step"] = first_step, first_step + lengths - 1
    trips["from_m"], trips["to_m"] = positions_m(rows[starts]), positions_m(rows[ends - 1])
    order = np.array(sorted(range(len(trips)), key=lambda trip: (first_step[trip], names[user[trip]])))
    rows["trip"] = np.repeat(np.argsort(order), lengths)
    trips = trips[order]
    step = (np.arange(len(rows)) + np.repeat(first_step - starts, lengths)).astype(np.int32)
    by_step = np.lexsort((rows["trip"], step))
    for field in ROW.names or ():
        rows[field] = rows[field][by_step]
    offsets = np.concatenate([[0], np.cumsum(np.bincount(step))])
    return Trace(begin_s, step_s, rows, offsets, trips, [names[number][0] for number in user[order]], projection)


def body_of(type_id: str, is_person: bool, bodies: dict[str, Body]) -> Body:
    body = bodies.get(type_id.partition("@")[0]) or USUAL_BODY[kind_named(type_id)]
    return USUAL_BODY[Kind.PEDESTRIAN] if is_person and body.kind < Kind.PEDESTRIAN else body


def round_as_sumo_prints(rows: np.ndarray) -> None:
    """Round to two decimals, so that XML, CSV, Parquet and TraCI all give one trace."""
    for field in ("x_m", "y_m", "heading_deg", "speed_mps"):
        rows[field] = rows[field].astype(np.float64).round(2)
    rows["heading_deg"] %= 360


def _find_trips(
    spool: _Spool, begin_s: float, origin: Path
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The step; each trip's road user, first step and number of steps; and the sample for each step, trip by trip."""
    time_s = spool.read("time_s") - begin_s
    if time_s.max() > MAX_DURATION_S:
        raise InputError(f"{origin}: spans {time_s.max():,.0f} s; the limit is {MAX_DURATION_S:,} s (a week)")
    key = spool.read("user").astype(np.int64) << 32 | np.rint(time_s * 1000).astype(np.int64)  # user, then ms
    del time_s
    order = np.argsort(key, kind="stable").astype(np.int32)
    key = key[order]
    gap_ms = np.diff(key)
    for axis in "xy" if len(twice := np.flatnonzero(gap_ms == 0)) else "":
        column = spool.read(axis)
        if len(clash := twice[column[order[twice]] != column[order[twice + 1]]]):
            name, time = list(spool.users)[key[clash[0]] >> 32][0], begin_s + (key[clash[0]] & 0xFFFFFFFF) / 1000
            raise InputError(f"{origin}: '{name}' is in two places at {time:g} s")
    same_user = gap_ms < 1 << 31
    gaps_ms = gap_ms[same_user & (gap_ms > 0)]
    period_ms = int(np.partition(gaps_ms, (len(gaps_ms) - 1) // 2)[(len(gaps_ms) - 1) // 2]) if len(gaps_ms) else 1000
    del gaps_ms
    step_ms = period_ms * max(1, round(1000 / period_ms))
    # A gap is an absence when it is longer than this road user's own sampling period explains.
    user = (key[1:] >> 32).astype(np.int32)
    own_period_ms = np.full(len(spool.users), max(period_ms, _LONGEST_OWN_PERIOD_MS))
    np.minimum.at(own_period_ms, user, np.maximum(gap_ms, period_ms))
    breaks = np.flatnonzero(~same_user | (gap_ms > (own_period_ms * 3 // 2)[user]))
    del gap_ms, same_user, user
    first, last = np.concatenate([[0], breaks + 1]), np.concatenate([breaks, [len(key) - 1]])
    slack_ms = (period_ms - 1) // 2  # a sample this near to a step stands for it
    first_step = -((slack_ms - (key[first] & 0xFFFFFFFF)) // step_ms)
    lengths = ((key[last] & 0xFFFFFFFF) + period_ms - 1 - slack_ms) // step_ms - first_step + 1
    trip_user, first_step, lengths = (column[lengths > 0] for column in (key[first] >> 32, first_step, lengths))
    if not len(lengths):
        raise InputError(f"{origin}: no vehicle is present for a whole step of {step_ms / 1000:g} s")
    wanted = np.repeat((trip_user << 32) + (first_step - np.cumsum(lengths) + lengths) * step_ms + slack_ms, lengths)
    wanted += np.arange(len(wanted)) * step_ms
    return step_ms / 1000, trip_user, first_step, lengths, order[np.searchsorted(key, wanted, "right") - 1]


def _steps_taken(rows: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The move from each row to the next of its trip; a trip's last row repeats the move before it."""
    moves = []
    for axis in ("x_m", "y_m"):
        move = np.diff(rows[axis], append=0)
        move[ends - 1] = np.where(np.diff(ends, prepend=0) > 1, move[ends - 2], 0)
        moves.append(move.astype(np.float32))
    return moves[0], moves[1]


def _moves_in_degrees(rows: np.ndarray, ends: np.ndarray, step_s: float) -> bool:
    """SUMO calls longitude and latitude x and y. They give themselves away: nothing moves a centimetre a second."""
    if np.abs(rows["x_m"]).max() > 180 or np.abs(rows["y_m"]).max() > 90:
        return False
    moved = np.hypot(*_steps_taken(rows, ends))
    return bool(moved.any() and np.median(moved[moved > 0]) < 0.005 * step_s)


def _check_units(rows: np.ndarray, ends: np.ndarray, step_s: float, origin: Path) -> None:
    """Time in milliseconds, or speed in km/h or mph, shows when the speeds are set against the positions."""
    ends = ends[: 1 + np.searchsorted(ends, _ROWS_CHECKED)]
    moved_mps, stated_mps = np.hypot(*_steps_taken(rows[: ends[-1]], ends)) / step_s, rows["speed_mps"][: ends[-1]]
    moving = (moved_mps > 0) & (stated_mps > 1)
    if step_s >= 20 and (moved_mps > 0).sum() >= 20 and np.median(moved_mps[moved_mps > 0]) < 0.05:
        raise InputError(
            f"{origin}: samples are {step_s:g} s apart and nothing moves 5 cm a second. Is the time in ms?"
        )
    if moving.sum() >= 20 and not 0.5 < (ratio := np.median(stated_mps[moving] / moved_mps[moving])) < 2:
        raise InputError(
            f"{origin}: the speeds are {ratio:.3g} times what the positions and times give. "
            "Use metres, seconds and metres a second, or leave the speeds out."
        )


def _fill_motion(rows: np.ndarray, starts: np.ndarray, ends: np.ndarray, step_s: float) -> None:
    """Work out from the positions any heading or speed that the file lacks."""
    no_heading, no_speed = (~(np.abs(rows[field]) < -_SUMO_MISSING) for field in ("heading_deg", "speed_mps"))
    if not (no_heading.any() or no_speed.any()):
        return
    east_m, north_m = _steps_taken(rows, ends)
    speed_mps = np.hypot(east_m, north_m) / step_s
    speed_mps[speed_mps > _MAX_SPEED_MPS] = 0  # a teleport
    rows["speed_mps"][no_speed] = speed_mps[no_speed]
    known = speed_mps > 0.1
    known[starts] = True
    last_known = np.maximum.accumulate(np.where(known, np.arange(len(rows)), 0))  # standing keeps the heading
    rows["heading_deg"][no_heading] = np.degrees(np.arctan2(east_m, north_m))[last_known[no_heading]]
