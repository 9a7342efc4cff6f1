"""Whether a scenario's `model` is a detector or a classifier. Its name tells; if it does not, the data does."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import SerializeAsAny, ValidationInfo, ValidatorFunctionWrapHandler, WrapValidator

from fedcav.classifiers import USUAL_CLASSIFIER, Classifier, classifier_of, names_a_classifier
from fedcav.components import one_of
from fedcav.detectors import MODELS, detector_of
from fedcav.detectors.architectures import is_architecture_file
from fedcav.detectors.base import Model, ModelSettings
from fedcav_sim.scenario.data_settings import DataSettings


def with_usual_classifier(scenario: Any) -> Any:
    """A scenario's keys, with `task: classification` spelled out as the usual classifier, unless it names a model."""
    if not (isinstance(scenario, dict) and scenario.get("task") == "classification"):
        return scenario
    model = scenario.get("model") or {}
    return scenario | {"task": None, "model": {"name": USUAL_CLASSIFIER, **model} if isinstance(model, dict) else model}


def _chosen(value: Any, by_name: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    if isinstance(value, Classifier):
        return value
    options = value if isinstance(value, Mapping) else {"name": value}
    if _is_a_classifier(options.get("name", ""), info):
        return classifier_of(options, info)
    return detector_of(value, by_name, info)


def _is_a_classifier(name: object, info: ValidationInfo) -> bool:
    if not isinstance(name, str) or name.strip().lower() in MODELS or is_architecture_file(name):
        return False
    data: DataSettings | None = info.data.get("data")
    return names_a_classifier(name, info) or bool(data and data.has_class_labels)


AnyModelSettings = Annotated[SerializeAsAny[ModelSettings], one_of(Model, MODELS), WrapValidator(_chosen)]
