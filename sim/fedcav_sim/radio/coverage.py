"""The path gain from a link's nearest sites to each place, and which site a vehicle stays with."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from fedcav_sim.radio import pathloss
from fedcav_sim.radio.environment import RadioEnvironment
from fedcav_sim.radio.settings import SitedSettings
from fedcav_sim.radio.sites import Sites

_SIGHT_DECORRELATION_M = 50.0
_SQUARES_AT_ONCE = 100_000


class Heard(NamedTuple):
    """What is heard at some places. Each has a row of its nearest sites, and one of their linear power gains."""

    near: np.ndarray
    gains: np.ndarray
    """Antennas included, and 0 for a site that is down."""
    best: np.ndarray
    """Where the strongest of each row is, as an index into the flattened arrays."""

    def serving(self, current: np.ndarray, hysteresis_db: float, least_gain: float) -> np.ndarray:
        """As `best`, but the `current` site while it works and no other beats it by the hysteresis."""
        width = self.near.shape[1]
        held = (self.near.ravel() == current.repeat(width)).nonzero()[0]
        rows = held // width
        least = np.maximum(self.gains.take(self.best) / 10 ** (hysteresis_db / 10), least_gain)
        stays = self.gains.take(held) >= least[rows]
        chosen = self.best.copy()
        chosen[rows[stays]] = held[stays]
        return chosen


class Coverage:
    """The path gains from one link's sites to the grid's squares. Each is computed once, when first needed."""

    def __init__(
        self, settings: SitedSettings, sites: Sites, environment: RadioEnvironment, nearest: int, least_gain: float
    ) -> None:
        """Only the `nearest` sites to a place can serve it or interfere there, and they reach it with `least_gain`."""
        self._least_gain = np.float32(least_gain)
        self._settings = settings
        self._sites = sites
        self._environment = environment
        self._nearest = min(nearest, len(sites.names))
        self._tree = KDTree(sites.positions_m)
        self._near = np.empty((0, self._nearest), np.int16)
        self._gains = np.empty((0, self._nearest), np.float32)
        self._reaching = self._near  # the same, with a number past the last site's for each that does not reach
        # Keyed by position, so adding or renaming a site leaves the others' channels as they were.
        self._offsets = {
            use: np.array([environment.field.offset(use, *site_m) for site_m in sites.positions_m.round(1).tolist()])
            for use in ("sight", "clear", "blocked")
        }
        numbers = {name: number for number, name in enumerate(sites.names)}
        self._outages = [(numbers[one.site], one) for one in environment.settings.outages if one.site in numbers]

    def at(self, squares: np.ndarray, time_s: float) -> Heard:
        self._add_new_squares()
        near = self._near.take(squares, axis=0).astype(np.intp)
        gains = self._gains.take(squares, axis=0)
        best = np.arange(0, near.size, self._nearest)  # the rows are stored strongest first
        for site in (down := self._down(time_s)):
            gains[near == site] = 0
        return Heard(near, gains, best + gains.argmax(axis=1) if down else best)

    def count_strongest(self, squares: np.ndarray, time_s: float) -> np.ndarray:
        """For each site, at how many of these squares it is the strongest that reaches."""
        self._add_new_squares()
        if not self._down(time_s):
            return self._count(self._reaching.take(squares * self._nearest))
        near, gains, best = self.at(squares, time_s)
        return self._count(near.take(best)[gains.take(best) >= self._least_gain])

    def count_in_range(self, squares: np.ndarray) -> np.ndarray:
        """For each site, how many of these squares it reaches."""
        self._add_new_squares()
        return self._count(self._reaching.take(squares, axis=0).ravel())

    def _count(self, sites: np.ndarray) -> np.ndarray:
        return np.bincount(sites, minlength=len(self._sites.names) + 1)[:-1]

    def _down(self, time_s: float) -> list[int]:
        return [site for site, outage in self._outages if outage.holds_at(time_s)]

    def _add_new_squares(self) -> None:
        while len(self._near) < len(centres_m := self._environment.squares.centres_m):
            near, gains = self.compute(centres_m[len(self._near) :][:_SQUARES_AT_ONCE])
            by_gain = np.argsort(-gains, axis=1, kind="stable")
            near, gains = (np.take_along_axis(values, by_gain, axis=1) for values in (near, gains))
            reaching = np.where(gains >= self._least_gain, near, len(self._sites.names))
            self._near = np.concatenate([self._near, near])
            self._gains = np.concatenate([self._gains, gains])
            self._reaching = np.concatenate([self._reaching, reaching])

    def compute(self, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's nearest sites and their linear power gains, nearest first."""
        settings = self._settings
        model = settings.propagation
        ground_m, near = self._tree.query(points_m, range(1, self._nearest + 1))
        in_sight = self._in_sight(points_m, near, ground_m)
        loss_db = pathloss.site_loss_db(model, ground_m, in_sight, settings.carrier_ghz, settings.height_m)
        if self._environment.settings.shadowing:
            field = self._environment.field
            clear_db, blocked_db = (
                law.sigma_db * field.normal(points_m[:, None], law.decorrelation_m, self._offsets[use][near])
                for law, use in zip(pathloss.SHADOWING[model], ("clear", "blocked"), strict=True)
            )
            if model == "rma":
                far = ground_m > pathloss.breakpoint_m(model, settings.carrier_ghz, settings.height_m)
                clear_db[far] *= pathloss.RURAL_SIGMA_PAST_BREAKPOINT_DB / pathloss.SHADOWING[model][0].sigma_db
            loss_db += np.where(in_sight, clear_db, blocked_db)
        return near.astype(np.int16), (10 ** ((settings.antenna_gain_db - loss_db) / 10)).astype(np.float32)

    def _in_sight(self, points_m: np.ndarray, near: np.ndarray, ground_m: np.ndarray) -> np.ndarray:
        environment = self._environment
        in_sight = np.ones(near.shape, bool)
        if (buildings := environment.line_of_sight) is not None:
            order = np.argsort(near, axis=None, kind="stable")
            sites, starts = np.unique(near.ravel()[order], return_index=True)
            for site_m, pairs in zip(self._sites.positions_m[sites], np.split(order, starts[1:]), strict=True):
                ends_m = points_m[pairs // self._nearest]
                in_sight.ravel()[pairs] = buildings.sees(site_m, self._settings.height_m, ends_m)
        elif environment.settings.line_of_sight != "always":
            draws = environment.field.uniform(points_m[:, None], _SIGHT_DECORRELATION_M, self._offsets["sight"][near])
            in_sight = draws <= pathloss.site_sight_probability(self._settings.propagation, ground_m)
        return in_sight
