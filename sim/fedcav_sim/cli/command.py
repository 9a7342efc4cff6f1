"""A command whose plain help reads the same under every supported release of Typer."""

import inspect
from typing import Any, get_args

from typer.core import TyperArgument, TyperCommand
from typer.models import ArgumentInfo


class Command(TyperCommand):
    """Typer's command, with the faults of its help mended."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """The arguments as we name them. Newer releases put brackets of their own around a name."""
        return ["[OPTIONS]", *(argument.metavar or str(argument.name).upper() for argument in self._arguments())]

    def get_help(self, ctx: Any) -> str:
        """Typer 0.20 loses each argument's help under Click 8.5, and escapes brackets as if for Rich."""
        assert self.callback is not None
        parameters = inspect.signature(self.callback).parameters
        for argument in self._arguments():
            for declared in get_args(parameters[str(argument.name)].annotation):
                if isinstance(declared, ArgumentInfo):
                    argument.help = declared.help
        return super().get_help(ctx).replace("\\[", "[")

    def format_arguments(self, ctx: Any, formatter: Any) -> None:
        """Nothing: Click 8.5 lists the arguments here, and Typer lists them again with the options."""

    def _arguments(self) -> list[TyperArgument]:
        return [parameter for parameter in self.params if isinstance(parameter, TyperArgument)]
