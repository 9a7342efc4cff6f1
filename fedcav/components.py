"""Interchangeable parts that a scenario names: a built-in one, or the user's own as `my_file.py:MyClass`."""

import sys
from collections.abc import Mapping
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BeforeValidator, ValidationInfo

from fedcav.errors import suggest
from fedcav.settings import Settings, locate


class Component(Settings):
    """A part whose fields are its options. A scenario gives its name alone, or a map of `name` and options."""

    name: str = ""

    @property
    def source_files(self) -> list[Path]:
        """The user's code that it runs. A result is never reused once one of these has changed."""
        return [Path(self.name.rpartition(":")[0])] if ".py:" in self.name else []


C = TypeVar("C", bound=Component)
T = TypeVar("T")


def one_of(base: type[C], built_in: Mapping[str, type[C]]) -> BeforeValidator:
    """A validator that builds the `base` component that a value names."""

    def build(value: Any, info: ValidationInfo) -> C:
        if isinstance(value, base):
            return value
        options = dict(value) if isinstance(value, Mapping) else {"name": value}
        name = options.get("name")
        if not isinstance(name, str):
            raise ValueError("should be a name, or a map with a 'name' and options")
        if ".py:" in name:
            file, _, class_name = name.rpartition(":")
            path = locate(Path(file), info)
            kind, name = load_class(path, class_name, base), f"{path}:{class_name}"
        elif (name := name.strip().lower()) in built_in:
            kind = built_in[name]
        else:
            raise ValueError(
                f"'{name}' is unknown. {suggest(name, built_in) if built_in else 'Write my_file.py:MyClass.'}"
            )
        return kind.model_validate(options | {"name": name}, context=info.context)

    return BeforeValidator(build)


def load_class(path: Path, class_name: str, base: type[T]) -> type[T]:
    import cloudpickle

    from fedcav.cache import file_sha256

    module_name = f"fedcav_plugin_{file_sha256(path)[:16]}"
    if module_name not in sys.modules:
        spec = spec_from_file_location(module_name, path)
        assert spec is not None and spec.loader is not None
        module = sys.modules[module_name] = module_from_spec(spec)
        try:
            # Compiled here, not by the loader, which would write a __pycache__ beside the user's file.
            exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
        except Exception as error:
            del sys.modules[module_name]
            raise ValueError(f"{path} failed to load: {type(error).__name__}: {error}") from error
        cloudpickle.register_pickle_by_value(module)  # the workers cannot import it
    kind = getattr(sys.modules[module_name], class_name, None)
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise ValueError(f"{path} has no class '{class_name}' derived from {base.__module__}.{base.__name__}")
    if missing := sorted(getattr(kind, "__abstractmethods__", ())):
        raise ValueError(f"{class_name} in {path} does not define {', '.join(missing)}")
    return kind
