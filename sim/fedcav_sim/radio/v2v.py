"""802.11p between two vehicles. A transfer takes turns with each that has an end in range of one of its own."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from fedcav_sim.radio import pathloss
from fedcav_sim.radio.dot11 import PHYS, Channel
from fedcav_sim.radio.environment import RadioEnvironment, Scene
from fedcav_sim.radio.link import Flow
from fedcav_sim.radio.settings import V2vSettings

_STATE_DECORRELATION_M = 30.0


class V2v:
    """The direct 802.11p links between the fleet's vehicles."""

    def __init__(self, settings: V2vSettings, environment: RadioEnvironment) -> None:
        self._settings = settings
        self._environment = environment
        self._channel = Channel(settings, PHYS["802.11p"])

    def rate_steps(self, scene: Scene, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The rate step between each pair of vehicles, the same both ways, or -1 where they have no link."""
        first_m, second_m = scene.fleet_m[first], scene.fleet_m[second]
        distance_m = np.linalg.norm(first_m - second_m, axis=1)
        near = np.isin([first, second], scene.listening).all(axis=0) & (distance_m <= self._settings.range_m)
        steps = np.full(len(first), -1)
        if near.any():
            gain_db = self._settings.antenna_gain_db - self.loss_db(first_m[near], second_m[near])
            steps[near] = self._channel.rate_steps(10 ** (gain_db / 10))
        return steps

    def loss_db(self, first_m: np.ndarray, second_m: np.ndarray) -> np.ndarray:
        """The path loss between each pair of positions. Its random parts are read from the map at their midpoint."""
        environment = self._environment
        model = self._settings.propagation
        distance_m = np.linalg.norm(first_m - second_m, axis=1)

        def draw(use: str, decorrelation_m: float = _STATE_DECORRELATION_M, uniform: bool = False) -> np.ndarray:
            sample = environment.field.uniform if uniform else environment.field.normal
            return sample((first_m + second_m) / 2, decorrelation_m, environment.field.offset("v2v", use))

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

    def share(self, scene: Scene, flows: Sequence[Flow]) -> list[float]:
        """The rate in bit/s of each of these transfers, all of which have a link."""
        senders, receivers = np.array([(flow.vehicle, flow.peer) for flow in flows]).T
        ends_m = scene.fleet_m[np.concatenate([senders, receivers])]
        rivals = (cdist(ends_m, ends_m) <= self._settings.range_m).reshape(2, len(senders), 2, -1).any(axis=(0, 2))
        turns_s = np.array([self._channel.turn_s(len(set(senders[near]))) for near in rivals])
        turns_s = turns_s[:, self.rate_steps(scene, senders, receivers)]
        traffic = KDTree(scene.traffic_m)
        beaconing = traffic.query_ball_point(scene.fleet_m[senders], self._settings.range_m, return_length=True)
        return (self._channel.bits_per_turn(beaconing) / (turns_s * rivals).sum(axis=1)).tolist()
