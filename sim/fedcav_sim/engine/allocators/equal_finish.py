"""The shares of a band that end a round soonest. At that optimum all of a site's uploads end together."""

import numpy as np

from fedcav_sim.engine.allocators.base import Allocator, Chosen
from fedcav_sim.fleet.allocation import LEAST_BAND_SHARE, Allocation
from fedcav_sim.radio.link import NO_SITE

_SHARES = np.geomspace(LEAST_BAND_SHARE, 1, 400)
"""The shares at which each vehicle's rate is worked out. Between them it is interpolated."""
_STEPS = 30


class EqualFinish(Allocator):
    """Slow and far vehicles get more of the band, so that all those of a site are predicted to finish together."""

    knows_fading: bool = False
    """If true, the plan uses the fading of the moment. That helps only if the fading holds until the uploads have
    ended."""

    def allocate(self, chosen: Chosen) -> list[Allocation]:
        ready_s = chosen.download_s(self.knows_fading) + chosen.train_s
        after_s = [(work.allocation and work.allocation.upload_after_s) or 0 for work in chosen.works]
        ready_s = np.maximum(ready_s, after_s) + chosen.overhead_s
        rates_bps = np.maximum.accumulate(chosen.upload_bps(_SHARES[:, None], faded=self.knows_fading)).T
        sites = chosen.site
        can_be_planned = np.isfinite(ready_s) & (rates_bps[:, -1] > 0) & (sites != NO_SITE)
        bits = 8 * chosen.up_bytes
        shares = chosen.equal_share  # which any that cannot be planned keeps
        for site in set(sites[can_be_planned].tolist()):
            here = can_be_planned & (sites == site)
            if here.sum() > 1:
                band = shares[here].sum()
                shares[here] = _divide(band, ready_s[here], bits[here], rates_bps[here], chosen.deadline_s)
        return [Allocation(band_share=min(max(one, LEAST_BAND_SHARE), 1) if one else None) for one in shares.tolist()]


def _divide(band: float, ready_s: np.ndarray, bits: np.ndarray, rates_bps: np.ndarray, deadline_s: float) -> np.ndarray:
    """The shares of one site's vehicles. If they would all end too late, those that need the most get none.

    `rates_bps` has a row for each vehicle, which never falls, and a column for each of `_SHARES`.
    """

    def needed(end_s: float) -> np.ndarray:
        return _shares_for(bits / (end_s - ready_s).clip(1e-12), rates_bps)

    alone_s = ready_s + bits / rates_bps[:, -1]
    kept = np.ones(len(bits), bool)
    if deadline_s < np.inf:
        at_the_deadline = np.where(alone_s <= deadline_s, needed(deadline_s), np.inf)
        order = np.argsort(at_the_deadline, kind="stable")
        kept[order] = at_the_deadline[order].cumsum() <= band
        kept |= not kept.any()
    early_s = late_s = alone_s[kept].max()
    for _ in range(_STEPS):  # first double the time until it is enough, then bisect
        if needed(late_s)[kept].sum() <= band:
            break
        early_s, late_s = late_s, 2 * late_s
    for _ in range(_STEPS):
        end_s = (early_s + late_s) / 2
        early_s, late_s = (early_s, end_s) if needed(end_s)[kept].sum() <= band else (end_s, late_s)
    shares = needed(late_s) * kept
    return shares * band / shares.sum()  # where more band is no help, some is left to hand out


def _shares_for(wanted_bps: np.ndarray, rates_bps: np.ndarray) -> np.ndarray:
    """The least share at which each vehicle reaches its wanted rate, or else its best one."""
    wanted_bps = np.minimum(wanted_bps, rates_bps[:, -1])
    above = (rates_bps < wanted_bps[:, None]).sum(axis=1).clip(1)
    rows = np.arange(len(above))
    low_bps = rates_bps[rows, above - 1]
    part = ((wanted_bps - low_bps) / (rates_bps[rows, above] - low_bps).clip(1e-12)).clip(0, 1)
    return _SHARES[above - 1] + part * (_SHARES[above] - _SHARES[above - 1])
