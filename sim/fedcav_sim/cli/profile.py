"""`fedcav-sim profile`."""

from typing import Annotated, Any

import typer

from fedcav.errors import InputError
from fedcav_sim.cli.command import Out, flag, option
lazy from fedcav.yamlfile import parse_yaml
lazy from fedcav_sim.commands import profile as profiler


def profile(
    model: Annotated[
        list[str] | None,
        option("A,B", "Measure these models: names, or a map such as '{name: yolov8s, freeze: 10}'. Default: yolov8n."),
    ] = None,
    imgsz: Annotated[str, option("PX,PX", "Try frames with these long sides, in pixels.")] = "320,640",
    batch: Annotated[str, option("N,N", "Try these numbers of images in a step.")] = "4,8",
    aspect: Annotated[float, option("X", "Give frames this ratio of width to height. KITTI's is 3.3.")] = 1.0,
    seconds: Annotated[float, option("S", "Train each setting for this many seconds.")] = 5.0,
    device: Annotated[str, option("D", "Measure on cpu, or on a GPU such as 0.")] = "auto",
    threads: Annotated[int | None, option("N", "Use this many CPU threads. Default: one per core.")] = None,
    precision: Annotated[str, option("auto|fp32|bf16", "Compute in this precision, as train.precision does.")] = "auto",
    optimizer: Annotated[
        str | None, option("muon|adamw|sgd", "Train with this optimiser. Default: the model's.")
    ] = None,
    cpu_time: Annotated[bool, flag("--cpu-time", "On a busy host: use one thread, and count CPU time.")] = False,
    out: Out = None,
) -> None:
    """Measure detectors on this machine, and write a device profile for scenarios."""
    models: list[Any] = []
    for given in model or ["yolov8n"]:
        models += [parse_yaml(given, "--model")[0]] if given.lstrip().startswith("{") else given.split(",")
    done = profiler.profile(
        models,
        _numbers("--imgsz", imgsz),
        _numbers("--batch", batch),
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
