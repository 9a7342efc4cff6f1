"""802.11p between two vehicles: the path loss, and the rate step that it allows."""

from functools import cache, partial

import numpy as np

from fedcav_sim.radio import pathloss
from fedcav_sim.radio.dot11 import PHYS, Channel
from fedcav_sim.radio.environment import RadioEnvironment
from fedcav_sim.radio.settings import V2vSettings

_STATE_DECORRELATION_M = 30.0


class V2v:
    """The 802.11p channel between vehicles, anywhere on the map."""

    def __init__(self, settings: V2vSettings, environment: RadioEnvironment) -> None:
        self._settings = settings
        self._environment = environment
        self._offset = cache(partial(environment.field.offset, "v2v"))
        self.fades = environment.fades
        self.top_power_dbm = settings.power_dbm
        self.range_m = settings.range_m
        self.channel = Channel(settings, PHYS["802.11p"])

    def rate_steps(self, first_m: np.ndarray, second_m: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
        """The rate step between each pair of positions, the same both ways, or -1 where they have no link.

        Each signal is `factors` times as strong as its mean at full power.
        """
        near = np.linalg.norm(first_m - second_m, axis=1) <= self.range_m
        steps = np.full(len(near), -1)
        if near.any():
            gain_db = self._settings.antenna_gain_db - self.loss_db(first_m[near], second_m[near])
            steps[near] = self.channel.rate_steps(10 ** (gain_db / 10) * (1 if factors is None else factors[near]))
        return steps

    def loss_db(self, first_m: np.ndarray, second_m: np.ndarray) -> np.ndarray:
        """The path loss between each pair of positions. Its random parts are read from the map at their midpoint."""
        environment = self._environment
        model = self._settings.propagation
        distance_m = np.linalg.norm(first_m - second_m, axis=1)
        midway_m = (first_m + second_m) / 2

        def draw(use: str, decorrelation_m: float = _STATE_DECORRELATION_M, uniform: bool = False) -> np.ndarray:
            sample = environment.field.uniform if uniform else environment.field.normal
            return sample(midway_m, decorrelation_m, self._offset(use))

        in_sight = np.ones(len(distance_m), bool)
        behind_vehicle = ~in_sight
        if environment.settings.line_of_sight != "always":
            if environment.line_of_sight is not None:
                in_sight = environment.line_of_sight.clear_between(first_m, second_m)
            elif model == "urban":
                in_sight = draw("building", uniform=True) >= pathloss.v2v_building_probability(distance_m)
            unblocked = pathloss.v2v_unblocked_probability(model, distance_m)
            behind_vehicle = in_sight & (draw("vehicle", uniform=True) > unblocked)
        loss_db = pathloss.v2v_loss_db(model, distance_m, in_sight, self._settings.carrier_ghz)
        loss_db += behind_vehicle * pathloss.vehicle_blockage_db(distance_m, draw("blockage"))
        if environment.settings.shadowing:
            clear, blocked = (law.sigma_db * draw("shadow", law.decorrelation_m) for law in pathloss.SHADOWING["v2v"])
            loss_db += np.where(in_sight, clear, blocked)
        return loss_db
