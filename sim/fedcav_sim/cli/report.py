"""The `report` command."""

from pathlib import Path
from typing import Annotated

import typer

lazy from fedcav_sim.commands import report as rebuild

Target = Annotated[float | None, typer.Option(metavar="X", help="Report the cost to reach this headline score.")]
DetectionTarget = Annotated[float | None, typer.Option(metavar="X", help="The same as --target, for detection only.")]


def report(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="The folder of a run or a sweep, or those of several runs.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder for a comparison of runs. Default: under runs/.")
    ] = None,
    figures: Annotated[bool, typer.Option("--figures", help="Also write the charts as PDF and PNG.")] = False,
    gif: Annotated[bool, typer.Option("--gif", help="Also write a run's replay as a GIF.")] = False,
    gif_from_s: Annotated[float | None, typer.Option(metavar="S", help="Where the GIF starts. Default: 0.")] = None,
    gif_to_s: Annotated[float | None, typer.Option(metavar="S", help="Where it ends. Default: 600 s later.")] = None,
    target: Target = None,
    target_map50: DetectionTarget = None,
    metrics: Annotated[
        str | None, typer.Option(metavar="A,B", help="A sweep's main columns and figures, such as updates,lost_share.")
    ] = None,
) -> None:
    """Rebuild the report of a run or a sweep, or compare runs."""
    print(
        rebuild.report(
            *folders,
            out=out,
            figures=figures,
            gif=gif,
            gif_from_s=gif_from_s,
            gif_to_s=gif_to_s,
            target=target,
            target_map50=target_map50,
            metrics=metrics,
        )
    )
