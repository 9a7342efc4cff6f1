"""Sites placed your own way: fedcav-sim check urban_rush network.cell.sites=placement.py:Clusters"""

import numpy as np
from scipy.cluster.vq import kmeans

from fedcav_sim.radio.placement import Placement, TrafficSurvey


class Clusters(Placement):
    """A site at the centre of each k-means cluster of the traffic."""

    clusters: int = 4

    def place(self, survey: TrafficSurvey, count: int, spacing_m: float) -> np.ndarray:
        rng = np.random.default_rng(0)  # so that every seed has the same sites
        vehicles_m = rng.choice(survey.points_m, 2000, p=survey.vehicle_seconds / survey.vehicle_seconds.sum())
        return kmeans(vehicles_m, min(self.clusters, count), rng=rng)[0]
