"""The `report` command."""

from pathlib import Path
from typing import Annotated

from fedcav_sim.cli.command import DetectionTarget, Target, argument, flag, option
lazy from fedcav_sim.commands import report as rebuild


def report(
    folders: Annotated[list[Path], argument("DIR...", "The folder of a run or a sweep, or several runs'.")],
    out: Annotated[Path | None, option("DIR", "A new folder for a comparison. Default: under runs/.")] = None,
    figures: Annotated[bool, flag("--figures", "Also write the charts as PDF and PNG.")] = False,
    gif: Annotated[bool, flag("--gif", "Also write a run's replay as a GIF.")] = False,
    gif_from_s: Annotated[float | None, option("S", "Where the GIF starts. Default: 0.")] = None,
    gif_to_s: Annotated[float | None, option("S", "Where it ends. Default: 600 s later.")] = None,
    target: Target = None,
    target_map50: DetectionTarget = None,
    metrics: Annotated[str | None, option("A,B", "The metrics of a sweep's main table and figures.")] = None,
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
