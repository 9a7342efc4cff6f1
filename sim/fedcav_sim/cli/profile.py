"""`fedcav-sim profile`."""

from pathlib import Path
from typing import Annotated

import typer

from fedcav.errors import InputError
lazy from fedcav.yamlfile import parse_yaml
lazy from fedcav_sim.commands import profile as profiler


def profile(
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Names, or one map such as '{name: yolov8s, freeze: 10}'. Default: yolov8n."),
    ] = None,
    imgsz: Annotated[str, typer.Option(metavar="PX,PX", help="Long sides of the frames.")] = "320,640",
    batch: Annotated[str, typer.Option(metavar="N,N", help="Images in a step.")] = "4,8",
    aspect: Annotated[float, typer.Option(metavar="X", help="Width over height; KITTI's is 3.3.")] = 1.0,
    seconds: Annotated[float, typer.Option(metavar="S", help="How long each setting trains.")] = 5.0,
    device: Annotated[str, typer.Option(metavar="D", help="cpu, or a GPU such as 0.")] = "auto",
    threads: Annotated[int | None, typer.Option(metavar="N", help="CPU threads. Default: one per core.")] = None,
    precision: Annotated[str, typer.Option(metavar="auto|fp32|bf16", help="As train.precision.")] = "auto",
    optimizer: Annotated[str | None, typer.Option(metavar="muon|adamw|sgd", help="Default: the model's.")] = None,
    cpu_time: Annotated[
        bool, typer.Option("--cpu-time", help="On a busy host: use one thread, and fit the profile to its CPU time.")
    ] = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder. Default: one under runs/.")] = None,
) -> None:
    """Measure detectors on this machine, and write a device profile for scenarios."""
    sides_px, batches = _numbers("--imgsz", imgsz), _numbers("--batch", batch)
    models = [
        one
        for given in model or ["yolov8n"]
        for one in ([parse_yaml(given, "--model")[0]] if given.lstrip().startswith("{") else given.split(","))
    ]
    done = profiler.profile(
        models,
        sides_px,
        batches,
        aspect=aspect,
        seconds=seconds,
        device=device,
        threads=threads,
        precision=precision,
        optimizer=optimizer,
        cpu_time=cpu_time,
        out=out,
        on_progress=lambda text: typer.echo(text, err=True),
    )
    typer.echo(done)
    if done.device is None:
        raise typer.Exit(1)


def _numbers(option: str, text: str) -> list[int]:
    if not all(part.strip().isdecimal() for part in text.split(",")):
        raise InputError(f"{option} {text}: should be whole numbers with commas between them")
    return [int(part) for part in text.split(",")]
