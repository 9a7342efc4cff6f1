"""Building a Flower strategy from a scenario's settings, and refusing those that cannot run as an algorithm."""

import inspect
from collections.abc import Iterator
from typing import Any

from flwr.serverapp import strategy as shipped
from flwr.serverapp.strategy import Strategy

from fedcav.errors import suggest
from fedcav.flower.settings import OuterStrategySettings, StrategySettings
from fedcav.flower.user_code import describe_error, seeded
from fedcav.plugins import load_class

SHIPPED: dict[str, type[Strategy]] = {
    name: getattr(shipped, name) for name in shipped.__all__ if name not in ("Result", "Strategy")
}
_UNSUITABLE = {
    (shipped.FedXgbBagging, shipped.FedXgbCyclic): "it joins XGBoost trees, and the model is a neural network",
    (shipped.DifferentialPrivacyClientSideFixedClipping, shipped.DifferentialPrivacyClientSideAdaptiveClipping): (
        "it leaves the clipping to a mod of the ClientApp, and there is none. Use its ServerSide form, or mode flower"
    ),
}
_ROBUST = (shipped.FedMedian, shipped.FedTrimmedAvg, shipped.MultiKrum, shipped.Bulyan)
_SELECTS = "the scenario chooses the vehicles. Set federation.selection, clients_per_round and mode.quorum"
_EVALUATES = "the scenario scores the global model on the server. Mode flower has federated evaluation"
_NOT_OPTIONS = {
    **dict.fromkeys(("fraction_train", "min_train_nodes", "min_available_nodes"), _SELECTS),
    **dict.fromkeys(("fraction_evaluate", "min_evaluate_nodes"), _EVALUATES),
    "accountant": "mobility decides who takes part, so no accountant's assumptions hold",
    "strategy": "name the inner strategy in wraps",
}


def build(settings: OuterStrategySettings, seed: int = 0) -> Strategy:
    """Return a new strategy, or raise a `ValueError` that says what is wrong with its settings."""
    with seeded(seed):
        strategy = _instantiate(settings, _instantiate(settings.wraps, None) if settings.wraps else None)
    for one in layers(strategy):
        for name in {"min_train_nodes", "min_available_nodes"} & vars(one).keys():
            setattr(one, name, 1)  # whatever arrived is a round
    return strategy


def layers(strategy: Strategy) -> Iterator[Strategy]:
    """Yield the strategy, and those that it wraps."""
    yield strategy
    for inner in vars(strategy).values():
        if isinstance(inner, Strategy):
            yield from layers(inner)


def is_robust(strategy: Strategy) -> bool:
    """Return whether the strategy, or one that it wraps, is one of Flower's Byzantine-robust ones."""
    return any(isinstance(one, _ROBUST) for one in layers(strategy))


def least_updates(strategy: Strategy) -> int:
    """Return the fewest updates that the strategy can aggregate. Only Bulyan needs more than one."""
    return max(4 * one.num_malicious_nodes + 3 if isinstance(one, shipped.Bulyan) else 1 for one in layers(strategy))


def _instantiate(settings: StrategySettings, inner: Strategy | None) -> Strategy:
    kind = _class_of(settings)
    for kinds, reason in _UNSUITABLE.items():
        if issubclass(kind, kinds):
            raise ValueError(f"strategy {kind.__name__} cannot be used: {reason}")
    options: dict[str, Any] = settings.options | ({"strategy": inner} if inner else {})
    parameters = inspect.signature(kind).parameters
    takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
    if not (inner or "strategy" in settings.options) and "strategy" in parameters:
        raise ValueError(f"strategy {kind.__name__} is a wrapper. Name the strategy inside it, such as wraps: FedAvg")
    if inner and "strategy" not in parameters and not takes_any:
        raise ValueError(f"strategy {kind.__name__} is no wrapper. Leave wraps out")
    for name, value in settings.options.items():
        if name in _NOT_OPTIONS:
            raise ValueError(f"options.{name} cannot be set: {_NOT_OPTIONS[name]}")
        if name not in parameters and not takes_any:
            hint = suggest(name, [known for known in parameters if known not in _NOT_OPTIONS])
            raise ValueError(f"options.{name} is no argument of {kind.__name__}. {hint}")
        if name in parameters:
            _check_type(name, value, parameters[name].annotation)
    try:
        return kind(**options)
    except Exception as error:
        cause = describe_error(error, [settings.file] if settings.file else [])
        raise ValueError(f"strategy {kind.__name__} cannot be made from its options: {cause}") from error


def _class_of(settings: StrategySettings) -> type[Strategy]:
    if settings.file:
        return load_class(settings.file, settings.strategy.rpartition(":")[2], Strategy)  # type: ignore[type-abstract]
    for name, kind in SHIPPED.items():
        if name.lower() == settings.strategy.lower():
            return kind
    raise ValueError(f"strategy '{settings.strategy}' is unknown. {suggest(settings.strategy, SHIPPED)}")


def _check_type(name: str, value: Any, annotation: Any) -> None:
    """Refuse an option that should be a number and is not. Flower would fail only in the first round that uses it."""
    wanted = getattr(annotation, "__name__", annotation)
    kinds, words = {"float": ((int, float), "a number"), "int": ((int,), "a whole number")}.get(wanted, (None, ""))
    if kinds and type(value) not in kinds:
        raise ValueError(f"options.{name} should be {words}, not {value!r}")
