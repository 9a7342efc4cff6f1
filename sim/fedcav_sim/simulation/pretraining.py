"""`model.pretrain`: central training before the run, which is done once and then comes from the cache."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedcav.cache import cached, source_sha256
from fedcav.runtime import jobs
from fedcav.runtime.pool import Pool
from fedcav.runtime.specs import TrainingConfig
from fedcav_sim.simulation.classification_data import ClassificationData
from fedcav_sim.simulation.detection_data import DetectionData
from fedcav_sim.simulation.inputs import ScenarioInputs

_FILE = "pretrained.pt"
_END_RATE_SHARE = 0.02


def pretrained_config(inputs: ScenarioInputs, pool: Pool, arithmetic: Mapping[str, str | None]) -> TrainingConfig:
    """The run's configuration, with a model that starts from the pretrained weights if the scenario asks for those.

    They depend on the model, its frames and `train.imgsz`, and on no seed and no other key of `train` but a
    classifier's `fliplr`.
    """
    data = inputs.data
    model = inputs.scenario.model
    if not (isinstance(data, DetectionData | ClassificationData) and (pretrain := model.pretrain)):
        return inputs.config
    usual = inputs.scenario.train
    keys = usual.model_dump(include={"imgsz", "precision", "threads"})
    keys |= pretrain.model_dump(include={"epochs", "batch", "lr0"}, exclude_none=True) | {"lrf": _END_RATE_SHARE}
    keys |= {"border_px": 0} if inputs.scenario.uses_camera else {}
    keys |= {"fliplr": usual.fliplr} if inputs.scenario.classifies else {}
    train = model.train_settings(keys)
    usual_task: Any = data.task
    task = replace(usual_task, model=model.model_copy(update={"freeze": 0, "pretrain": None}))
    frames = data.pretraining_examples

    config = TrainingConfig(task, train, 0, inputs.config.device)

    def build(folder: Path) -> None:
        pool.submit(jobs.train_centrally, config, frames, folder / _FILE).result()

    key = [task.network_key(), task.classes, frames.folder.name, train.model_dump(), dict(arithmetic)]
    weights = cached("pretrained", [*key, source_sha256(jobs.__file__)], build) / _FILE
    model = model.model_copy(update={"weights": str(weights), "pretrain": None})
    return replace(inputs.config, task=replace(usual_task, model=model))
