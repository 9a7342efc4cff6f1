"""Where a checkpoint's files are: in the user's folder, or at their publisher and then in the cache."""

import shutil
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
lazy from urllib.request import urlopen

from fedcav.cache import cached
from fedcav.errors import InputError

CONFIG = "config.json"
_IN_A_FOLDER = ("model.safetensors", "model-*-of-*.safetensors", "pytorch_model.bin", "last.pt", "weights/last.pt")
_TIMEOUT_S = 60


def checkpoint_files(path: Path) -> list[Path]:
    """The file itself; or a folder's tensors, and its `CONFIG` if it has one."""
    if not path.is_dir():
        return [path]
    for pattern in _IN_A_FOLDER:
        if files := sorted(path.glob(pattern)):
            return files + list(path.glob(CONFIG))
    raise InputError(f"{path} holds no checkpoint. Looked for {', '.join(_IN_A_FOLDER)}.")


def format_of(path: Path) -> str | None:
    """`torch` or `safetensors`, by the first bytes."""
    with path.open("rb") as file:
        start = file.read(9)
    return "torch" if start.startswith(b"PK\x03\x04") else "safetensors" if start[8:] == b"{" else None


def download(name: str, address: str) -> Path:
    """The file in the cache. It is fetched once, and appears whole or not at all."""
    file_name = address.rpartition("/")[2]

    def fetch(folder: Path) -> None:
        if cause := _fetch(address, folder / file_name):
            raise InputError(
                f"model.weights: '{name}' could not be downloaded from {address}: {cause}. "
                "If this machine is offline, fetch the file elsewhere and give its path."
            )

    return cached("weights", [name, address], fetch) / file_name


def _fetch(address: str, path: Path) -> str | None:
    """What went wrong, if anything."""
    try:
        with urlopen(address, timeout=_TIMEOUT_S) as response, path.open("wb") as file:
            shutil.copyfileobj(response, file)
            promised_bytes = response.headers.get("Content-Length", "")
    except HTTPError as error:
        return f"the server answered {error.code} {error.reason}"
    except (OSError, HTTPException) as error:
        return str(getattr(error, "reason", error))
    if promised_bytes.isdecimal() and path.stat().st_size != int(promised_bytes):
        return f"the connection closed after {path.stat().st_size:,} of {int(promised_bytes):,} bytes"
    return None if format_of(path) else "the answer is no checkpoint, and may be a proxy's page"
