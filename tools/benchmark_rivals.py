"""What benchmark_training.py compares fedcav-sim with. Each function here runs in a worker process."""

import shutil
from contextlib import redirect_stdout
from functools import cache
from io import StringIO
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from PIL import Image
lazy import torch
lazy from ultralytics.cfg import get_cfg
lazy from ultralytics.engine import trainer
lazy from ultralytics.nn.tasks import DetectionModel

from fedcav.data.frames import StoredFrames
from fedcav.detectors.offline import import_ultralytics
from fedcav.runtime.specs import TrainingConfig
from fedcav.tasks.detection import Detection
lazy from fedcav.training.trainer import Trainer

type State = dict[str, np.ndarray]


def write_client(frames: StoredFrames, classes: tuple[str, ...], folder: Path) -> Path:
    """The frames in the YOLO layout. Ultralytics validates even when told not to, so it gets one image for that."""
    for index in range(len(frames)):
        image, boxes = frames[index]
        size = np.tile(image.shape[1::-1], 2)
        rows = np.column_stack([(boxes[:, 1:3] + boxes[:, 3:5]) / 2, boxes[:, 3:5] - boxes[:, 1:3]]) / size
        for split in ("train", "val")[: 2 if index == 0 else 1]:
            (folder / split).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / split / f"{index}.bmp")  # the quickest to decode
            np.savetxt(folder / split / f"{index}.txt", np.column_stack([boxes[:, 0], rows]), "%d %f %f %f %f")
    (folder / "data.yaml").write_text(f"path: {folder}\ntrain: train\nval: val\nnames: {list(classes)}\n")
    return folder / "data.yaml"


@cache
def _network(name: str, class_count: int, seed: int) -> Any:
    import_ultralytics()
    torch.manual_seed(seed)
    network = DetectionModel(f"{name}.yaml", nc=class_count, verbose=False)
    network.args = get_cfg()
    return network


def _loaded(config: TrainingConfig, state: State | None) -> Any:
    assert isinstance(config.task, Detection)
    network = _network(config.task.model.name, len(config.task.classes), config.seed)
    if state:
        network.load_state_dict({name: torch.as_tensor(values) for name, values in state.items()})
    return network


def _state_of(network: Any) -> State:
    return {name: tensor.float().cpu().numpy().copy() for name, tensor in network.state_dict().items()}


def write_checkpoint(config: TrainingConfig, state: State | None, path: Path) -> None:
    network = _loaded(config, state)
    torch.save({"model": network, "train_args": {"task": "detect"}}, path)


def stock_job(checkpoint: Path, data: Path, options: dict[str, Any], threads: int) -> State:
    ultralytics = import_ultralytics()
    # Its dataset check would fetch this font and its AMP check a model, and it would log to any tracker installed.
    font = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
    shutil.copy(font, ultralytics.utils.USER_CONFIG_DIR / "Arial.ttf")
    trackers = ("clearml", "comet", "dvc", "hub", "mlflow", "neptune", "raytune", "tensorboard", "wandb")
    ultralytics.settings.update({key: False for key in ("sync", *trackers) if key in ultralytics.settings})
    model = ultralytics.YOLO(checkpoint)
    trainer.check_amp = lambda _: options["device"] != "cpu"
    if options["device"] == "cpu":  # MuSGD works in bfloat16, which takes seconds a step where the CPU emulates it
        torch.Tensor.bfloat16 = torch.Tensor.float  # type: ignore[method-assign]
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(threads))
    with redirect_stdout(StringIO()):
        model.train(data=data, project=data.parent, exist_ok=True, **options)
    return _state_of(model.model)


_decoded: dict[bytes, list[dict[str, Any]]] = {}


def plain_job(config: TrainingConfig, state: State | None, frames: StoredFrames, options: dict[str, Any]) -> State:
    """One model in memory, stepped eagerly on batches that are already on the device, with no augmentation."""
    network, on_gpu = _loaded(config, state).to(options["device"]).train(), options["device"] != "cpu"
    if (key := frames.indices.tobytes()) not in _decoded:
        parts = np.array_split(np.arange(len(frames)), -(-len(frames) // options["batch"]))
        _decoded[key] = [_batch([frames[index] for index in part], options["device"]) for part in parts]
    optimizer = getattr(torch.optim, options["optimizer"])(network.parameters(), options["lr0"])
    for batch in _decoded[key] * options["epochs"]:
        with torch.autocast("cuda", torch.bfloat16, enabled=on_gpu):
            loss = network(batch | {"img": batch["img"] / 255})[0].sum()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 10)
        optimizer.step()
        optimizer.zero_grad()
    return _state_of(network)


def _batch(frames: list[Any], device: str) -> dict[str, Any]:
    boxes, size = np.concatenate([frame.boxes for frame in frames]), np.tile(frames[0].image.shape[1::-1], 2)
    arrays = {
        "batch_idx": np.repeat(np.arange(len(frames)), [len(frame.boxes) for frame in frames]),
        "cls": boxes[:, :1],
        "bboxes": np.column_stack([(boxes[:, 1:3] + boxes[:, 3:5]) / 2, boxes[:, 3:5] - boxes[:, 1:3]]) / size,
    }
    images = torch.tensor(np.stack([frame.image for frame in frames]), device=device).permute(0, 3, 1, 2).contiguous()
    return {"img": images} | {name: torch.tensor(values, device=device).float() for name, values in arrays.items()}


def map50(config: TrainingConfig, state: State, frames: StoredFrames) -> float:
    """By fedcav-sim's own scorer, so that every trainer is marked alike."""
    trainer = Trainer(config.task.build_network, 0, "cpu")
    trainer.network.module.load_state_dict({name: torch.as_tensor(values) for name, values in state.items()})
    return config.task.score_models(frames, [trainer.predict(frames)]).headline
