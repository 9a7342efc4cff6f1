"""Choices that were written down, such as those of an episode of the Gymnasium environment."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import ValidationError

from fedcav.errors import InputError, read_text
from fedcav.settings import InputPath, Settings
from fedcav_sim.engine.selectors.base import Candidates, Selector
from fedcav_sim.fleet.work import Work


class Choice(Settings):
    """A decision's time, and the vehicles that were chosen in it, each with its work."""

    time_s: float
    vehicles: dict[int, Work | None]


def choices_text(choices: Iterable[Choice]) -> str:
    """The content of a file for `recorded`."""
    return "".join(choice.model_dump_json(exclude_none=True) + "\n" for choice in choices)


class Recorded(Selector):
    """Repeats the choices of an episode that the Gymnasium environment has saved."""

    file: InputPath
    """This file has a line of JSON for each decision. A line gives its `time_s`, and `vehicles`, which maps each
    vehicle to its work or to `null`."""
    _lines: Iterator[tuple[int, str]] | None = None

    def select(self, candidates: Candidates, count: int) -> dict[int, Work | None]:
        self._lines = self._lines or enumerate(read_text(self.file).splitlines(), 1)
        number, line = next(self._lines, (0, None))
        choice = None if line is None else _parsed(line, self.file, number)
        if choice is None or choice.time_s != candidates.time_s:
            found = f"line {number} is for {choice.time_s:g} s" if choice else "it has no more lines"
            raise InputError(
                f"{self.file}: the run has a decision at {candidates.time_s:g} s, but {found}. "
                "Choices can be repeated only on the timeline that they were made on"
            )
        return choice.vehicles


def _parsed(line: str, file: Path, number: int) -> Choice:
    try:
        return Choice.model_validate_json(line)
    except ValidationError as failure:
        error = failure.errors()[0]
        place = "".join(f"{part}: " for part in error["loc"])
        raise InputError(f"{file}, line {number}: {place}{error['msg']}") from None
