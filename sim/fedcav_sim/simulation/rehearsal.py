"""A run's timeline ahead of the run, with no training: for `check`, and for the time that a run will take."""

from collections.abc import Callable
from contextlib import suppress

from fedcav.errors import InputError
from fedcav.runtime.backend import NeedsTrainingError
from fedcav_sim.engine.protocols.fda import Fda
from fedcav_sim.engine.protocols.sync import Sync
from fedcav_sim.engine.selectors.simple import Random
from fedcav_sim.simulation.inputs import ScenarioInputs
from fedcav_sim.simulation.simulation import Simulation


def rehearse(inputs: ScenarioInputs, make: Callable[[ScenarioInputs], Simulation]) -> Simulation:
    """The finished simulation that `make` gives of these inputs or, if it reads training results, of a stand-in."""
    with suppress(NeedsTrainingError):
        simulation = make(inputs)
        simulation.finish()
        return simulation
    simulation = make(_stand_in(inputs))
    simulation.finish()
    return simulation


def planned_images(inputs: ScenarioInputs) -> tuple[int, bool]:
    """How many images the run will train on, and whether that is only a stand-in's figure. It is 0 if unknown.

    No plug-in of the timeline is run for this, and no live SUMO.
    """
    traffic = inputs.scenario.traffic.model_copy(update={"live": False, "hook": None, "events": []})
    inputs = inputs.variant(traffic=traffic)
    federation = inputs.scenario.federation
    has_plug_in = any(
        one and one.source_files for one in (federation.mode, federation.selection, federation.allocation)
    )
    try:
        simulation = rehearse(_stand_in(inputs) if has_plug_in else inputs, lambda one: Simulation(one, replay=False))
    except InputError:
        if not has_plug_in:
            raise
        return 0, True  # the plug-in may get updates through where random selection gets none
    return simulation.testbed.server.backend.images_submitted, simulation.inputs is not inputs


def _stand_in(inputs: ScenarioInputs) -> ScenarioInputs:
    """The nearest scenario whose timeline reads no training result: random selection, and plain rounds for fda."""
    mode = inputs.scenario.federation.mode
    if isinstance(mode, Fda) or mode.source_files:
        mode = Sync(name="sync")
    changes: dict[str, object] = {"selection": Random(name="random"), "mode": mode}
    if (allocation := inputs.scenario.federation.allocation) and allocation.source_files:
        changes["allocation"] = None
    return inputs.variant(
        federation=inputs.scenario.federation.model_copy(update=changes),
        evaluation=inputs.scenario.evaluation.model_copy(update={"stop_map50": None}),
    )
