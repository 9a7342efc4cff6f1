"""Rates that the user brings: a constant, a time series, or a map made from a drive test."""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from fedcav.errors import InputError, read_text
from fedcav.seeds import stream
from fedcav_sim.radio.environment import RadioEnvironment, Scene
from fedcav_sim.radio.link import NO_SITE, Flow, Link
from fedcav_sim.radio.settings import MeasuredSettings
from fedcav_sim.radio.sites import Sites, table_positions_m
from fedcav_sim.traffic.tables import POSITION_COLUMNS, Rows, TableFormat, has_position, read_whole_table

type RateSource = Callable[[Scene], np.ndarray]
"""The rate in bit/s of each listening vehicle, over one step."""

_BPS_PER_UNIT = {"bps": 1.0, "kbps": 1e3, "mbps": 1e6, "mibps": 2.0**20}
_COLUMNS = {
    **POSITION_COLUMNS,
    "time_s": ("time_s", "t_s", "seconds", "time_seconds"),
    "time_ms": ("time_ms", "t_ms"),
    **{
        unit: [prefix + one for prefix in ("rate_", "throughput_", "") for one in (unit, unit.replace("bps", "bit_s"))]
        for unit in _BPS_PER_UNIT
    },
}
_MAHIMAHI_PACKET_BITS = 8 * 1500
_FEWEST_MAHIMAHI_LINES = 50
_NEAREST_SAMPLES = 5


class Measured(Link):
    """The link whose rates the user gives in `network.measured`. It has one site, which stands nowhere."""

    def __init__(self, settings: MeasuredSettings, environment: RadioEnvironment) -> None:
        super().__init__("measured", settings, Sites(["measured"], np.full((1, 2), np.nan)))
        self.metered = settings.metered
        self.shares_band = settings.shared
        self._sources = [_source(given, settings, environment) for given in (settings.down or settings.up, settings.up)]

    def update(self, scene: Scene, busy: np.ndarray) -> None:
        rates_bps = self.by_vehicle(scene.listening, np.column_stack([source(scene) for source in self._sources]))
        self.site = np.where(rates_bps.any(axis=1), 0, NO_SITE)
        self._rates_bps = rates_bps.T
        self._turn_bps = self._rates_bps.tolist()

    def use_mean_rates(self) -> None:
        self._sources = [source.mean if isinstance(source, _Replay) else source for source in self._sources]

    def has_no_rate(self) -> np.ndarray:
        return self._rates_bps == 0

    def queue_of(self, flow: Flow) -> Hashable:
        return flow.upward, None if self.shares_band else flow.vehicle

    def lone_bps(self, vehicles: np.ndarray, upward: bool) -> np.ndarray:
        return self._rates_bps[int(upward), vehicles]

    def upload_bps(
        self, vehicles: np.ndarray, band_share: np.ndarray, power_share: np.ndarray, fading: np.ndarray
    ) -> np.ndarray:
        return band_share * self.lone_bps(vehicles, True)

    def turn_bps(self, upward: bool) -> list[float]:
        return self._turn_bps[upward]


def _source(given: float | Path, settings: MeasuredSettings, environment: RadioEnvironment) -> RateSource:
    if not isinstance(given, Path):
        return lambda scene: np.full(len(scene.listening), given * 1e6)
    if given.suffix.lower() not in (".gz", ".parquet") and re.match(r"\s*\d+[ \t]*(\n|$)", text := read_text(given)):
        times_s, carried_bits = _mahimahi(given, text)
    else:

        def is_enough(names: set[str]) -> bool:
            return bool(names & _BPS_PER_UNIT.keys()) and (bool(names & {"time_s", "time_ms"}) or has_position(names))

        needs = "a rate and its unit (such as rate_mbps), and time_s, time_ms, x and y, or lon and lat"
        rows = read_whole_table(given, TableFormat(_COLUMNS, is_enough, needs))
        unit = next(unit for unit in _BPS_PER_UNIT if unit in rows)
        if re.search(r"(?<![A-Z])[kKM]?i?B(ps|/s)", rows.headings[unit]):
            raise InputError(f"{given}: '{rows.headings[unit]}' is in bytes. Give bits a second, such as rate_mbps.")
        rates_bps = rows.numbers(unit, low=0) * _BPS_PER_UNIT[unit]
        if has_position(set(rows.cells)):
            return _rate_map(rows, rates_bps, settings.reach_m, environment)
        times_s, carried_bits = _series(rows, rates_bps)
    return _Replay(times_s, carried_bits, settings.stagger, environment)


@dataclass(frozen=True)
class _Replay:
    """A time series of rates, which each vehicle plays in a loop."""

    times_s: np.ndarray
    carried_bits: np.ndarray
    stagger: bool
    environment: RadioEnvironment

    def __call__(self, scene: Scene) -> np.ndarray:
        step_s = self.environment.trace.step_s
        period_s = self.times_s[-1]
        draws = stream(self.environment.seed, "replay").random(len(scene.fleet_m))
        offsets_s = draws[scene.listening] * period_s * self.stagger
        laps, within_s = np.divmod(offsets_s + np.array([[0], [step_s]]) + scene.time_s, period_s)
        before, after = np.interp(within_s, self.times_s, self.carried_bits)
        return np.maximum((laps[1] - laps[0]) * self.carried_bits[-1] + after - before, 0) / step_s

    def mean(self, scene: Scene) -> np.ndarray:
        return np.full(len(scene.listening), self.carried_bits[-1] / self.times_s[-1])


def _mahimahi(path: Path, text: str) -> tuple[np.ndarray, np.ndarray]:
    """The times of a Mahimahi trace and the bits carried by each. A line is a millisecond that passes a packet."""
    stamps_ms: list[int] = []
    for number, line in enumerate(text.split("\n"), 1):
        if stamp := line.strip():
            if not re.fullmatch("[0-9]{1,12}", stamp) or (stamps_ms and int(stamp) < stamps_ms[-1]):
                raise InputError(f"{path}, line {number}: a Mahimahi trace holds whole milliseconds that never fall")
            stamps_ms.append(int(stamp))
    if len(stamps_ms) < _FEWEST_MAHIMAHI_LINES:
        raise InputError(f"{path}: too short for a Mahimahi trace. A table of rates needs a header: time_s,rate_mbps")
    ends_ms, packets = np.unique(np.maximum(stamps_ms, 1), return_counts=True)
    after = packets.cumsum()
    times_ms = np.concatenate([[0], np.column_stack([ends_ms - 1, ends_ms]).ravel()])
    carried = np.concatenate([[0], np.column_stack([after - packets, after]).ravel()])
    return times_ms / 1000, carried * _MAHIMAHI_PACKET_BITS


def _series(rows: Rows, rates_bps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The times of a table of rates, and the bits carried by each.

    A rate holds until the next time, and the last for as long as the one before it. Rows of one time are averaged.
    """
    time = "time_s" if "time_s" in rows else "time_ms"
    times = rows.numbers(time, high=1e13)
    rows.refuse(np.diff(times, prepend=times[0]) < 0, time, "is before the row above")
    times, moment = np.unique(times, return_inverse=True)
    rates_bps = np.bincount(moment, rates_bps) / np.bincount(moment)
    spans_s = np.diff(times) / (1 if time == "time_s" else 1000)
    spans_s = np.append(spans_s, spans_s[-1] if len(spans_s) else 1)
    return np.concatenate([[0], spans_s.cumsum()]), np.concatenate([[0], (spans_s * rates_bps).cumsum()])


def _rate_map(rows: Rows, rates_bps: np.ndarray, reach_m: float, environment: RadioEnvironment) -> RateSource:
    """The rates of a drive test: in each square, the median of the nearest samples within `reach_m`."""
    samples = KDTree(table_positions_m(rows, environment))
    padded_bps = np.append(rates_bps, np.inf)  # what the tree's "none in reach" indexes
    by_square = np.empty(0)

    def rates_at(squares: np.ndarray) -> np.ndarray:
        nonlocal by_square
        if len(new_m := environment.squares.centres_m[len(by_square) :]):
            nearest = np.sort(padded_bps[samples.query(new_m, _NEAREST_SAMPLES, distance_upper_bound=reach_m)[1]])
            found = np.isfinite(nearest).sum(axis=1)
            row = np.arange(len(new_m))
            median = (nearest[row, (found - 1) // 2] + nearest[row, found // 2]) / 2
            by_square = np.concatenate([by_square, np.where(found > 0, median, 0)])
        return by_square[squares]

    if not rates_at(np.arange(len(environment.visited_m))).any():
        raise InputError(f"{rows.path}: no sample with a rate above zero lies within {reach_m:g} m of the traffic")
    return lambda scene: rates_at(scene.listening_squares)
