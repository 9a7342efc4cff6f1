"""`fedcav-sim data`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated
lazy import json
lazy from dataclasses import asdict

import typer

from fedcav_sim.cli.command import argument
lazy from fedcav.data.contents import describe_dataset


class Format(StrEnum):
    """How the contents are printed."""

    TEXT = "text"
    JSON = "json"


def data(
    path: Annotated[Path, argument("PATH", "A dataset's folder, YAML file or JSON label file.")],
    form: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="Print a table, or JSON.")
    ] = Format.TEXT,
) -> None:
    """Show what a dataset holds, and what was skipped and why."""
    contents = describe_dataset(path)
    typer.echo(json.dumps(asdict(contents), indent=2) if form is Format.JSON else contents)
