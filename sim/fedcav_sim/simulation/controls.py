"""Runs that differ from a mobile one in one respect, to show what that respect is worth."""

from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from fedcav.errors import InputError
from fedcav.runtime.backend import NeedsTrainingError
from fedcav.seeds import uniform
from fedcav_sim.engine.attempt import Attempt, Script, usual_script
from fedcav_sim.engine.clock import Process, ticks
from fedcav_sim.engine.dispatcher import Limit
from fedcav_sim.engine.records import Activity, AttemptRecord, Outcome
from fedcav_sim.engine.run_log import RunLog
from fedcav_sim.engine.settings import FederationSettings
from fedcav_sim.engine.testbed import Testbed
from fedcav_sim.fleet.compute import ComputeModel
from fedcav_sim.simulation.inputs import ScenarioInputs

_ARRIVED = (Outcome.AGGREGATED, Outcome.TOO_STALE, Outcome.NO_QUORUM)  # the server decides these again
_UPLOAD_COLUMNS = ["up_bytes", "metered_bytes", "radio_j", "parked_s", "uncovered_s", "waiting_s"]


class Control(NamedTuple):
    """The parts of a simulation that the controls `ideal` and `matched` replace."""

    settings: FederationSettings
    compute: ComputeModel
    mobile: RunLog | None = None
    """The log of the run that this one is a control of. A run that has one has an ideal network."""
    script: Script = usual_script
    limit: Limit | None = None
    most_updates: int | None = None


def control_of(inputs: ScenarioInputs, simulate: Callable[[ScenarioInputs], RunLog]) -> Control:
    """The parts for this scenario's `control`. `simulate` runs the mobile timeline, if that is needed."""
    scenario = inputs.scenario
    compute = inputs.new_compute_model()
    if scenario.control not in ("ideal", "matched"):
        return Control(scenario.federation, compute)
    evaluation = scenario.evaluation.model_copy(update={"stop_map50": None})
    try:
        mobile = simulate(inputs.variant(control="none", evaluation=evaluation))
    except NeedsTrainingError:
        raise InputError(
            "control: the mobile run's timeline reads training results, so it cannot be known first"
        ) from None
    if not mobile.updates:
        raise InputError("control: the mobile run aggregates no update, so there is nothing to compare with")
    settings = scenario.federation.model_copy(update={"deadline_s": None})
    limit: Limit | None
    if scenario.control == "ideal":
        starts_s = [record.start_s for record in mobile.attempts if record.outcome == Outcome.AGGREGATED]
        limit = partial(_no_more_updates, starts_s) if scenario.data.follows_traffic else None
        return Control(settings, compute, mobile, limit=limit, most_updates=mobile.updates)
    # The attempts that it repeats have lost to over-selection, dropout and energy budgets already.
    settings.dropout = 0
    if getattr(settings.mode, "over_selection", 1) > 1:
        settings.mode = settings.mode.model_copy(update={"over_selection": 1})
        settings.clients_per_round = None
    limit = None
    if settings.clients_per_round is None or compute.has_budgets:
        limit = partial(_no_more_attempts, [record.start_s for record in mobile.attempts])
    compute.lift_budgets()
    script = partial(_repeat_one_of, _typical_attempts(mobile, scenario.federation.deadline_s))
    return Control(settings, compute, mobile, script, limit)


def _no_more_attempts(starts_s: list[float], testbed: Testbed, count: int | None) -> int:
    """Of `count` vehicles, how many may be asked without getting ahead of the attempts that began at these times."""
    behind = max(0, bisect_right(starts_s, testbed.env.time_s) - len(testbed.log.attempts))
    return behind if count is None else min(count, behind)


def _no_more_updates(starts_s: list[float], testbed: Testbed, count: int | None) -> int | None:
    """`count`, or 0 while the run has as many updates, or attempts under way, as had begun at these times."""
    begun = bisect_right(starts_s, testbed.env.time_s)
    at_work = (testbed.log.activity != Activity.WAITING).sum()
    return 0 if testbed.log.updates + at_work >= begun and begun < len(starts_s) else count


def _typical_attempts(mobile: RunLog, deadline_s: float | None) -> list[AttemptRecord]:
    """Those that began in time to end. Of the later ones only the quick ended, which would bias the draw."""
    ended = [record for record in mobile.attempts if record.outcome != Outcome.RUN_ENDED]
    last_s = mobile.evaluations[-1].sim_time_s - (deadline_s or max(one.end_s - one.start_s for one in ended))
    return [record for record in ended if record.start_s <= last_s] or ended


def _repeat_one_of(records: list[AttemptRecord], attempt: Attempt) -> Process:
    """A script that repeats one of these attempts, drawn at random: its outcome, durations, bytes and energy.

    So losses and delays are as common as they were, and no longer depend on who a vehicle is or where it drives.
    """
    drawn = records[int(uniform(attempt.seed, "matched") * len(records))]
    for phase, lasted_s, costs in (
        (Activity.DOWNLOADING, drawn.download_s, ["down_bytes"]),
        (Activity.TRAINING, drawn.train_s, ["compute_j"]),
        (Activity.UPLOADING, drawn.upload_s, _UPLOAD_COLUMNS),
    ):
        attempt.enter(phase)
        if phase == Activity.TRAINING and lasted_s:
            attempt.record.epochs = attempt.make_plan().train.epochs
        yield from attempt.suspend(attempt.ended.env.timeout(ticks(lasted_s)))
        for column in costs:
            setattr(attempt.record, column, getattr(drawn, column))
    if drawn.outcome not in _ARRIVED:
        attempt.lose(drawn.outcome)
