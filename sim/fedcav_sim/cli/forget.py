"""The `forget` command."""

from pathlib import Path
from typing import Annotated

from fedcav.errors import InputError
from fedcav_sim.cli.command import Device, Out, Workers, argument, option
lazy import fedcav_sim
lazy from fedcav_sim.cli.display import print_forgetting, progress_display


def forget(
    run: Annotated[Path, argument("RUN", "The folder of a finished run. It is only read.")],
    vehicles: Annotated[str, option("A,B", "Forget these vehicles, by their numbers in vehicles.csv, such as 3,7.")],
    out: Out = None,
    method: Annotated[
        str, option("exact|federaser", "Forget exactly, or by FedEraser, which is cheaper and approximate.")
    ] = "exact",
    every: Annotated[int | None, option("N", "FedEraser calibrates one version in N. Default: 2.")] = None,
    share: Annotated[float | None, option("X", "A calibration does this share of a job's work. Default: 0.5.")] = None,
    exact: Annotated[
        Path | None, option("DIR", "Give FedEraser's distance from the exact forgetting in DIR, made if need be.")
    ] = None,
    workers: Workers = None,
    device: Device = "auto",
) -> None:
    """Write a run's folder without some vehicles' contribution, on the same timeline."""
    if exact and method == "exact":
        raise InputError("--exact: is for --method federaser")
    with progress_display("The same command, with --out naming its folder, goes on from here.") as show:
        results = fedcav_sim.forget(
            run,
            vehicles,
            out=out,
            method=method,
            every=every,
            share=share,
            workers=workers,
            device=device,
            on_progress=show,
        )
    print_forgetting(results)
    if exact:
        with progress_display() as show:
            fedcav_sim.forget(run, vehicles, out=exact, workers=workers, device=device, on_progress=show)
        print(fedcav_sim.distance_from_exact(run, results.folder, exact))
