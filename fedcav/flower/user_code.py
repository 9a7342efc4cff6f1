"""Helpers for calling a user's Flower code, which draws from global generators and may raise anything."""

import random
import re
import sys
import traceback
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path

import numpy as np

from fedcav.errors import InputError
from fedcav.installed import needs_training_libraries


def load_torch_for(files: Collection[Path]) -> None:
    """Import torch now if one of the user's files imports it anywhere, so that `seeded` covers its first draws."""
    if any(re.search(rb"\b(import|from) [\w, ]*torch", file.read_bytes()) for file in files):
        try:
            import_module("torch")
        except ModuleNotFoundError:
            raise InputError(needs_training_libraries("federation.mode: this app")) from None


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators of Python, NumPy and, if it is loaded, torch on the CPU. Put them back afterwards."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(divmod(seed, 2**32))  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
            stack.enter_context(torch.enable_grad())  # a client's call is nested in its server's
        yield


def describe_error(error: BaseException, files: Collection[Path]) -> str:
    """Return the error as text, preceded by the last line of one of `files` that it passed through."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename) in files]
    place = f"{frames[-1].filename}, line {frames[-1].lineno}: " if frames else ""
    return f"{place}{type(error).__name__}: {error}"
