"""The shares of a band that end a round soonest. At that optimum all of a site's uploads end together."""

import numpy as np

from fedcav_sim.engine.allocators.base import Allocator, Chosen
from fedcav_sim.fleet.allocation import LEAST_BAND_SHARE, Allocation

_SHARES = np.geomspace(LEAST_BAND_SHARE, 1, 400)
"""The shares at which each vehicle's rate is worked out. Between them it is interpolated."""
_HALVINGS = 40


class EqualFinish(Allocator):
    """Slow and far vehicles get more of the band, so that all those of a site are predicted to finish together."""

    knows_fading: bool = False
    """Plan with the fading of the moment. That helps only if it holds until the uploads have ended."""

    def allocate(self, chosen: Chosen) -> list[Allocation]:
        shares = chosen.equal_share
        ready_s = chosen.download_s(self.knows_fading) + chosen.train_s
        after_s = [(work.allocation and work.allocation.upload_after_s) or 0 for work in chosen.works]
        ready_s = np.maximum(ready_s, after_s) + chosen.overhead_s
        rates_bps = chosen.upload_bps(_SHARES[:, None], faded=self.knows_fading).T
        best_bps = rates_bps.max(axis=1)
        planned = np.isfinite(ready_s) & (best_bps > 0) & (best_bps < np.inf)  # any other keeps its equal share
        if planned.any():
            given = ready_s, 8 * chosen.up_bytes, rates_bps, chosen.site, shares
            shares[planned] = _soonest_shares(*(values[planned] for values in given))
        return [Allocation(band_share=share) for share in shares.clip(LEAST_BAND_SHARE, 1).tolist()]


def _soonest_shares(
    ready_s: np.ndarray, bits: np.ndarray, rates_bps: np.ndarray, sites: np.ndarray, equal_shares: np.ndarray
) -> np.ndarray:
    """Divide anew what each site's vehicles have between them, by bisecting for the time at which they can all end.

    `rates_bps` has a row for each vehicle and a column for each of `_SHARES`.
    """
    rates_bps = np.maximum.accumulate(rates_bps, axis=1)
    sites = np.unique(sites, return_inverse=True)[1]
    band = np.bincount(sites, equal_shares)
    # The end is no sooner than the last of them would make it alone, and no later than equal shares would.
    early_s, late_s = np.zeros((2, len(band)))
    np.maximum.at(early_s, sites, ready_s + bits / rates_bps[:, -1])
    equal_bps = rates_bps[np.arange(len(sites)), (_SHARES.searchsorted(equal_shares) - 1).clip(0)]
    np.maximum.at(late_s, sites, ready_s + bits / np.where(equal_bps > 0, equal_bps, 1e-6 * rates_bps[:, -1]))

    def needed(ends_s: np.ndarray) -> np.ndarray:
        return _shares_for(bits / (ends_s[sites] - ready_s).clip(1e-12), rates_bps)

    for _ in range(_HALVINGS):
        ends_s = (early_s + late_s) / 2
        fits = np.bincount(sites, needed(ends_s)) <= band
        early_s = np.where(fits, early_s, ends_s)
        late_s = np.where(fits, ends_s, late_s)
    shares = needed(late_s)
    return shares * (band / np.bincount(sites, shares))[sites]  # where more band is no help, some is left to hand out


def _shares_for(wanted_bps: np.ndarray, rates_bps: np.ndarray) -> np.ndarray:
    """The least share at which each vehicle reaches its wanted rate, or else its best one."""
    wanted_bps = np.minimum(wanted_bps, rates_bps[:, -1])
    above = (rates_bps < wanted_bps[:, None]).sum(axis=1).clip(1)
    rows = np.arange(len(above))
    low_bps = rates_bps[rows, above - 1]
    part = ((wanted_bps - low_bps) / (rates_bps[rows, above] - low_bps).clip(1e-12)).clip(0, 1)
    return _SHARES[above - 1] + part * (_SHARES[above] - _SHARES[above - 1])
