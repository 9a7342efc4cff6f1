"""Samples in any order and at any rate, made into a trace of trips at one step."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from fedcav.errors import InputError
from fedcav_sim.traffic.fcd import Samples
from fedcav_sim.traffic.position_fixes import OTHER_USER_MS, TIME_BITS, TIME_MASK, Fixes, gather_fixes
from fedcav_sim.traffic.projection import Projection
from fedcav_sim.traffic.settings import MAX_DURATION_S
from fedcav_sim.traffic.trace import ROW, TRIP, Trace, positions_m
from fedcav_sim.traffic.vehicle_types import VehicleType, vehicle_type_of

MAX_INTERPOLATED_ROWS = 100_000_000
_ROWS_AT_ONCE = 1 << 18
_MAX_SPEED_MPS = 100.0  # anything faster is a teleport
_LONGEST_SUMO_PERIOD_MS = 10_000
_LONGEST_LOG_PERIOD_MS = 300_000
_BRIDGED_MS = 60_000
_BRIDGED_PERIODS = 3.5


class _Spans(NamedTuple):
    """The trips, as columns of equal length, in the order of their fixes."""

    first_fix: np.ndarray
    last_fix: np.ndarray
    first_step: np.ndarray
    steps: np.ndarray


def build_trace(
    parts: Iterable[Samples],
    origin: Path,
    scratch: Path,
    vehicle_types: dict[str, VehicleType],
    projection: Projection | None,
    begin_s: float | None = None,
    *,
    duration_s: float | None = None,
    max_gap_s: float | None = None,
) -> Trace:
    """The trace of these samples, as far as `duration_s`.

    Args:
        origin: The file to name in errors and notes.
        scratch: A folder for temporary files.
        projection: The map's, if it has one.
        begin_s: Given only for our own run of SUMO, whose trace keeps the step that a live run would have.
        max_gap_s: See `TrafficSettings`.
    """
    fixes = gather_fixes(parts, origin, scratch, projection, begin_s)
    step_ms = _step_ms(fixes, is_recorded=begin_s is None)
    end_ms = 1000 * (duration_s or MAX_DURATION_S + 1)
    spans = _spans(fixes, _trip_ends(fixes, max_gap_s, end_ms, origin), step_ms, end_ms)
    if not len(spans.steps):
        raise InputError(f"{origin}: no vehicle drives in the first {end_ms / 1000:g} s")
    if spans.steps.sum() > max(MAX_INTERPOLATED_ROWS, len(fixes.key)):
        raise InputError(
            f"{origin}: gives {spans.steps.sum():,} positions at one a second, and the limit is "
            f"{MAX_INTERPOLATED_ROWS:,}. Set a shorter duration_s."
        )
    rows = _interpolate(fixes, spans, step_ms)
    user = fixes.key[spans.first_fix] >> TIME_BITS
    del fixes.key, fixes.x_m, fixes.y_m, fixes.heading_deg, fixes.speed_mps  # sorting the rows needs the room
    ends = np.cumsum(spans.steps)
    starts = ends - spans.steps
    _fill_motion(rows, starts, ends, step_ms / 1000)
    round_as_sumo_prints(rows)

    by_user = [vehicle_type_of(name, is_person, vehicle_types) for name, is_person in fixes.types]
    trips = np.empty(len(user), TRIP)
    trips["kind"] = np.array([vehicle_type.kind for vehicle_type in by_user])[user]
    trips["size_m"] = np.array([vehicle_type[1:] for vehicle_type in by_user])[user]
    trips["first_step"] = spans.first_step
    trips["last_step"] = spans.first_step + spans.steps - 1
    trips["from_m"] = positions_m(rows[starts])
    trips["to_m"] = positions_m(rows[ends - 1])
    order = np.array(sorted(range(len(trips)), key=lambda trip: (spans.first_step[trip], fixes.users[user[trip]])))
    rows["trip"] = np.repeat(np.argsort(order), spans.steps)
    step = (np.arange(len(rows)) + np.repeat(spans.first_step - starts, spans.steps)).astype(np.int32)
    by_step = np.lexsort((rows["trip"], step))
    for field in ROW.names or ():
        rows[field] = rows[field][by_step]
    return Trace(
        begin_s=fixes.begin_s,
        step_s=step_ms / 1000,
        rows=rows,
        offsets=np.concatenate([[0], np.cumsum(np.bincount(step))]),
        trips=trips[order],
        ids=[fixes.users[number][0] for number in user[order]],
        projection=fixes.projection,
        ids_are_vehicles=not fixes.by_sumo,
        notes=fixes.notes,
    )


def round_as_sumo_prints(rows: np.ndarray) -> None:
    """Round to two decimals, so that XML, CSV, Parquet and TraCI all give one trace."""
    for field in ("x_m", "y_m", "heading_deg", "speed_mps"):
        rows[field] = rows[field].astype(np.float64).round(2)
    rows["heading_deg"] %= 360


def _step_ms(fixes: Fixes, is_recorded: bool) -> int:
    """The trace's step: a second, or the nearest whole number of sampling periods if that needs no interpolation."""
    whole_periods_ms = fixes.period_ms * max(1, round(1000 / fixes.period_ms))
    if not is_recorded or (fixes.by_sumo and fixes.period_ms <= 1000):
        return whole_periods_ms
    moves = (np.diff(fixes.x_m) != 0) | (np.diff(fixes.y_m) != 0)
    return 1000 if (moves & (np.diff(fixes.key) < OTHER_USER_MS)).any() else whole_periods_ms


def _trip_ends(fixes: Fixes, max_gap_s: float | None, end_ms: float, origin: Path) -> np.ndarray:
    """The fixes at which a trip ends, but for the last. A note counts the gaps that were bridged instead.

    SUMO lists every vehicle that is on the road, so there any gap is an absence. A GPS receiver misses fixes.
    A table in metres may be either, so there a vehicle that returns to the very spot where it vanished was parked.
    """
    gap_ms = np.diff(fixes.key)
    user = (fixes.key[:-1] >> TIME_BITS).astype(np.int32)
    period_ms = _own_periods_ms(fixes, user, gap_ms)
    gaps = np.flatnonzero(gap_ms > (1.5 * period_ms)[user])
    gap_ms = gap_ms[gaps]
    moved_m = fixes.distance_m(gaps, gaps + 1)
    if max_gap_s is not None or fixes.by_sumo:
        longest_ms = 1000 * (max_gap_s or 0)
    else:
        own_period_ms = period_ms[user[gaps]]
        is_parked = (moved_m == 0) & (gap_ms > 2.5 * own_period_ms) & (not fixes.in_degrees)
        longest_ms = np.where(is_parked, 0, np.maximum(_BRIDGED_MS, _BRIDGED_PERIODS * own_period_ms))
    is_bridged = (gap_ms <= longest_ms) & (moved_m <= _MAX_SPEED_MPS * gap_ms / 1000)
    in_run = (gap_ms < OTHER_USER_MS) & ((fixes.key[gaps] & TIME_MASK) < end_ms)
    if len(bridged_ms := gap_ms[in_run & is_bridged]):
        counted = f"{len(bridged_ms):,}, the longest of {bridged_ms.max() / 1000:g} s"
        fixes.notes.append(f"Gaps in {origin.name} bridged by a straight line: {counted}.")
    if not fixes.by_sumo and (ended := (in_run & ~is_bridged).sum()):
        fixes.notes.append(f"Gaps in {origin.name} too long to bridge, each of which ends a trip: {ended:,}.")
    return gaps[~is_bridged]


def _own_periods_ms(fixes: Fixes, user: np.ndarray, gap_ms: np.ndarray) -> np.ndarray:
    """Each road user's sampling period, which may be longer than that of most."""
    if fixes.by_sumo:
        shortest_ms = np.full(len(fixes.users), _LONGEST_SUMO_PERIOD_MS)
        np.minimum.at(shortest_ms, user, gap_ms)
        return np.maximum(shortest_ms, fixes.period_ms)
    is_own = gap_ms < OTHER_USER_MS
    own = pd.Series(gap_ms[is_own]).groupby(user[is_own]).agg(["median", "size"])
    median_ms = own["median"][own["size"] >= 3].reindex(range(len(fixes.users)), fill_value=0).to_numpy()
    return np.maximum(np.minimum(median_ms, _LONGEST_LOG_PERIOD_MS), fixes.period_ms)


def _spans(fixes: Fixes, trip_ends: np.ndarray, step_ms: int, end_ms: float) -> _Spans:
    first_fix = np.concatenate([[0], trip_ends + 1])
    last_fix = np.concatenate([trip_ends, [len(fixes.key) - 1]])
    grain_ms = min(fixes.period_ms, step_ms)  # a trip reaches half of this beyond each of its ends
    first_step = -(((grain_ms - 1) // 2 - (fixes.key[first_fix] & TIME_MASK)) // step_ms)
    end_step = ((fixes.key[last_fix] & TIME_MASK) + grain_ms // 2) // step_ms + 1
    steps = np.minimum(end_step, int(np.ceil(end_ms / step_ms))) - first_step
    return _Spans(*(column[steps > 0] for column in (first_fix, last_fix, first_step, steps)))


def _interpolate(fixes: Fixes, spans: _Spans, step_ms: int) -> np.ndarray:
    """A `ROW` for each step, trip by trip. Only those near a fix get its heading and speed."""
    ends = np.cumsum(spans.steps)
    rows = np.empty(ends[-1], ROW)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        block = rows[start : start + _ROWS_AT_ONCE]
        row = start + np.arange(len(block))
        trip = np.searchsorted(ends, row, "right")
        step = spans.first_step[trip] + spans.steps[trip] + row - ends[trip]
        key = (fixes.key[spans.first_fix[trip]] & ~TIME_MASK) + step * step_ms
        before = (np.searchsorted(fixes.key, key, "right") - 1).clip(spans.first_fix[trip], spans.last_fix[trip])
        after = np.minimum(before + 1, spans.last_fix[trip])
        gap_ms = np.maximum(fixes.key[after] - fixes.key[before], 1)
        share = ((key - fixes.key[before]) / gap_ms).clip(0, 1)
        share[fixes.distance_m(before, after) > _MAX_SPEED_MPS * gap_ms / 1000] = 0
        for field, known in (("x_m", fixes.x_m), ("y_m", fixes.y_m)):
            block[field] = known[before] + share * (known[after] - known[before])
        nearest = np.where(share > 0.5, after, before)
        is_near = 2 * np.abs(key - fixes.key[nearest]) <= step_ms
        for field, known in (("heading_deg", fixes.heading_deg), ("speed_mps", fixes.speed_mps)):
            block[field] = np.where(is_near, known[nearest], np.nan)
    return rows


def _moves_m(axis_m: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The move from each row to the next of its trip; a trip's last row repeats the move before it."""
    move_m = np.diff(axis_m, append=0)
    move_m[ends - 1] = np.where(np.diff(ends, prepend=0) > 1, move_m[np.maximum(ends - 2, 0)], 0)
    return move_m.astype(np.float32)


def _fill_motion(rows: np.ndarray, starts: np.ndarray, ends: np.ndarray, step_s: float) -> None:
    """Work out from the positions any heading or speed that the rows lack."""
    no_heading = np.isnan(rows["heading_deg"])
    no_speed = np.isnan(rows["speed_mps"])
    if not (no_heading.any() or no_speed.any()):
        return
    east_m, north_m = (_moves_m(rows[axis], ends) for axis in ("x_m", "y_m"))
    speed_mps = np.hypot(east_m, north_m) / step_s
    speed_mps[speed_mps > _MAX_SPEED_MPS] = 0
    rows["speed_mps"][no_speed] = speed_mps[no_speed]
    heading_deg = np.where(no_heading, np.degrees(np.arctan2(east_m, north_m)), rows["heading_deg"])
    known = ~no_heading | (speed_mps > 0.1)  # standing keeps the heading
    known[starts] = True
    rows["heading_deg"] = heading_deg[np.maximum.accumulate(np.where(known, np.arange(len(rows)), 0))]
