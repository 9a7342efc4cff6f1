"""Runs that differ from a mobile one in one respect, to show what that respect is worth."""

from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from fedcav.errors import InputError
from fedcav.runtime.backend import NeedsTrainingError
from fedcav_sim.engine.attempt import Script, usual_script
from fedcav_sim.engine.dispatcher import Limit
from fedcav_sim.engine.records import Activity, Outcome
from fedcav_sim.engine.run_log import RunLog
from fedcav_sim.engine.settings import FederationSettings
from fedcav_sim.engine.testbed import Testbed
from fedcav_sim.fleet.compute import ComputeModel
from fedcav_sim.simulation.inputs import ScenarioInputs
from fedcav_sim.simulation.matched import MatchedAttempts


class Control(NamedTuple):
    """The parts of a simulation that the controls `ideal` and `matched` replace."""

    settings: FederationSettings
    compute: ComputeModel
    mobile: RunLog | None = None
    """The log of the run that this one is a control of. A run that has one has an ideal network."""
    script: Script = usual_script
    limit: Limit | None = None
    most_updates: int | None = None
    selection_stream: str = "selection"
    """The name of the random stream that selectors draw from."""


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
    if scenario.control == "ideal":
        starts_s = [record.start_s for record in mobile.attempts if record.outcome == Outcome.AGGREGATED]
        gathers = scenario.gathers_images or scenario.gathers_by_place or scenario.learns_from_tracks
        limit = partial(_no_more_updates, starts_s) if gathers else None
        return Control(settings, compute, mobile, limit=limit, most_updates=mobile.updates)
    # The attempts that it repeats have lost to over-selection, dropout and energy budgets already.
    settings.dropout = 0
    if getattr(settings.mode, "over_selection", 1) > 1:
        settings.mode = settings.mode.model_copy(update={"over_selection": 1})
    compute.lift_budgets()
    matched = MatchedAttempts(mobile.attempts, scenario.seed)
    return Control(settings, compute, mobile, matched.script, matched.limit, selection_stream="matched selection")


def _no_more_updates(starts_s: list[float], testbed: Testbed, count: int | None) -> int | None:
    """`count`, or 0 while the run has as many updates, or attempts under way, as had begun at these times."""
    begun = bisect_right(starts_s, testbed.env.time_s)
    at_work = (testbed.log.activity != Activity.WAITING).sum()
    return 0 if testbed.log.updates + at_work >= begun and begun < len(starts_s) else count
