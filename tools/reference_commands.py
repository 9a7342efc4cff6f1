"""The page of the commands and their options, from the command line's own declarations."""

import re
from collections.abc import Iterator
from typing import Any

import typer
from typer.core import TyperArgument

from fedcav_sim.cli.main import app

INTRODUCTION = """\
# Commands

<!-- Written by tools/write_reference.py. Edit sim/fedcav_sim/cli, not this page. -->

This page lists the commands of `fedcav-sim` with their arguments and options. `--help` prints the same for one command.

```sh
fedcav-sim run urban_rush fleet.size=20 --no-train
fedcav-sim run --help
fedcav-sim --version
```

A command exits with status 0 if it succeeds, with 2 after a mistake in its input, and with 1 after any other failure.
`python -m fedcav_sim` is the same program. The [Python API](api/python.md) does the same work from a script."""


def _entry(parameter: Any) -> str:
    shown = parameter.metavar or "|".join(getattr(parameter.type, "choices", ()))
    text = re.sub(r"--[\w-]+", r"`\g<0>`", parameter.help)
    if isinstance(parameter, TyperArgument):
        return f"- **`{shown or str(parameter.name).upper()}`**\\\n  {text}"
    name = parameter.opts[0] if parameter.is_flag else f"{parameter.opts[0]} {shown}"
    facts = [
        "required" if parameter.required else "",
        "" if parameter.default in (None, False) else f"default `{parameter.default}`",
        "may be repeated" if parameter.multiple else "",
    ]
    brackets = f" ({'; '.join(filter(None, facts))})" if any(facts) else ""
    return f"- **`{name}`**{brackets}\\\n  {text}"


def commands_page() -> Iterator[str]:
    """Yield the lines of the page."""
    yield INTRODUCTION
    group: Any = typer.main.get_command(app)
    for name, command in group.commands.items():
        context = typer.Context(command, info_name=name)
        command.restore_help_of_arguments()
        usage = " ".join(["fedcav-sim", name, *command.collect_usage_pieces(context)])
        yield f"\n## {name}\n\n{command.help}\n\n```text\n{usage}\n```"
        if command.params:
            yield ""
            yield from map(_entry, command.params)
