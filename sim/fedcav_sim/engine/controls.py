"""Runs that differ from a mobile one in one respect, to show what that respect is worth."""

from collections.abc import Sequence

from fedcav.errors import InputError
from fedcav.seeds import uniform
from fedcav_sim.engine.attempt import Attempt
from fedcav_sim.engine.clock import ticks
from fedcav_sim.engine.protocols.base import Process
from fedcav_sim.engine.records import Activity, AttemptRecord, Outcome

_ARRIVED = (Outcome.AGGREGATED, Outcome.TOO_STALE, Outcome.NO_QUORUM)  # the server decides these again


class MatchedDropout:
    """A script that repeats an attempt of the mobile run, drawn at random: its outcome, durations, bytes and energy.

    So losses and delays are as common as they were, and no longer depend on who a vehicle is or where it drives.
    """

    def __init__(self, mobile: Sequence[AttemptRecord]) -> None:
        self._records = [record for record in mobile if record.outcome != Outcome.RUN_ENDED]
        if not self._records:
            raise InputError("control: no attempt of the mobile run ended before the run did, so there is none to match")

    def __call__(self, attempt: Attempt) -> Process:
        model, record = self._records[int(uniform(attempt.seed, "matched") * len(self._records))], attempt.record
        for phase, lasted_s, costs in (
            (Activity.DOWNLOADING, model.download_s, ["down_bytes"]),
            (Activity.TRAINING, model.train_s, ["compute_j"]),
            (Activity.UPLOADING, model.upload_s, ["up_bytes", "metered_bytes", "radio_j", "parked_s", "uncovered_s"]),
        ):
            attempt.enter(phase)
            if phase == Activity.TRAINING and lasted_s:
                record.epochs = attempt.plan().train.epochs
            yield from attempt.wait(attempt.engine.env.timeout(ticks(lasted_s)))
            for column in costs:
                setattr(record, column, getattr(model, column))
        if model.outcome not in _ARRIVED:
            attempt.lose(model.outcome)
