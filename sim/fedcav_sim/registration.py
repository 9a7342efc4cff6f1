"""The entry of `FedCav-v0` in Gymnasium's registry, made without importing Gymnasium."""

import sys
lazy from collections.abc import Sequence
lazy from importlib.machinery import ModuleSpec
lazy from types import ModuleType

ENVIRONMENT_ID = "FedCav-v0"


def register_environment() -> None:
    """Register the environment now if Gymnasium has been imported, and else as soon as it is."""
    if gymnasium := sys.modules.get("gymnasium"):
        _register(gymnasium)
    else:
        sys.meta_path.insert(0, _AfterGymnasium())


def _register(gymnasium: ModuleType) -> None:
    if ENVIRONMENT_ID not in gymnasium.registry:
        gymnasium.register(ENVIRONMENT_ID, entry_point="fedcav_sim.environment:FedCavEnv")


class _AfterGymnasium:
    """An import hook. `gymnasium.make("fedcav_sim:...")` runs none of our code if we were imported before it."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "gymnasium":
            return None
        others = [finder for finder in sys.meta_path if not isinstance(finder, _AfterGymnasium)]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == "gymnasium":  # a loader may serve other modules too
                    _register(module)

            spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec
