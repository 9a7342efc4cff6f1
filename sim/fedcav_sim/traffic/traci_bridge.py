"""The package `traci`, joined to the SUMO of a live run in place of a socket.

Its classes and functions are replaced for as long as the run lasts, so it does not matter when or how it was imported.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

from fedcav.errors import InputError

type Controls = Mapping[str, Callable[..., Any]]
"""Functions that stand in for those of `traci` that start, step or close SUMO, by their names there."""

_REFUSED = ("start", "init", "connect", "simulationStep", "simulationStepLegacy", "executeMove", "load", "close")
_PASSED_ON = ("addStepListener", "removeStepListener", "getVersion", "hasGUI", "isLoaded", "setLegacyGetLeader")


@contextmanager
def traci_joined_to(libsumo: Any, controls: Controls) -> Iterator[None]:
    """Make `traci` act on libsumo's simulation. Starting, stepping or closing it is refused, but for `controls`."""
    traci = import_module("traci")
    main = import_module("traci.main")
    # libsumo has an exception of its own, and a script may catch either.
    error = type("TraCIException", tuple({main.TraCIException: 0, libsumo.TraCIException: 0}), {"__init__": _plain})
    steering = {name: _refusal(name) for name in _REFUSED} | dict(controls)
    functions = steering | {name: getattr(libsumo, name) for name in _PASSED_ON}
    functions |= {"getConnection": lambda label="": traci, "getLabel": lambda: "default"}
    functions |= {"setOrder": lambda order: None, "switch": lambda label: None}
    of_simulation = {"step": steering["simulationStep"], "executeMove": steering["executeMove"]}
    with ExitStack() as restoring:
        for name, domain in vars(main).items():
            if isinstance(domain, import_module("traci.domain").Domain):
                methods = _methods(type(domain), getattr(libsumo, name), libsumo.TraCIException, error)
                methods |= of_simulation if name == "simulation" else {}
                _replace(type(domain), {key: staticmethod(one) for key, one in methods.items()}, restoring)
        _replace(libsumo.simulation, {key: staticmethod(one) for key, one in of_simulation.items()}, restoring)
        _replace(libsumo, steering, restoring)
        _replace(traci, {name: one for name, one in vars(main).items() if name[0] != "_"} | functions, restoring)
        # Functions that were imported by name look for the open connection.
        connection = SimpleNamespace(**functions, simulation=main.simulation)
        _replace(main.connection, {"_connections": {"": connection, "default": connection}}, restoring)
        yield


def _plain(self: Exception, message: str) -> None:
    Exception.__init__(self, message)
    vars(self).update(_command=None, _type=None)  # which traci's getCommand and getType read


def _refusal(name: str) -> Callable[..., None]:
    def refuse(*_: object, **__: object) -> None:
        advice = "" if name in ("load", "executeMove") else " To run a whole script, name its file without a class."
        raise InputError(f"traffic.hook: called traci.{name}, but the run starts, steps and closes SUMO.{advice}")

    return refuse


def _replace(owner: Any, values: Mapping[str, object], restoring: ExitStack) -> None:
    """Set these attributes of a module or class, until `restoring` closes."""
    for name, value in values.items():
        if name in vars(owner):
            restoring.callback(setattr, owner, name, vars(owner)[name])
        else:
            restoring.callback(delattr, owner, name)
        setattr(owner, name, value)


def _methods(kind: type, domain: Any, caught: type[Exception], raised: type[Exception]) -> dict[str, Any]:
    """For each method of one of traci's domains, a function that calls its namesake in libsumo's."""

    def forwarding(function: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **named: Any) -> Any:
            try:
                try:
                    return function(*arguments, **named)
                except TypeError:
                    return function(*_strictly_typed(original, arguments, named))
            except caught as error:
                raise raised(str(error)) from None

        return call

    names = [name for name in dir(kind) if name[0] != "_" and hasattr(domain, name)]
    originals = {name: getattr(kind, name) for name in names if inspect.isfunction(getattr(kind, name))}
    return {name: forwarding(getattr(domain, name), original) for name, original in originals.items()}


def _strictly_typed(original: Callable[..., Any], arguments: tuple[Any, ...], named: dict[str, Any]) -> list[Any]:
    """A call's arguments as libsumo needs them: in order, of Python's own types, and text where it takes text."""
    signature = inspect.signature(original)
    bound = signature.bind(None, *arguments, **named)
    names = list(signature.parameters)
    last = max(map(names.index, bound.arguments))
    bound.apply_defaults()
    values = []
    for name in names[1 : last + 1]:
        value = bound.arguments[name]
        default = signature.parameters[name].default
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        elif type(value).__module__.startswith("traci."):
            value = _as_record_of_libsumo(value)
        if isinstance(default, str) or name.endswith("ID") or original.__name__ == "setParameter":
            value = str(default if value is None else value)
        values.append(value)
    return values


def _as_record_of_libsumo(record: Any) -> Any:
    """libsumo's form of one of traci's records: a signal's `Logic`, or a person's `Stage`."""
    kind = getattr(import_module("libsumo"), f"TraCI{type(record).__name__}")
    return kind(*(getattr(record, name) for name in inspect.signature(type(record)).parameters))
