"""Scenarios of earlier formats, brought up to date so that they mean what they meant."""

from pathlib import PurePath
from typing import Any

from fedcav.components import typed_name
from fedcav.semi.settings import with_preset
from fedcav_sim.scenario.overrides import assign, flatten, remove

FORMAT_VERSION = 2
_DEFAULTS_OF_FORMAT_1 = {
    "zones": "evening",
    "network.policy": "rsu_first",
    "train.lrf": 0.05,
    "evaluation.smoothing": 0,
    "traffic.horizon_s": 0,
    "traffic.survey_seed": "own",
}
_SEMI_OF_FORMAT_1 = {
    "rate_after_warmup": None,
    "keep_statistics": False,
    "orthogonality": 0.001,
    "teacher_memory": 0,
    "own_statistics": False,
    "sure_from": 0.6,
    "soft_targets": False,
    "one_class_per_box": False,
}
_OPTIONS_OF_FORMAT_1: dict[str, dict[str, dict[str, Any]]] = {
    "federation.algorithm": {
        "fedavgm": {"momentum": 0.5},
        "fedadam": {"lr": 0.01, "beta1": 0.9},
        "fedyogi": {"lr": 0.01, "beta1": 0.9},
    },
    "federation.mode": {"fda": {"most_checks": 10}},
    "federation.codec": {"partial": {"parts": ["neck", "head", "classifier"]}},
}
_SGD_IN_FORMAT_1 = ("scaffold", "feddyn")


def from_format_1(data: dict[str, Any]) -> None:
    """Spell out the defaults of format 1 that have changed since."""
    given = dict(flatten(data))
    runs_app = typed_name(given.get("federation.mode")) == "flower"
    for key, value in _DEFAULTS_OF_FORMAT_1.items():
        if runs_app and not key.startswith(("network", "traffic")):  # an app refuses keys that it would not read
            remove(data, key)
        elif given.get(key) is None:
            assign(data, key, value)
    source = PurePath(str(given.get("traffic.source")))
    if source.parts == ("downtown",) or source.match("maps/downtown/downtown.sumocfg"):
        assign(data, "traffic.source", "downtown_fixed")


def methods_from_format_1(data: dict[str, Any]) -> None:
    """Do the same for the methods' options. They depend on the method, so this comes after any overrides."""
    given = dict(flatten(data))
    for key, options_by_name in _OPTIONS_OF_FORMAT_1.items():
        method = given.get(key)
        if options := options_by_name.get(typed_name(method)):
            assign(data, key, options | (method if isinstance(method, dict) else {"name": method}))
    if typed_name(given.get("federation.algorithm")) in _SGD_IN_FORMAT_1 and "train.optimizer" not in given:
        assign(data, "train.optimizer", "sgd")
    if isinstance(semi := with_preset(data.get("semi")), dict):
        data["semi"] = _SEMI_OF_FORMAT_1 | semi
