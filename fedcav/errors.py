"""The errors that are shown as a message, without a traceback."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Real
from pathlib import Path

MAX_TEXT_BYTES = 250_000_000


class FedcavError(Exception):
    """A failure whose message says all that the user needs."""


class InputError(FedcavError):
    """A mistake in a setting or an input file. The message names the place and the cause.

    Its `args` hold one message for each mistake.
    """

    def __str__(self) -> str:
        return "\n".join(map(str, self.args))


def call_collecting_errors[T](steps: Iterable[Callable[[], T]]) -> list[T]:
    """The result of each step. If any is refused, all are still tried, and their mistakes are raised together."""
    results: list[T] = []
    mistakes: list[str] = []
    for step in steps:
        try:
            results.append(step())
        except InputError as error:
            mistakes += error.args
    if mistakes:
        raise InputError(*dict.fromkeys(mistakes))
    return results


def is_count(value: object) -> bool:
    """Whether this is a whole number, 0 or more, of any numeric type."""
    return isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer() and float(value) >= 0


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or lists them when none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.6):
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    listed = list(by_lower_case.values())
    return f"Choose from: {', '.join(listed[:30]) or '(none)'}{', ...' if len(listed) > 30 else ''}."


@contextmanager
def reading(path: Path, *faults: type[Exception]) -> Iterator[None]:
    """Turn a failure to open or decode `path`, or one of `faults`, into an error that names the file."""
    expected: tuple[type[Exception], ...] = (OSError, EOFError, zlib.error, *faults)
    try:
        yield
    except UnicodeError as error:
        raise InputError(f"{path}: not UTF-8 text ({error}). Save it as UTF-8.") from None
    except expected as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """The text of a user's file, without a byte-order mark and with any line ends as newlines."""
    with reading(path):
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: larger than the limit of {max_bytes:,} bytes for such a file")
        return path.read_text(encoding="utf-8-sig")
