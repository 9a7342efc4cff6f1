"""The settings of a whole Flower app. `fedcav_sim.flower` runs it."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field, ValidationInfo, field_validator

from fedcav.errors import FedcavError, suggest
from fedcav.flower import require_flower
from fedcav.settings import InputPath, locate
from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.protocols.base import Process, Protocol

Config = dict[str, bool | int | float | str]
_CATEGORIES = ("train", "evaluate", "query")


class Entry(NamedTuple):
    """The place of a ServerApp or ClientApp: a module, and the name of the app in it."""

    root: Path
    """The folder that its imports start from."""
    module: str
    attribute: str

    @classmethod
    def in_file(cls, reference: str) -> Entry:
        """Return the entry for `my_file.py:name`. If the file is part of a package, the root is above that package."""
        file, _, attribute = reference.rpartition(":")
        root = Path(file).parent
        while (root / "__init__.py").is_file() and root != root.parent:
            root = root.parent
        return cls(root, ".".join(Path(file).relative_to(root).with_suffix("").parts), attribute)

    @property
    def files(self) -> list[Path]:
        """The modules in the root, and those of its packages."""
        packages = {file.parent for file in self.root.glob("*/__init__.py")} | {self.root / self.module.split(".")[0]}
        return sorted([*self.root.glob("*.py"), *(file for folder in packages for file in folder.rglob("*.py"))])


class FlowerApp(Protocol):
    """An unmodified Flower ServerApp and ClientApp, on the simulated network and clock."""

    is_direct = False

    server_app: str | None = None
    """This names the ServerApp, as `my_file.py:name`."""
    client_app: str | None = None
    """This names the ClientApp, as `my_file.py:name`."""
    project: InputPath | None = None
    """The apps come from the Flower project in this folder, whose pyproject.toml names them. It takes the place of
    `server_app` and `client_app`."""
    run_config: Config = {}
    """Every context gets this map as its `run_config`. It is laid over a project's own."""
    node_config: Config = {}
    """Every client gets this map as its `node_config`. That also holds `num-partitions`, and the vehicle's number as
    `partition-id`."""
    forward_flops: float = Field(1e9, ge=0, le=1e18)
    """One example's forward pass takes this many FLOPs. With the device, `train.epochs` and `train.batch`, they set the
    time of training."""
    examples_key: str = "num-examples"
    """A reply says in this metric how many examples it took. A reply without it is charged for one."""
    compute_s: dict[str, Annotated[float, Field(ge=0, le=1e6)]] = {}
    """This map gives a type of message a fixed time in seconds on any device, in place of FLOPs. An example is `{train:
    5, query.embed: 0.2}`."""
    poll_s: float = Field(0.1, ge=0.001, le=3600)
    """This many simulated seconds pass between the polls of a ServerApp that does not sleep between them."""
    _entries: tuple[Entry, Entry]
    _project_config: Config = {}

    @field_validator("server_app", "client_app")
    @classmethod
    def _absolute(cls, reference: str | None, info: ValidationInfo) -> str | None:
        if reference is None:
            return None
        file, _, attribute = reference.rpartition(":")
        if not (file.endswith(".py") and attribute.isidentifier()):
            raise ValueError(f"should be a file and a name in it, such as app.py:app, not '{reference}'")
        return f"{locate(Path(file), info)}:{attribute}"

    @field_validator("run_config", "node_config", mode="before")
    @classmethod
    def _dotted(cls, config: Any) -> Any:
        return dict(_flattened(config)) if isinstance(config, Mapping) else config

    @field_validator("compute_s")
    @classmethod
    def _message_types(cls, times_s: dict[str, float]) -> dict[str, float]:
        for name in times_s:
            if (category := name.partition(".")[0]) not in _CATEGORIES:
                raise ValueError(f"'{name}' is no type of message. {suggest(category, _CATEGORIES)}")
        return times_s

    def model_post_init(self, _: Any) -> None:
        if self.project and not (self.server_app or self.client_app):
            self._read_project(self.project if self.project.is_file() else self.project / "pyproject.toml")
        elif self.server_app and self.client_app and not self.project:
            self._entries = Entry.in_file(self.server_app), Entry.in_file(self.client_app)
        else:
            raise ValueError("give server_app and client_app, or else project")
        require_flower()

    @property
    def entries(self) -> tuple[Entry, Entry]:
        """The places of the ServerApp and of the ClientApp."""
        return self._entries

    @property
    def whole_run_config(self) -> Config:
        """The project's config with `run_config` laid over it."""
        return self._project_config | self.run_config

    @property
    def source_files(self) -> list[Path]:
        project = [self.entries[0].root / "pyproject.toml"] if self.project else []
        return [*project, *dict.fromkeys(file for entry in self.entries for file in entry.files)]

    def run(self, engine: Engine) -> Process:
        raise FedcavError("a ServerApp drives the clock itself, so it needs an AppSimulation")

    def _read_project(self, file: Path) -> None:
        try:
            app = tomllib.loads(file.read_text("utf-8-sig")).get("tool", {}).get("flwr", {}).get("app", {})
        except (OSError, ValueError) as error:
            raise ValueError(f"project: {file}: {getattr(error, 'strerror', None) or error}") from None

        def entry(component: str) -> Entry:
            module, _, attribute = str(app.get("components", {}).get(component, "")).partition(":")
            if not (module and attribute):
                raise ValueError(f"project: {file}: [tool.flwr.app.components] should give {component} = 'module:name'")
            return Entry(file.parent, module, attribute)

        self._entries = entry("serverapp"), entry("clientapp")
        self._project_config = known = dict(_flattened(app.get("config", {})))
        for key in self.run_config:
            if key not in known:
                raise ValueError(f"run_config: '{key}' is not in {file}. {suggest(key, known)}")


def _flattened(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the keys and values of nested tables, with the keys joined by dots as Flower does."""
    for key, value in config.items():
        yield from _flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [(f"{prefix}{key}", value)]
