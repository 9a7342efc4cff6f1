"""The areas of a map by which `data.partition: place` deals classes, and the vehicles' starts among them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import shapely
lazy from scipy.spatial import KDTree

from fedcav.errors import InputError
from fedcav_sim.camera.conditions import districts
from fedcav_sim.radio.network import Network
from fedcav_sim.traffic.fleet import Fleet
from fedcav_sim.traffic.source import Traffic
from fedcav_sim.traffic.trace import Trace


@dataclass(frozen=True)
class Areas:
    """A division of the whole map into named areas."""

    names: list[str]
    at: Callable[[np.ndarray], np.ndarray]
    """Gives the number of the area of each position, in metres."""


@dataclass(frozen=True)
class Places:
    """A map's areas, and where on it each vehicle begins its first trip."""

    areas: Areas
    starts_m: np.ndarray


def district_areas(traffic: Traffic) -> Areas:
    """The map's districts. A place that lies in none counts to the nearest."""
    names, outlines = zip(*districts(traffic.streets, traffic.trace), strict=True)
    regions = shapely.make_valid([shapely.Polygon(outline) for outline in outlines])
    return Areas(list(names), lambda at_m: shapely.distance(regions[:, None], shapely.points(at_m)).argmin(axis=0))


def site_areas(network: Network) -> Areas:
    """For each site, the places to which it is the nearest."""
    sites = [link.sites for link in network.links if link.name != "measured"]
    if not sites:
        raise InputError("data.partition.areas: this network has no sites. Add some, or use `districts`.")
    tree = KDTree(np.concatenate([own.positions_m for own in sites]))
    return Areas([name for own in sites for name in own.names], lambda at_m: tree.query(at_m)[1])


def starts_m(trace: Trace, fleet: Fleet) -> np.ndarray:
    """Where each vehicle begins its first trip."""
    return trace.trips["from_m"][[chain[0] for chain in fleet.chains]]
