"""Image classifiers behind one interface. Their settings import without torch."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import ValidationInfo

from fedcav.classifiers.base import Classifier
from fedcav.classifiers.built_in import RESNETS, Cnn, ResNet
from fedcav.classifiers.foreign import TIMM, OwnModule, Timm
from fedcav.errors import suggest
from fedcav.plugins import load_class
from fedcav.settings import locate

CLASSIFIERS: dict[str, type[Classifier]] = {"cnn": Cnn, **dict.fromkeys(RESNETS, ResNet)}
USUAL_CLASSIFIER = "cnn"


def names_a_classifier(name: str, info: ValidationInfo) -> bool:
    """Return whether this name can only be a classifier's: a built-in one's, timm's, or a plain torch module's."""
    if ".py:" not in name:
        return name.strip().lower() in CLASSIFIERS or name.strip().lower().startswith(TIMM)
    file, _, class_name = name.rpartition(":")
    try:
        kind = load_class(locate(Path(file), info), class_name, object)
    except ValueError:  # it is reported once the data has told what the class should be
        return False
    return any(parent.__module__ == "torch.nn.modules.module" for parent in kind.__mro__)


def classifier_of(options: Mapping[str, Any], info: ValidationInfo) -> Classifier:
    """Return the classifier of a scenario's `model` section. A name that is not known here is taken to be timm's."""
    name = str(options.get("name", USUAL_CLASSIFIER))
    kind: type[Classifier] = OwnModule
    if ".py:" in name:
        file, _, class_name = name.rpartition(":")
        name = f"{locate(Path(file), info)}:{class_name}"
    elif (name := name.strip().lower()) in CLASSIFIERS:
        kind = CLASSIFIERS[name]
    elif find_spec("timm"):
        kind = Timm
        name = TIMM + name.removeprefix(TIMM)
    else:
        hint = "" if name.startswith(TIMM) else f" {suggest(name, CLASSIFIERS)}"
        raise ValueError(f"'{name}' is no built-in classifier.{hint} For timm's, run: pip install 'fedcav-sim[timm]'")
    # A run's stored scenario spells out its model's defaults, which must not stop it from being run with another.
    usual = {key: field.default for other in (Cnn, Timm) for key, field in other.model_fields.items()}
    own = {
        key: value for key, value in options.items() if key in kind.model_fields or (key, value) not in usual.items()
    }
    return kind.model_validate(own | {"name": name}, context=info.context)
