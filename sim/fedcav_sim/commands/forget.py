"""`fedcav-sim forget`: a finished run again, on its own timeline, without some vehicles' contribution."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fedcav.errors import InputError, suggest
from fedcav.runtime import restarts
from fedcav.runtime.pool import Pool
from fedcav_sim.commands import resume as resuming
from fedcav_sim.commands.history import History, replayed_timeline
from fedcav_sim.commands.progress import OnProgress, Status
from fedcav_sim.commands.replay_checks import changes_since, check_timeline, replay_notes
from fedcav_sim.commands.run import Options, carry_out
from fedcav_sim.results import folder as run_folder
from fedcav_sim.results.folder import Results
from fedcav_sim.results.validation import load_run
from fedcav_sim.scenario.loader import RawScenario, load_scenario, scenario_yaml
from fedcav_sim.scenario.settings import Scenario
from fedcav_sim.simulation.inputs import ScenarioInputs

METHODS = ("exact", "federaser")


def forget(
    run: str | Path,
    vehicles: Iterable[int] | int | str,
    *,
    out: str | Path | None = None,
    method: str = "exact",
    every: int | None = None,
    share: float | None = None,
    workers: int | None = None,
    device: str = "auto",
    on_progress: OnProgress | None = None,
) -> Results:
    """Write the run folder that `run` would have had if these vehicles' updates had had no weight.

    Args:
        run: The folder of a finished run. It is only read.
        vehicles: The vehicles to forget, by their numbers in `vehicles.csv`, as a list or with commas between them.
        out: A folder that is new or empty, or holds this same forgetting, which then goes on or is only read.
            Default: a fresh one under `runs/`.
        method: `exact`, or `federaser`, which is approximate and needs a run that had `forgetting.keep_every`.
        every: FedEraser calibrates the updates of one version in this many. Default: the scenario's, which is 2.
        share: FedEraser's calibrations do this share of a job's work. Default: the scenario's, which is 0.5.
        workers, device, on_progress: As for `run`.

    Returns:
        The new run. Its summary's `forgetting` has the cost.

    Raises:
        InputError: If the run cannot be replayed, as when its inputs have changed, or has no such vehicle.
    """
    options = Options(workers=workers, device=device)
    original = _trained_run(Path(run))
    before = load_scenario(original.folder)
    options.refuse_if_unable(before)
    overrides = _overrides(original, before, _numbers(vehicles, original), method, {"every": every, "share": share})
    raw = RawScenario(original.folder, overrides)
    raw.name += "-forgotten" if method == "exact" else "-erased"
    folder = Path(out) if out is not None else None
    _refuse_if_unfit(folder, original.folder, raw.validate())
    with closing(options.open_pool(before.train.threads)) as pool:
        return replay(original, raw, folder, options, pool, on_progress or (lambda _: None))


def replay(
    original: Results, raw: RawScenario, folder: Path | None, options: Options, pool: Pool, report: OnProgress
) -> Results:
    """Run a scenario that differs from the original's only in whom it forgets, if its timeline is still the same."""
    report(Status("checking that the run can be replayed"))
    scenario = raw.validate()
    history = History.of(original.folder, scenario)
    inputs = ScenarioInputs(scenario, pool)
    inputs.load(raw)
    changes = changes_since(original, history, inputs, options, pool)
    history.can_restart = not changes
    with ExitStack() as stack:
        if (timeline := replayed_timeline(inputs, history.readings())) is None:
            report(Status("running the original again, for the training results that its decisions read"))
            again = Path(stack.enter_context(TemporaryDirectory()))
            carry_out(RawScenario(original.folder), again, options, pool, report)
            history = History.of(again, scenario)
            timeline = replayed_timeline(inputs, history.readings())
        assert timeline is not None
        history.notes = [*replay_notes(original, history, changes), *check_timeline(original, timeline, changes)]
        return carry_out(raw, folder, options, pool, report, history=history)


def _trained_run(folder: Path) -> Results:
    if resuming.is_unfinished(folder):
        raise InputError(f"{folder}: holds an unfinished run. Finish it first, with --resume.")
    original = load_run(folder)
    if original.summary["mode"] == "flower":
        raise InputError(f"{folder}: is a run of mode flower, whose app trains and aggregates out of our reach")
    if not original.summary.get("weights_sha256"):
        raise InputError(f"{folder}: was run with --no-train, so it has no model to forget from")
    return original


def _numbers(vehicles: Iterable[int] | int | str, original: Results) -> set[int]:
    given: Any = vehicles.replace(",", " ").split() if isinstance(vehicles, str) else vehicles
    count = original.summary["vehicles"]
    numbers = set()
    for name in given if isinstance(given, Iterable) else [given]:
        is_number = isinstance(name, Integral | str) and str(name).isdecimal() and len(str(name)) < 20
        if not is_number or int(name) >= count:
            raise InputError(
                f"--vehicles: there is no vehicle '{name}'. {original.folder / 'vehicles.csv'} numbers them 0 to "
                f"{count - 1}."
            )
        numbers.add(int(name))
    if not numbers:
        raise InputError("--vehicles: name at least one, such as 3,7")
    return numbers


def _overrides(
    original: Results, before: Scenario, vehicles: set[int], method: str, plan: dict[str, float | None]
) -> dict[str, Any]:
    """The keys that make the original's scenario that of the new run."""
    if method not in METHODS:
        raise InputError(f"--method: '{method}' is unknown. {suggest(str(method), METHODS)}")
    forgetting = before.forgetting
    given = {key: value for key, value in plan.items() if value is not None}
    if vehicles <= {*forgetting.vehicles} and not forgetting.federaser.vehicles:
        raise InputError(f"--vehicles: {original.folder} has forgotten all of these already")
    if method == "exact":
        if given:
            raise InputError(f"--{next(iter(given))}: is for --method federaser")
        return {
            "forgetting.vehicles": sorted({*forgetting.all_vehicles, *vehicles}),
            "forgetting.federaser.vehicles": [],
        }
    if forgetting.federaser.vehicles:
        raise InputError(
            f"{original.folder}: was made by FedEraser, and has no updates of its own to calibrate. "
            "Forget exactly, or name all the vehicles for the run that it was made from."
        )
    if not (forgetting.keep_every and (original.folder / restarts.FOLDER).exists()):
        raise InputError(
            f"{original.folder}: kept no updates, which FedEraser needs. "
            "Forget exactly, or run the scenario with forgetting.keep_every=5."
        )
    erased = {"vehicles": sorted(vehicles - {*forgetting.vehicles})}
    return {f"forgetting.federaser.{key}": value for key, value in (erased | given).items()}


def _refuse_if_unfit(folder: Path | None, original: Path, scenario: Scenario) -> None:
    if (place := folder or Path("runs")).resolve().is_relative_to(original.resolve()):
        raise InputError(f"{place}: is within {original}, which is never altered. Name another folder with --out.")
    if folder and resuming.holds_a_run(folder):
        resuming.refuse_if_changed(folder, scenario_yaml(scenario))
    else:
        run_folder.refuse_if_taken(folder)
