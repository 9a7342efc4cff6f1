"""Records how each attempt gets on, for its story on the run's page."""

from itertools import chain

import numpy as np

from fedcav_sim.engine.clock import TICKS_PER_S
from fedcav_sim.engine.records import Activity, Cutoff, Phase
from fedcav_sim.engine.testbed import Testbed
from fedcav_sim.engine.transfers import Spell
from fedcav_sim.radio.link import NO_SITE
from fedcav_sim.results.progress import Cutoffs, Legs, Progress
from fedcav_sim.simulation.thinned import Thinned

_MOST_READINGS = 200_000


class ProgressRecording:
    """A watcher that reads what each transfer has moved. The engine itself logs when phases and stalls end."""

    def __init__(self, testbed: Testbed) -> None:
        self._log = testbed.log
        self._sites = len(testbed.air.network.site_names) if testbed.air.network else 0
        self._phases: list[Phase] = []
        self._cutoffs: list[Cutoff] = []
        self._spells: list[Spell] = []
        self._readings: Thinned[np.ndarray] = Thinned(_MOST_READINGS)
        self._step = 0
        testbed.log.phases = self._phases
        testbed.log.cutoffs = self._cutoffs
        if testbed.air.transfers:
            testbed.air.transfers.spells = self._spells

    def watch(self, testbed: Testbed) -> None:
        """Record the traffic's latest step."""
        transfers = testbed.air.transfers
        if self._step % self._readings.stride == 0 and transfers and (readings := transfers.readings()):
            self._readings.add(self._step, _matrix(readings, 3), len(readings))
        self._step += 1

    def progress(self) -> Progress:
        """What has been recorded, once every attempt has ended."""
        rows = {id(record): row for row, record in enumerate(self._log.attempts)}
        phases, cutoffs = (
            _matrix([(rows[id(entry[0])], *entry[1:]) for entry in entries], width)
            for entries, width in ((self._phases, 6), (self._cutoffs, 5))
        )
        phases, cutoffs = (table[table[:, 0].argsort(kind="stable")].T for table in (phases, cutoffs))
        attempt, is_late, *left = cutoffs
        return Progress(self._legs(*phases), Cutoffs(attempt.astype(np.int32), is_late.astype(np.uint8), *left))

    def _legs(self, *phases: np.ndarray) -> Legs:
        """Cut the phases wherever a spell begins or ends, and at each reading."""
        attempt, phase, is_waiting, end, transfer, after_bytes = phases
        is_first = np.diff(attempt, prepend=-1) > 0
        before_bytes = np.where(is_first, 0, np.roll(after_bytes, 1))
        ends = _cuts(np.arange(len(end)), end, np.where(is_waiting, Activity.WAITING, phase), NO_SITE, after_bytes)
        inner = self._cuts_in_transfers()
        owners = np.full(int(max(transfer.max(initial=0), inner[0].max(initial=0))) + 2, -1)
        owners[transfer.astype(int)] = range(len(transfer))
        inner[0] = owners[inner[0].astype(int)]
        inner = inner[:, inner[0] >= 0]  # a protocol's own transfers belong to no attempt
        owner = inner[0].astype(int)
        inner[2] = np.where(np.isnan(inner[2]), phase[owner], inner[2])
        inner[4] = before_bytes[owner] + np.rint(inner[4] / 8)

        cuts = np.hstack([inner, ends])
        owner, tick, state, site, total_bytes = cuts[:, np.lexsort((cuts[1], cuts[0]))]
        owner = owner.astype(int)
        opens = np.diff(attempt[owner], prepend=-1) > 0
        moved_bytes = np.where(opens, total_bytes, np.diff(total_bytes, prepend=0))
        begun = np.rint([self._log.attempts[int(row)].start_s * TICKS_PER_S for row in attempt[is_first]])
        since = np.roll(tick, 1)
        since[opens] = begun
        known = np.flatnonzero(~np.isnan(site))  # a reading has the site of the spell that ends after it
        site = site[known[known.searchsorted(np.arange(len(site)))]]
        kept = (tick > since) | (moved_bytes != 0)
        return Legs(
            states=[activity.name.lower() for activity in Activity],
            attempt=attempt[owner][kept].astype(np.int32),
            until_s=tick[kept] / TICKS_PER_S,
            phase=phase[owner][kept].astype(np.uint8),
            state=state[kept].astype(np.uint8),
            site=np.where((site < self._sites) & (moved_bytes > 0), site, NO_SITE)[kept].astype(np.int32),
            moved_bytes=moved_bytes[kept],
        )

    def _cuts_in_transfers(self) -> np.ndarray:
        """Return the cuts by transfer and in bits, with no state where that is the phase's. Those of ends are first."""
        transfer, since, until, site, is_parked, before_bits, after_bits = _matrix(self._spells, 7).T
        stall = np.where(is_parked, Activity.PARKED, Activity.OUT_OF_COVERAGE)
        read, tick, read_bits = np.vstack([np.empty((0, 3)), *(one for _, one, _ in self._readings.samples)]).T
        return np.hstack(
            [
                _cuts(transfer, until, np.where(site == NO_SITE, stall, np.nan), site, after_bits),
                _cuts(transfer, since, np.nan, NO_SITE, before_bits),
                _cuts(read, tick, np.nan, np.nan, read_bits),
            ]
        )


def _cuts(*columns: np.ndarray | float) -> np.ndarray:
    """Return the ends of legs, as five rows: whose they are, the tick, the state, the site and the total moved."""
    return np.array(np.broadcast_arrays(*columns), float)


def _matrix(rows: list, width: int) -> np.ndarray:
    return np.fromiter(chain.from_iterable(rows), float, width * len(rows)).reshape(-1, width)
