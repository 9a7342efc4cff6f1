"""Local work and upload slots planned together, after VREM-FL (arXiv 2311.18741). See docs/explanation/allocation.md.

fedcav-sim run urban_rush federation.allocation=allocator.py:Vrem --no-train
"""

import numpy as np

from fedcav_sim.engine.allocators import Allocation, Allocator, Chosen, Work


class Vrem(Allocator):
    """Each vehicle trains for as long as its upload can still end in time, then waits for the slot that costs least."""

    epochs: int = 3
    """The local work that the server would like."""
    airtime_weight: float = 0.5
    """0 ends the round soonest, and 1 spends the least time on the air."""

    def allocate(self, chosen: Chosen) -> list[Work]:
        outlook = chosen.outlook  # the map of rates, read along each planned route up to the deadline
        slots_s = outlook.edges_s[:-1]
        sizes_bytes = chosen.up_bytes / chosen.equal_share  # as if all of a site's vehicles sent at once
        ends_s = np.column_stack([outlook.end_s(True, slot_s, sizes_bytes) for slot_s in slots_s])
        last_slot_s = np.where(np.isfinite(ends_s), slots_s, 0).max(axis=1)
        download_s = chosen.download_s()
        epoch_s = np.array([job.cost.duration_s / job.train.epochs for job in chosen.jobs])
        epochs = np.floor((last_slot_s - download_s) / epoch_s).clip(1, self.epochs)
        costs = ends_s - self.airtime_weight * slots_s  # weight × airtime + (1 − weight) × latency
        costs[slots_s < (download_s + epochs * epoch_s)[:, None]] = np.inf
        return [
            Work(epochs=int(count), allocation=Allocation(upload_after_s=slot_s))
            for count, slot_s in zip(epochs, slots_s[costs.argmin(axis=1)], strict=True)
        ]
