"""SUMO's XML files, gzipped or not, read element by element."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, cast
from xml.parsers import expat

from fedcav.errors import InputError, reading

type OnElement = Callable[[str, dict[str, str]], None]
"""Takes an element's tag and attributes."""


def open_bytes(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def parse_blocks(
    path: Path,
    on_element: OnElement,
    progress: Callable[[], str] = str,
    block_bytes: int = 1 << 22,
    on_end: Callable[[str], None] | None = None,
) -> Iterator[None]:
    """Call `on_element` at each opening tag and `on_end` at each closing one, and yield after each block of the file.

    `on_element` may raise KeyError for a missing attribute or ValueError for a bad one. `progress` adds to an error.
    """
    parser = expat.ParserCreate()
    parser.StartElementHandler = on_element
    parser.EndElementHandler = on_end
    with reading(path), open_bytes(path) as file:
        try:
            while block := file.read1(block_bytes):  # type: ignore[attr-defined]
                parser.Parse(block)
                yield
            parser.Parse(b"", True)
            yield
            return
        except expat.ExpatError as error:
            cause = f"the XML is cut off or malformed ({expat.ErrorString(error.code)})"
        except EOFError, zlib.error:
            cause = "the compressed file is cut off or damaged"
        except KeyError as error:
            cause = f"the attribute {error} is missing"
        except (ValueError, LookupError) as error:
            cause = str(error)
    raise InputError(f"{path}, line {parser.CurrentLineNumber}: {cause}{progress()}")


def parse(path: Path, on_element: OnElement, on_end: Callable[[str], None] | None = None) -> None:
    """As `parse_blocks`, for the whole file at once."""
    for _ in parse_blocks(path, on_element, on_end=on_end):
        pass


def root_tag(path: Path) -> str:
    tags: list[str] = []
    for _ in parse_blocks(path, lambda tag, _: tags.append(tag), block_bytes=256):
        if tags:
            break
    return tags[0]


def parse_time_s(text: str) -> float:
    """Seconds, `h:m:s` or `d:h:m:s`."""
    with suppress(ValueError):
        parts = [float(part) for part in text.split(":")]
        if len(parts) in (1, 3, 4) and abs(sum(parts)) < 1e12:
            return sum(part * unit for part, unit in zip(reversed(parts), (1, 60, 3600, 86_400), strict=False))
    raise ValueError(f"'{text}' is not a time in seconds, h:m:s or d:h:m:s")
