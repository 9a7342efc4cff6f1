"""The import of an app's own modules: afresh for each run, with the simulated clock, and leaving no `__pycache__`."""

import builtins
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from fedcav.errors import InputError, suggest
from fedcav.flower.user_code import describe_error
from fedcav_sim.engine.protocols.flower import Entry


class AppModules(MetaPathFinder, Loader):
    """An import hook for the modules under the entries' roots. In them, `import time` gives the module `time`."""

    def __init__(self, entries: Sequence[Entry], time: ModuleType) -> None:
        self._roots = list(dict.fromkeys(entry.root for entry in entries))
        self._names: set[str] = set()
        self.files: set[Path] = set()
        """The app's files that have been imported so far."""

        def import_(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
            return time if (name, level) == ("time", 0) else builtins.__import__(name, globals, locals, fromlist, level)

        self._builtins = vars(builtins) | {"__import__": import_}

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Use the hook within this block, and afterwards forget the modules that it imported."""
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            for name in self._names:
                sys.modules.pop(name, None)

    def load[T](self, entry: Entry, kind: type[T]) -> T:
        """Import the app of this kind that `entry` names, or raise an `InputError` that says why it cannot be."""
        file = entry.root.joinpath(*entry.module.split("."))
        place = f"federation.mode: {file if file.is_dir() else file.with_suffix('.py')}"
        try:
            module = import_module(entry.module)
        except Exception as error:
            raise InputError(f"{place} failed to load: {describe_error(error, self.files)}") from error
        if entry.module not in self._names or not Path(module.__file__ or "").is_relative_to(entry.root):
            raise InputError(f"{place} cannot be loaded: the name '{entry.module}' is taken by {module!r}")
        if not isinstance(app := getattr(module, entry.attribute, None), kind):
            others = [name for name, value in vars(module).items() if isinstance(value, kind)]
            raise InputError(f"{place} has no {kind.__name__} '{entry.attribute}'. {suggest(entry.attribute, others)}")
        return app

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        top = name.partition(".")[0]
        if path is not None and top not in self._names:
            return None
        spec = PathFinder.find_spec(name, path or [*map(str, self._roots), *sys.path])
        if spec is None:
            return None
        folders = list(spec.submodule_search_locations or [])
        if path is None and Path(folders[0] if folders else spec.origin or "").parent not in self._roots:
            return None
        self._names.add(name)
        if spec.origin is None:  # a package with no __init__.py would look for its folders in sys.path again
            spec.submodule_search_locations = folders
        elif spec.origin.endswith(".py"):
            spec.loader = self
        return spec

    def exec_module(self, module: ModuleType) -> None:
        self.files.add(file := Path(str(module.__file__)))
        vars(module)["__builtins__"] = self._builtins
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
