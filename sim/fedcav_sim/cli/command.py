"""What the commands share: ways to declare options, and help that reads the same under every release of Typer."""

import inspect
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, Option
from typer.core import TyperArgument, TyperCommand
from typer.models import ArgumentInfo


def argument(shown: str, text: str) -> Any:
    """Declare a positional argument, with how its value is `shown` in the help and the `text` beside it."""
    return Argument(metavar=shown, help=text)


def option(shown: str, text: str, *names: str, **checks: Any) -> Any:
    """Declare an option that takes a value. By default it has the name of its parameter."""
    return Option(*names, metavar=shown, help=text, **checks)


def flag(name: str, text: str) -> Any:
    """Declare an option that takes no value."""
    return Option(name, help=text)


Out = Annotated[Path | None, option("DIR", "Write the results into this new folder. Default: one under runs/.")]
Workers = Annotated[
    int | None,
    option("N", "Train this many jobs at once. Default: one per core, up to 8, or what the GPUs hold.", min=1),
]
Device = Annotated[str, option("D", "Train on cpu, on every GPU with cuda, or on a list of GPUs such as 0,2.")]
Target = Annotated[float | None, option("X", "Report the cost to reach this value of the headline metric.")]
DetectionTarget = Annotated[float | None, option("X", "Do the same as --target, for detection only.")]


class Command(TyperCommand):
    """Typer's command, with the faults of its help mended."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Return the arguments as they were declared. Newer releases put brackets of their own around a name."""
        return ["[OPTIONS]", *(one.metavar or str(one.name).upper() for one in self._arguments())]

    def get_help(self, ctx: Any) -> str:
        """Return the help. Typer 0.20 escapes its brackets as for Rich."""
        self.restore_help_of_arguments()
        return super().get_help(ctx).replace("\\[", "[")

    def restore_help_of_arguments(self) -> None:
        """Give each argument its help again, which Typer 0.20 loses under Click 8.5."""
        assert self.callback is not None
        parameters = inspect.signature(self.callback).parameters
        for one in self._arguments():
            for declared in get_args(parameters[str(one.name)].annotation):
                if isinstance(declared, ArgumentInfo):
                    one.help = declared.help

    def format_arguments(self, ctx: Any, formatter: Any) -> None:
        """Nothing: Click 8.5 lists the arguments here, and Typer lists them again with the options."""

    def _arguments(self) -> list[TyperArgument]:
        return [parameter for parameter in self.params if isinstance(parameter, TyperArgument)]
