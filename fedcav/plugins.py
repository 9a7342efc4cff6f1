"""A user's `my_file.py:MyClass`, and the modules beside it that it imports."""

import __future__

import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import invalidate_caches
from pathlib import Path
from types import ModuleType

lazy import cloudpickle

from fedcav.errors import InputError
from fedcav.installed import TRAINING_LIBRARIES, needs_training_libraries
from fedcav.versions import imported_names
lazy from fedcav.cache import fingerprint

TERMINATED = 143
"""The exit status of a command that was sent SIGTERM."""
MODULE_PREFIX = "fedcav_plugin_"
_NEVER_LOCAL = {"fedcav", "fedcav_sim", *sys.stdlib_module_names}
_loaded_files: set[str] = set()


def files_of(path: Path) -> list[Path]:
    """The file, then each module and package in its folder that it imports, directly or not."""
    files = [path]
    for file in files:  # it grows as it goes
        tops = [name.partition(".")[0] for name in imported_names(file)]
        for name in (top for top in tops if top not in _NEVER_LOCAL):
            package = path.parent / name
            own = sorted(package.rglob("*.py")) if (package / "__init__.py").is_file() else [package.with_suffix(".py")]
            files += [one for one in own if one.is_file() and one not in files]
    return files


def load_class[T](path: Path, class_name: str, base: type[T]) -> type[T]:
    """The class of this name in the user's file. Raises ValueError unless it is a complete subclass of `base`."""
    files = files_of(path)
    module_name = MODULE_PREFIX + fingerprint([file.read_bytes().hex() for file in files])[:16]
    _loaded_files.update(map(str, files))
    if module_name not in sys.modules:
        module = sys.modules[module_name] = ModuleType(module_name)
        module.__file__ = str(path)
        try:
            with _importing_beside(path, files[1:]):
                # Its annotations stay text. Sending it to a worker would evaluate them, names for type checkers too.
                exec(compile(path.read_bytes(), path, "exec", __future__.annotations.compiler_flag), module.__dict__)
                for name in list(vars(module)):
                    getattr(module, name)  # a lazy import could not be sent to the workers, so it is done now
        except (Exception, SystemExit) as error:
            del sys.modules[module_name]
            if isinstance(error, ModuleNotFoundError) and error.name in TRAINING_LIBRARIES:
                raise ValueError(needs_training_libraries(str(path))) from error
            raise ValueError(f"{path} failed to load: {type(error).__name__}: {error}") from error
        cloudpickle.register_pickle_by_value(module)  # the workers cannot import it
    kind = getattr(sys.modules[module_name], class_name, None)
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise ValueError(f"{path} has no class '{class_name}' derived from {base.__module__}.{base.__name__}")
    if missing := sorted(getattr(kind, "__abstractmethods__", ())):
        raise ValueError(f"{class_name} in {path} does not define {', '.join(missing)}")
    return kind


@contextmanager
def loading(path: Path) -> Iterator[None]:
    """Let a user's script import the modules beside it, and have errors name their place in its files."""
    files = files_of(path)
    _loaded_files.update(map(str, files))
    with _importing_beside(path, files[1:]):
        yield


def place_in_a_plugin(error: BaseException) -> str:
    """`FILE, line N: ` for the last line of a plug-in that the error passed through, here or in a worker; or ``."""
    places = re.findall(r'File "(.+)", line (\d+)', "".join(traceback.format_exception(error)))
    return next((f"{file}, line {line}: " for file, line in reversed(places) if file in _loaded_files), "")


@contextmanager
def refusing_exit() -> Iterator[None]:
    """Turn a plug-in's `sys.exit` into an error. It would end the command in silence, perhaps as a success."""
    try:
        yield
    except SystemExit as error:
        if error.code == TERMINATED or not (place := place_in_a_plugin(error)):
            raise
        raise InputError(f"{place}a plug-in must not end the program, but it exited with {error.code!r}") from None


@contextmanager
def _importing_beside(path: Path, files: list[Path]) -> Iterator[None]:
    """Let a plug-in import the `files` beside it. They are then forgotten, so cloudpickle sends them whole."""
    tops = {file.relative_to(path.parent).parts[0].removesuffix(".py") for file in files}

    def forget() -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in tops}

    earlier = forget()
    usual = sys.path, sys.dont_write_bytecode, sys.pycache_prefix
    if tops:  # no bytecode is written beside the user's files, nor is any read, since it may be stale
        sys.path = [*sys.path, str(path.parent)]
        sys.dont_write_bytecode = True
        sys.pycache_prefix = str(path)
        invalidate_caches()
    try:
        yield
    finally:
        sys.path, sys.dont_write_bytecode, sys.pycache_prefix = usual
        forget()
        sys.modules.update(earlier)
