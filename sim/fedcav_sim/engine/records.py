"""The records that a simulation keeps of its attempts and evaluations."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum

from fedcav.tasks.base import Score
from fedcav_sim.fleet.allocation import Allocation


class Activity(IntEnum):
    """What a vehicle is doing."""

    WAITING = 0
    DOWNLOADING = 1
    TRAINING = 2
    UPLOADING = 3
    OUT_OF_COVERAGE = 4
    PARKED = 5


class Outcome(StrEnum):
    """How an attempt ended. All but the first are the cause of a loss."""

    AGGREGATED = "aggregated"
    NEVER_IN_RANGE = "never_in_range"
    LEFT_COVERAGE = "left_coverage"
    TRIP_ENDED = "trip_ended"
    DEADLINE = "deadline"
    TOO_STALE = "too_stale"
    SURPLUS = "surplus"
    NO_QUORUM = "no_quorum"
    NOT_CHOSEN = "not_chosen"
    NO_PEER = "no_peer"
    ABSENT = "absent"
    OUT_OF_MEMORY = "out_of_memory"
    BATTERY = "battery"
    REJECTED = "rejected"
    APP_ERROR = "app_error"
    RUN_ENDED = "run_ended"


@dataclass(slots=True)
class AttemptRecord:
    """A row of attempts.csv."""

    vehicle: int
    start_s: float
    end_s: float = 0.0
    outcome: Outcome = Outcome.RUN_ENDED
    staleness: int | None = None
    down_bytes: int = 0
    up_bytes: int = 0
    metered_bytes: int = 0
    download_s: float = 0.0
    train_s: float = 0.0
    upload_s: float = 0.0
    parked_s: float = 0.0
    uncovered_s: float = 0.0
    radio_j: float = 0.0
    compute_j: float = 0.0
    images: int = 0
    epochs: int = 0
    batch: int = 0
    imgsz: int = 0
    base_version: int = 0
    aggregated_s: float | None = None
    peer: int | None = None
    waiting_s: float = 0.0
    has_arrived: bool = False
    """Whether the update reached the server, whatever became of it there. It is no column."""
    allocation: Allocation | None = None
    """Its fields are columns, in a run in which any attempt has one."""


type Phase = tuple[AttemptRecord, Activity, bool, int, int, int]
"""A part of an attempt that has ended: what it did, whether it stood idle, its last tick, its transfer's number or -1,
and the bytes that the attempt had moved by then."""

type Cutoff = tuple[AttemptRecord, bool, int, float, int]
"""An attempt that was stopped: whether by a deadline, and what was left of its download, training and update."""


@dataclass(slots=True)
class EvaluationRecord:
    """A row of results.csv: the run's totals at one evaluation. The score comes later, or with no training never."""

    version: int = 0
    sim_time_s: float = 0.0
    updates: int = 0
    down_bytes: int = 0
    up_bytes: int = 0
    metered_bytes: int = 0
    energy_j: float = 0.0
    backhaul_bytes: int = 0
    score: Score | None = None
    accepted: int = 0
    """The updates, with those that were rejected. It is no column."""

    def add(self, attempt: AttemptRecord) -> None:
        """Add an attempt's costs to the totals."""
        self.down_bytes += attempt.down_bytes
        self.up_bytes += attempt.up_bytes
        self.metered_bytes += attempt.metered_bytes
        self.energy_j += attempt.radio_j + attempt.compute_j
