"""The allocations that a network cannot honour."""

from fedcav.errors import InputError
from fedcav_sim.engine.testbed import Testbed
from fedcav_sim.fleet.allocation import Allocation


def check_allocation(testbed: Testbed, vehicle: int, allocation: Allocation) -> None:
    """Refuse a share of the band or a power that would have no effect, whoever set it."""
    if reason := _band_objection(testbed, allocation.band_share) or _power_objection(testbed, allocation.power_dbm):
        key = "federation.selection"
        if testbed.settings.allocation:
            key = "federation.allocation"
        elif any(work.allocation for work in testbed.compute.fleet.work.values()):
            key = "fleet.work"
        raise InputError(f"{key}: vehicle {vehicle} was allocated {reason}")


def _band_objection(testbed: Testbed, band_share: float | None) -> str | None:
    if band_share is None:
        return None
    if (network := testbed.air.network) is None:
        return "a band_share, but an ideal network has no band" if testbed.has_ideal_network else None
    if not getattr(testbed.settings.mode, "has_server", True):
        return "a band_share, but vehicles that send to each other contend for the air, and nobody divides it"
    if not all(link.shares_band for link in network.links):
        return "a band_share, but each vehicle has its measured rate to itself. Set network.measured.shared: true"
    return None


def _power_objection(testbed: Testbed, power_dbm: float | None) -> str | None:
    if power_dbm is None:
        return None
    if (network := testbed.air.network) is None:
        return "a power_dbm, but an ideal network has no transmit power" if testbed.has_ideal_network else None
    top_dbm: float | None = network.settings.v2v.power_dbm
    if getattr(testbed.settings.mode, "has_server", True):
        if network.settings.measured:
            return "a power_dbm, but measured rates do not follow the transmit power"
        top_dbm = network.top_power_dbm
    if top_dbm is not None and power_dbm > top_dbm + 1e-6:
        return f"a power_dbm of {power_dbm:g}, but its radio has at most {top_dbm:g} dBm"
    return None
