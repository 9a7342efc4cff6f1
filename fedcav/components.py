"""Interchangeable parts that a scenario names: a built-in one, or the user's own as `my_file.py:MyClass`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BeforeValidator, ValidationInfo

from fedcav.errors import suggest
from fedcav.plugins import MODULE_PREFIX, files_of, load_class
from fedcav.settings import Settings, locate


class Component(Settings):
    """The base class of every algorithm, selector, codec or other part that a scenario names.

    Its fields are its options. A scenario gives its name alone, or a map of `name` and options.
    """

    name: str = ""

    @property
    def source_files(self) -> list[Path]:
        """The user's code that it runs. A result is never reused once one of these has changed."""
        return files_of(Path(self.name.rpartition(":")[0])) if ".py:" in self.name else []


def one_of[C: Component](base: type[C], built_in: Mapping[str, type[C]]) -> BeforeValidator:
    """A validator that builds the `base` component that a value names."""

    def build(value: Any, info: ValidationInfo) -> C:
        if isinstance(value, base) and (
            built_in.get(value.name) is type(value) or type(value).__module__.startswith(MODULE_PREFIX)
        ):
            return value
        if isinstance(value, type | Component):  # a run could neither record it nor tell when it has changed
            raise ValueError(
                "should be a name, not a Python object. Name a class of your own as my_file.py:MyClass; in a "
                "notebook, begin its cell with %%writefile my_file.py"
            )
        options = dict(value) if isinstance(value, Mapping) else {"name": value}
        name = options.get("name")
        if not isinstance(name, str):
            raise ValueError("should be a name, or a map with a 'name' and options")
        if ".py:" in name:
            file, _, class_name = name.rpartition(":")
            path = locate(Path(file), info)
            kind = load_class(path, class_name, base)
            name = f"{path}:{class_name}"
        elif (name := name.strip().lower()) in built_in:
            kind = built_in[name]
        else:
            hint = suggest(name, built_in) if built_in else "Write my_file.py:MyClass."
            raise ValueError(f"'{name}' is unknown. {hint}")
        return kind.model_validate(options | {"name": name}, context=info.context)

    return BeforeValidator(build)


def none_or_one_of[C: Component](base: type[C], built_in: Mapping[str, type[C]]) -> BeforeValidator:
    """As `one_of`, for a part that may be left out: `none`, `off` and `null` give None."""
    build: Any = one_of(base, built_in).func

    def build_if_named(value: Any, info: ValidationInfo) -> C | None:
        return None if is_left_out(value) else build(value, info)

    return BeforeValidator(build_if_named)


def typed_name(value: Any) -> str:
    """The name in a value as it was typed, alone or in a map, spelled as the built-in ones are."""
    name = value.get("name", "") if isinstance(value, Mapping) else value
    return str(name).strip().lower()


def is_left_out(value: Any) -> bool:
    """Whether a value, as it was typed, asks for no component."""
    return typed_name(value) in ("none", "off", "false")
