"""Reading the text files of a dataset, which hold one record on each line."""

from collections.abc import Callable
from pathlib import Path

from fedcav.errors import InputError, read_text


def parse_lines[T](file: Path, parse: Callable[[str], T]) -> list[T]:
    """Return `parse` of each line, without its `#` comment. Blank lines are passed over.

    Raises:
        InputError: With the file and the line, if `parse` raises a `ValueError`.
    """
    parsed = []
    for number, line in enumerate(read_text(file).split("\n"), 1):
        if content := line.partition("#")[0].strip():
            try:
                parsed.append(parse(content))
            except ValueError as error:
                raise InputError(f"{file}, line {number}: {error}") from None
    return parsed
