"""JSON label files of a gigabyte or more, checked against a record's type and never held as dictionaries."""

import mmap
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from fedcav.errors import InputError, reading

MAX_JSON_BYTES = 4 * 10**9


class Record(msgspec.Struct, gc=False):
    """A base for the fields that are needed of one JSON object. Its other fields are passed over."""


def holds_a_list(path: Path) -> bool:
    """Return whether the file holds a list at its top."""
    return re.match(rb"\s*\[", _mapped(path)) is not None


def has_keys(path: Path, *keys: str) -> bool:
    """Return whether these keys all occur in the file, at any depth. It is not parsed, so it may be damaged."""
    with reading(path):
        if not 0 < path.stat().st_size <= MAX_JSON_BYTES:
            return False
    content = _mapped(path)
    return all(re.search(rf'"{key}"\s*:'.encode(), content) for key in keys)


def read_json[T](path: Path, kind: type[T]) -> T:
    """Return the whole file as a value of this type."""
    return decode(path, _mapped(path), kind, "$")


def records[T](path: Path, kind: type[T]) -> Iterator[T]:
    """Yield the items of a file that holds one list, each decoded only when it is asked for."""
    for number, item in enumerate(read_json(path, list[msgspec.Raw])):
        yield decode(path, item, kind, f"$[{number}]")


def _mapped(path: Path) -> memoryview:
    with reading(path), path.open("rb") as file:
        if not (size_bytes := path.stat().st_size):
            raise InputError(f"{path}: is empty")
        if size_bytes > MAX_JSON_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_JSON_BYTES / 1e9:g} GB for a label file")
        content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return content[len(BOM_UTF8) :] if content[: len(BOM_UTF8)] == BOM_UTF8 else content


def decode[T](path: Path, content: Any, kind: type[T], place: str) -> T:
    """Return a part of a file as a value of this type. `place` names the part in errors, such as `$.images[3]`."""
    with reading(path, RecursionError):
        try:
            return msgspec.json.decode(content, type=kind, strict=False)
        except msgspec.ValidationError as error:
            cause, _, inner = str(error).partition(" - at `$")
            raise InputError(f"{path}, at {place}{inner.rstrip('`')}: {cause}") from None
        except msgspec.DecodeError as error:
            if not (found := re.search(r"\(byte (\d+)\)", str(error))):
                raise InputError(f"{path}: ends before its JSON does. Is the download complete?") from None
            line = 1 + sum(1 for _ in re.finditer(b"\n", content[: int(found[1])]))
            raise InputError(f"{path}, line {line}: {error}. Expected plain JSON, saved as UTF-8.") from None
