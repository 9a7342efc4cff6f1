"""Runs that differ from a mobile one in one respect, to show what that respect is worth."""

from bisect import bisect_right
from typing import Any

from fedcav.seeds import uniform
from fedcav_sim.engine.attempt import Attempt
from fedcav_sim.engine.clock import ticks
from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.protocols.base import Process
from fedcav_sim.engine.records import Activity, Outcome
from fedcav_sim.engine.run_log import RunLog
from fedcav_sim.engine.settings import FederationSettings

_ARRIVED = (Outcome.AGGREGATED, Outcome.TOO_STALE, Outcome.NO_QUORUM)  # the server decides these again


def beside(
    mobile: RunLog, control: str, federation: FederationSettings, data_grows: bool, has_budgets: bool
) -> dict[str, Any]:
    """The arguments of `Engine` that make it the `ideal` or the `matched` control of a mobile run."""
    shared = {"network": None, "mobile": mobile, "settings": federation.model_copy(update={"deadline_s": None})}
    if control == "ideal":
        return shared | {"most_updates": mobile.updates, "pace": Pace(mobile, True) if data_grows else None}
    settings = _as_matched(federation).model_copy(update={"deadline_s": None})
    pace = Pace(mobile, False) if settings.clients_per_round is None or has_budgets else None
    return shared | {"settings": settings, "pace": pace, "script": MatchedDropout(mobile, federation.deadline_s)}


def _as_matched(federation: FederationSettings) -> FederationSettings:
    """Settings that leave all losses to the draw."""
    if getattr(federation.mode, "over_selection", 1) > 1:
        mode = federation.mode.model_copy(update={"over_selection": 1})
        federation = federation.model_copy(update={"mode": mode, "clients_per_round": None})
    return federation.model_copy(update={"dropout": 0})


class Pace:
    """Keeps a control from beginning more than the mobile run had begun by the same time."""

    def __init__(self, mobile: RunLog, of_updates: bool) -> None:
        """It counts attempts, or with `of_updates` only those that were aggregated."""
        counted = [record for record in mobile.attempts if not of_updates or record.outcome == Outcome.AGGREGATED]
        self._starts_s, self._of_updates = [record.start_s for record in counted], of_updates

    def __call__(self, engine: Engine, count: int | None) -> int | None:
        """How many vehicles may be asked now, of the `count` that the protocol wants."""
        begun = bisect_right(self._starts_s, engine.time_s)
        if not self._of_updates:
            behind = max(0, begun - len(engine.log.attempts))
            return behind if count is None else min(count, behind)
        return 0 if engine.log.updates + len(engine.at_work) >= begun and begun < len(self._starts_s) else count


class MatchedDropout:
    """A script that repeats an attempt of the mobile run, drawn at random: its outcome, durations, bytes and energy.

    So losses and delays are as common as they were, and no longer depend on who a vehicle is or where it drives.
    """

    def __init__(self, mobile: RunLog, deadline_s: float | None) -> None:
        """Only the quick ones of the last attempts ended before the run did, so none of those is drawn."""
        ended = [record for record in mobile.attempts if record.outcome != Outcome.RUN_ENDED]
        last_s = mobile.checkpoints[-1].sim_time_s - (deadline_s or max(one.end_s - one.start_s for one in ended))
        self._records = [record for record in ended if record.start_s <= last_s] or ended

    def __call__(self, attempt: Attempt) -> Process:
        model, record = self._records[int(uniform(attempt.seed, "matched") * len(self._records))], attempt.record
        for phase, lasted_s, costs in (
            (Activity.DOWNLOADING, model.download_s, ["down_bytes"]),
            (Activity.TRAINING, model.train_s, ["compute_j"]),
            (
                Activity.UPLOADING,
                model.upload_s,
                ["up_bytes", "metered_bytes", "radio_j", "parked_s", "uncovered_s", "waiting_s"],
            ),
        ):
            attempt.enter(phase)
            if phase == Activity.TRAINING and lasted_s:
                record.epochs = attempt.plan().train.epochs
            yield from attempt.suspend(attempt.engine.env.timeout(ticks(lasted_s)))
            for column in costs:
                setattr(record, column, getattr(model, column))
        if model.outcome not in _ARRIVED:
            attempt.lose(model.outcome)
