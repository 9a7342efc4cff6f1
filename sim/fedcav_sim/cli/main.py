"""The commands. Each imports what it needs when it runs, so that help and mistakes come back at once."""

import errno
import gc
import signal
import sys
from pathlib import Path
from typing import Annotated, Any
lazy import shlex

import typer

from fedcav import __version__
from fedcav.errors import FedcavError, InputError
from fedcav_sim.cli.command import Command, DetectionTarget, Device, Out, Target, Workers, argument, flag, option
from fedcav_sim.cli.data import data
from fedcav_sim.cli.forget import forget
from fedcav_sim.cli.profile import profile
from fedcav_sim.cli.report import report
lazy import fedcav_sim
lazy from fedcav.plugins import place_in_a_plugin
lazy from fedcav_sim.cli.catalogue import print_catalogue
lazy from fedcav_sim.cli.display import print_summary, progress_display
lazy from fedcav_sim.commands.new import GRID_NOTE
lazy from fedcav_sim.scenario.grid import plan_sweep
lazy from fedcav_sim.scenario.overrides import as_mapping

app = typer.Typer(
    help="Co-simulate federated object detection on connected vehicles.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_MAPS = "A SUMO config or network, an OpenStreetMap file, an FCD trace, or downtown, highway or rural."

ScenarioArgument = Annotated[
    str, typer.Argument(help="A scenario file, a shipped scenario's name, or a SUMO config, network or trace.")
]
OverridesArgument = Annotated[
    list[str] | None, argument("[KEY=VALUE]...", "Changes to the scenario, such as fleet.size=100.")
]
NoTrain = Annotated[bool, flag("--no-train", "Simulate the same timeline, and train nothing.")]
Scheduler = Annotated[str | None, option("ADDRESS", "Work on this Dask scheduler's cluster.")]
Track = Annotated[list[str] | None, option("tensorboard|mlflow", "Send the metrics to this tracker too.")]


def _host_options(no_train: bool, workers: Workers, device: str, scheduler: Scheduler, track: Track) -> dict[str, Any]:
    """Return the arguments that `run` and `sweep` share, as the Python API takes them."""
    return {"train": not no_train, "workers": workers, "device": device, "scheduler": scheduler, "track": track or ()}


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fedcav-sim {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command(cls=Command)
def run(
    scenario: ScenarioArgument,
    overrides: OverridesArgument = None,
    out: Out = None,
    no_train: NoTrain = False,
    resume: Annotated[bool, flag("--resume", "Continue the run in --out, or the latest unfinished one.")] = False,
    workers: Workers = None,
    device: Device = "auto",
    scheduler: Scheduler = None,
    track: Track = None,
    gui: Annotated[bool, flag("--gui", "Show the run in sumo-gui, vehicles coloured by state.")] = False,
) -> None:
    """Run a scenario and write its folder."""
    fedcav_sim.load_scenario(scenario, overrides)  # a mistake is reported before the slow imports
    with progress_display("Add --resume to the same command to go on.") as show:
        options = _host_options(no_train, workers, device, scheduler, track)
        results = fedcav_sim.run(scenario, overrides, out=out, resume=resume, gui=gui, on_progress=show, **options)
    print_summary(results)


@app.command(cls=Command)
def sweep(
    scenario: ScenarioArgument,
    grid: Annotated[list[str] | None, argument("[KEY=A,B,C]...", "Values to try, such as seed=0,1,2.")] = None,
    out: Annotated[
        Path | None, option("DIR", "Write into this folder, and reuse its finished cells. Default: runs/NAME-sweep.")
    ] = None,
    no_train: NoTrain = False,
    form: Annotated[
        list[str] | None, option("NAME", "Run this form of the sweep, which its file lists. An example is small.")
    ] = None,
    target: Target = None,
    target_map50: DetectionTarget = None,
    workers: Workers = None,
    device: Device = "auto",
    scheduler: Scheduler = None,
    shard: Annotated[str | None, option("I/N", "Run only part I of N of the cells, counted from 0.")] = None,
    track: Track = None,
) -> None:
    """Run every combination of some settings, and compare them. Run it again to resume."""
    index, _, shards = (shard or "0/1").partition("/")
    if not (index.isdecimal() and shards.isdecimal()):
        raise InputError(f"--shard {shard}: should be I/N, such as 0/4")
    plan_sweep(scenario, grid, forms=form or ())
    with progress_display("The same command goes on from here.") as show:
        done = fedcav_sim.sweep(
            scenario,
            grid,
            forms=form or (),
            out=out,
            target=target,
            target_map50=target_map50,
            shard=(int(index), int(shards)),
            on_progress=show,
            **_host_options(no_train, workers, device, scheduler, track),
        )
    print(done)
    if done.failed:
        raise typer.Exit(1)


@app.command(cls=Command)
def tune(
    scenario: ScenarioArgument,
    space: Annotated[
        list[str] | None,
        argument("KEY=LOW..HIGH|KEY=A,B...", "What to search, such as train.lr0=0.0001..0.1. KEY=VALUE simply sets."),
    ] = None,
    trials: Annotated[
        int, option("N", "Run this many trials in all, counting those that the folder holds.", min=1)
    ] = 20,
    out: Annotated[
        Path | None, option("DIR", "Write into this folder, and continue its search. Default: runs/NAME-tune.")
    ] = None,
    workers: Annotated[
        int | None, option("N", "Run this many trials at once. Default: one per core, up to 8.", min=1)
    ] = None,
    device: Device = "auto",
) -> None:
    """Search for the best settings on the validation set. Run it again to resume."""
    with progress_display("The same command goes on from here.") as show:
        study = fedcav_sim.tune(
            scenario, space or (), trials=trials, out=out, workers=workers, device=device, on_progress=show
        )
    print(study)
    if study.best is None:
        raise typer.Exit(1)


@app.command(cls=Command)
def check(scenario: ScenarioArgument, overrides: OverridesArgument = None, out: Out = None) -> None:
    """Report every mistake in a scenario, or preview its coverage, fleet and data."""
    fedcav_sim.load_scenario(scenario, overrides)
    with progress_display() as show:
        preview = fedcav_sim.check(scenario, overrides, out=out, on_progress=show)
    print(preview)


@app.command(cls=Command)
def new(
    folder: Annotated[Path, argument("DIR", "A new or empty folder.")],
    source: Annotated[str, option("MAP", _MAPS, "--from")] = "downtown",
    fleet: Annotated[
        int | None, option("N", "Connect this many vehicles. Default: 40, or what fixed traffic gives.")
    ] = None,
    duration_s: Annotated[float, option("S", "Simulate this many seconds.")] = 1800,
    profile: Annotated[str | None, option("steady|rush", "Choose how the generated traffic varies over time.")] = None,
    mix: Annotated[
        str | None, option("car=8,bus=1,...", "Generate these shares of car, bus, truck and cyclist.")
    ] = None,
) -> None:
    """Write a short, commented scenario for any map."""
    shares = None if mix is None else as_mapping(mix.split(","))
    with progress_display() as show:
        path = fedcav_sim.new(
            folder, source, fleet=fleet, duration_s=duration_s, profile=profile, mix=shares, on_progress=show
        )
    if source == "grid" and not Path(source).is_file():
        print(GRID_NOTE)
    quoted = shlex.quote(str(path))
    print(f"Wrote {path}. Next:\n  fedcav-sim check {quoted}\n  fedcav-sim run {quoted}")


app.command(cls=Command)(report)
app.command(cls=Command)(forget)
app.command(cls=Command)(data)
app.command(cls=Command)(profile)


@app.command("list", cls=Command)
def list_() -> None:
    """List the shipped scenarios and maps, and every built-in choice."""
    print_catalogue()


def main() -> None:
    """Run the command line. A user's mistake ends in a message and status 2, not in a traceback."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the workers end with it
    gc.set_threshold(100_000, 50, 50)  # a timeline makes millions of short-lived objects, and few cycles
    try:
        app()
    except FedcavError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        hint = " Free some space, then go on with --resume." if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
        print(f"Error: {error}.{hint}", file=sys.stderr)
        sys.exit(1)
    except Exception as error:
        if not (place := place_in_a_plugin(error)):
            raise
        print(f"Error: {place}{type(error).__name__}: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # spares a last sweep of everything at exit
