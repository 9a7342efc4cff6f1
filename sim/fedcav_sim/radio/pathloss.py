"""Path loss in dB: 3GPP TR 38.901 §7.4 between a site and a vehicle, and TR 37.885 §6.2 between vehicles."""

from typing import NamedTuple

import numpy as np
from numpy import log10 as lg

VEHICLE_ANTENNA_M = 1.5
_LIGHT_MPS = 299_792_458.0
_LEAST_SITE_DISTANCE_M = 10.0  # the models start here
_RURAL_BUILDING_M = 5.0
_RURAL_STREET_M = 20.0


class Shadowing(NamedTuple):
    """Log-normal shadowing: its standard deviation, and the distance at which its correlation falls to 1/e."""

    sigma_db: float
    decorrelation_m: float


# With line of sight, then without.
SHADOWING = {
    "uma": (Shadowing(4, 37), Shadowing(6, 50)),
    "umi": (Shadowing(4, 10), Shadowing(7.82, 13)),
    "rma": (Shadowing(4, 37), Shadowing(8, 120)),
    "v2v": (Shadowing(3, 10), Shadowing(4, 13)),
}
RURAL_SIGMA_PAST_BREAKPOINT_DB = 6.0


def breakpoint_m(model: str, carrier_ghz: float, site_height_m: float) -> float:
    if model == "rma":
        return 2 * np.pi * site_height_m * VEHICLE_ANTENNA_M * carrier_ghz * 1e9 / _LIGHT_MPS
    return 4 * (site_height_m - 1) * (VEHICLE_ANTENNA_M - 1) * carrier_ghz * 1e9 / _LIGHT_MPS


def site_loss_db(
    model: str, ground_m: np.ndarray, in_sight: np.ndarray | bool, carrier_ghz: float, site_height_m: float
) -> np.ndarray:
    """The path loss between a site and vehicles `ground_m` away. `model` is uma, umi or rma."""
    ground_m = np.maximum(ground_m, _LEAST_SITE_DISTANCE_M)
    f = carrier_ghz
    rise_m = site_height_m - VEHICLE_ANTENNA_M
    direct_m = np.hypot(ground_m, rise_m)
    lg_r = lg(direct_m)
    knee_m = breakpoint_m(model, f, site_height_m)
    if model == "rma":
        near = _rural_near_db(direct_m, f)
        far = _rural_near_db(np.array(knee_m), f) + 40 * (lg_r - lg(knee_m))
        blocked = 161.04 - 7.1 * lg(_RURAL_STREET_M) + 7.5 * lg(_RURAL_BUILDING_M)
        blocked -= (24.37 - 3.7 * (_RURAL_BUILDING_M / site_height_m) ** 2) * lg(site_height_m)
        antenna_db = 3.2 * lg(11.75 * VEHICLE_ANTENNA_M) ** 2 - 4.97
        blocked += (43.42 - 3.1 * lg(site_height_m)) * (lg_r - 3) + 20 * lg(f) - antenna_db
    else:
        intercept, slope = (28.0, 22.0) if model == "uma" else (32.4, 21.0)
        near = intercept + slope * lg_r + 20 * lg(f)
        far = intercept + 40 * lg_r + 20 * lg(f) - (40 - slope) / 2 * lg(knee_m**2 + rise_m**2)
        blocked = 13.54 + 39.08 * lg_r + 20 * lg(f) if model == "uma" else 22.4 + 35.3 * lg_r + 21.3 * lg(f)
    clear = np.where(ground_m <= knee_m, near, far)
    return np.where(in_sight, clear, np.maximum(clear, blocked))


def _rural_near_db(direct_m: np.ndarray, carrier_ghz: float) -> np.ndarray:
    h = _RURAL_BUILDING_M
    free_space = 20 * lg(40 * np.pi * direct_m * carrier_ghz / 3)
    return free_space + min(0.03 * h**1.72, 10) * lg(direct_m) - min(0.044 * h**1.72, 14.77) + 0.002 * lg(h) * direct_m


def site_sight_probability(model: str, ground_m: np.ndarray) -> np.ndarray:
    if model == "rma":
        return np.exp(-np.maximum(ground_m - 10, 0) / 1000)
    close = 18 / np.maximum(ground_m, 18)
    return close + (1 - close) * np.exp(-ground_m / (63 if model == "uma" else 36))


def v2v_loss_db(model: str, distance_m: np.ndarray, in_sight: np.ndarray | bool, carrier_ghz: float) -> np.ndarray:
    """The path loss between two vehicles. `model` is urban or highway. Out of sight means behind a building."""
    lg_r = lg(np.maximum(distance_m, 1))
    lg_f = lg(carrier_ghz)
    clear = 38.77 + 16.7 * lg_r + 18.2 * lg_f if model == "urban" else 32.4 + 20 * lg_r + 20 * lg_f
    return np.where(in_sight, clear, 36.85 + 30 * lg_r + 18.9 * lg_f)


def v2v_unblocked_probability(model: str, distance_m: np.ndarray) -> np.ndarray:
    """The chance that no vehicle is in the way, given that no building is."""
    if model == "urban":
        return np.minimum(1, 1.05 * np.exp(-0.0114 * distance_m))
    near = 2.1013e-6 * distance_m**2 - 0.002 * distance_m + 1.0193
    return np.where(distance_m <= 475, near, 0.54 - 0.001 * (distance_m - 475)).clip(0, 1)


def v2v_building_probability(distance_m: np.ndarray) -> np.ndarray:
    """For a city with no buildings on its map: the chance that one is in the way (ns-3's medium-density fit)."""
    distance_m = np.maximum(distance_m, 1)
    clear = 0.8372 * np.exp(-0.0114 * distance_m)
    behind_vehicle = np.exp(-((np.log(distance_m) - 5.0063) ** 2) / 2.4544) / (0.0312 * distance_m)
    return (1 - clear - behind_vehicle).clip(0, 1)


def vehicle_blockage_db(distance_m: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """The loss behind a vehicle taller than both antennas, given standard normal draws."""
    return np.maximum(0, 9 + np.maximum(0, 15 * lg(np.maximum(distance_m, 1)) - 41) + 4.5 * normal)
