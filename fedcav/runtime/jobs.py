"""The work that a worker does. A job's result depends on its arguments alone, so it can run anywhere, or twice."""

import gc
import json
from dataclasses import asdict, replace
from functools import partial
from importlib import import_module, metadata
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
lazy import torch

from fedcav.cache import cached, file_sha256, source_sha256
from fedcav.data.frames import Frame, Frames, StoredFrames
from fedcav.detectors import base
from fedcav.detectors.base import Model, ModelCard
from fedcav.detectors.offline import import_ultralytics
from fedcav.errors import InputError
from fedcav.layout import Arrays, Layout, TensorInfo
from fedcav.runtime.gpu_process import finish_apart, thread_state
from fedcav.runtime.journal import JobResult
from fedcav.runtime.store import read_arrays, read_weights, write_arrays
from fedcav.seeds import stream
from fedcav.training.metrics import Score, score_frames
from fedcav.training.specs import SERVER, JobSpec, TrainingConfig, is_sent
lazy from fedcav.training.local import LocalJob
lazy from fedcav.training.step import resolve_precision
lazy from fedcav.training.trainer import Trainer

if TYPE_CHECKING:
    from fedcav.runtime.pool import Pool

_MOST_FRAMES_DRAWN = 512


def resident(config: TrainingConfig, new: bool = False) -> Trainer:
    """This thread's one trainer. `new` asks for it with its first weights."""
    device = getattr(thread_state, "device", config.device)
    wanted = (config.model, config.classes, config.seed, device)
    if getattr(thread_state, "kind", None) != wanted or (new and not thread_state.trainer.is_new):
        try:
            torch.zeros(1, device=device).item()
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"device '{device}' cannot be used: {str(error).splitlines()[0]}") from None
        if vars(thread_state).pop("kind", None):
            del thread_state.trainer
            gc.collect()
        thread_state.trainer = Trainer(config.model, list(config.classes), config.seed, device)
        thread_state.kind = wanted
    torch.set_num_threads(config.train.threads)  # after the build, since importing Ultralytics sets it too
    return thread_state.trainer


def _loaded(config: TrainingConfig, weights: Path) -> Trainer:
    trainer = resident(config)
    trainer.load(read_weights(weights))
    return trainer


def import_libraries(model: Model) -> None:
    import_module("fedcav.training.trainer")
    if "ultralytics" in model.libraries:
        import_ultralytics()
        import_module("fedcav.detectors.yolo_network")


def initialise(config: TrainingConfig, out: Path) -> JobResult:
    write_arrays(out, {"weights": resident(config, new=True).weights()})
    return {}


def is_worth_drawing_first(frames: Frames) -> bool:
    """Whether the frames take work to make, and are few enough to hold in memory."""
    return not isinstance(frames, StoredFrames | list) and len(frames) <= _MOST_FRAMES_DRAWN


def draw(frames: Frames) -> list[Frame]:
    return [frames[index] for index in range(len(frames))]


def train(
    config: TrainingConfig,
    spec: JobSpec,
    frames: Frames | None,
    version: Path,
    start: Path,
    state: Path | None,
    *outputs: Path,
) -> JobResult:
    """Train from `start`, and write what a server that holds `version` decodes; then the client's state, if asked.

    With no frames, `start` is only sent. An update that is not finite leaves both as they were.
    """
    trainer, algorithm, broadcast = resident(config), config.algorithm, read_arrays(version)
    layout, received, kept = trainer.layout, broadcast.pop("weights"), read_arrays(state)
    if spec.half_download:
        received[: layout.parameters] = received[: layout.parameters].astype(np.float16)
    weights = received if start == version else read_weights(start)
    result: JobResult = {}
    extras: Arrays = {}
    checkpoints = []
    if frames is not None:
        trainer.load(
            algorithm.personalise(weights, spec.client, kept, broadcast, layout) if spec.client != SERVER else weights
        )
        job = LocalJob(trainer, config, spec, _chosen(trainer, config, spec, frames), broadcast, kept, outputs[0])
        job.fit() if spec.client == SERVER else algorithm.train(job)
        weights, extras, checkpoints = trainer.weights(), job.extras, job.checkpoints
        result = {"images": spec.images * spec.train.epochs, "steps": sum(fit.steps for fit in job.fits)}
        result |= {"loss": job.fits[-1].loss, "rms_loss": job.fits[-1].rms_loss} if job.fits else {}
        result["ran_on"] = [trainer.device.type, resolve_precision(spec.train.precision, trainer.device)]
        result |= {"note": trainer.graphs.note} if trainer.graphs and trainer.graphs.note else {}
        result |= job.teacher.hand_in(kept) if job.teacher else {}
    with np.errstate(all="ignore"):
        sent = weights if spec.client == SERVER else _transmit(config, spec, layout, weights, received, kept)
    is_sound = sent.shape == received.shape and all(np.isfinite(one).all() for one in (weights, sent, *extras.values()))
    extras = broadcast if spec.client == SERVER else extras
    write_arrays(outputs[0], extras | {"weights": sent if is_sound else read_weights(start)})
    for path in outputs[1:]:
        write_arrays(path, kept if is_sound else read_arrays(state))
    for path in checkpoints:
        path.unlink(missing_ok=True)
    return result | {"is_sound": is_sound}


def _chosen(trainer: Trainer, config: TrainingConfig, spec: JobSpec, frames: Frames) -> Frames:
    """Given more frames than the order is for, the hardest."""
    if (
        spec.train.epochs > 1 or config.algorithm.extra_passes_once or len(frames) > spec.images
    ) and is_worth_drawing_first(frames):
        frames = draw(frames)
    if spec.faults:
        frames = spec.faults.relabel(frames, len(config.classes), config.seed)
    if len(frames) > spec.images:
        frames = [frames[index] for index in np.argsort(-trainer.losses(frames), kind="stable")[: spec.images].tolist()]
    return frames


def _transmit(
    config: TrainingConfig, spec: JobSpec, layout: Layout, weights: np.ndarray, received: np.ndarray, state: Arrays
) -> np.ndarray:
    rng, trained = stream(spec.seed, "codec"), slice(layout.parameters)
    if spec.faults and spec.faults.kind != "labels":
        weights = weights.copy()
        weights[trained] = received[trained] + spec.faults.corrupt(weights[trained] - received[trained], rng)

    def wanted(tensor: TensorInfo) -> bool:
        return is_sent(config.algorithm, spec.parts, tensor)

    if all(map(wanted, layout.tensors)):
        return spec.codec.transmit(weights, received, layout, rng, state)
    decoded, sent = received.copy(), layout.mask(wanted)
    decoded[sent] = spec.codec.transmit(weights[sent], received[sent], layout.only(wanted), rng, state)
    return decoded


def mix(shares: list[tuple[Path, float]], out: Path) -> JobResult:
    total = sum(np.multiply(read_weights(path), share, dtype=np.float64) for path, share in shares)
    write_arrays(out, {"weights": np.float32(total / sum(share for _, share in shares))})
    return {}


def personalise(config: TrainingConfig, version: Path, client: int, state: Path, out: Path) -> JobResult:
    broadcast, layout = read_arrays(version), resident(config).layout
    weights = config.algorithm.personalise(broadcast.pop("weights"), client, read_arrays(state), broadcast, layout)
    write_arrays(out, {"weights": weights})
    return {}


def measure_loss(config: TrainingConfig, job: tuple[JobSpec, Frames], weights: Path) -> JobResult:
    spec, frames = job
    frames = spec.faults.relabel(frames, len(config.classes), config.seed) if spec.faults else frames
    return {"loss": float(_loaded(config, weights).losses(frames).mean())}


def detect(config: TrainingConfig, weights: Path, frames: Frames) -> list[np.ndarray]:
    return _loaded(config, weights).detect(frames)


def evaluate(config: TrainingConfig, frames: StoredFrames, *models: Path) -> JobResult:
    """The mean of the models' scores."""
    detections = [detect(config, weights, frames) for weights in models]
    return finish_apart(partial(_mean_score, frames, detections, len(config.classes)))


def _mean_score(frames: StoredFrames, detections: list[list[np.ndarray]], classes: int) -> JobResult:
    scores = [score_frames(frames, found, classes) for found in detections]
    slices = [
        alike[0]._replace(
            **{key: float(np.mean([getattr(one, key) for one in alike])) for key in ("map50", "map50_95")}
        )
        for alike in zip(*(score.slices for score in scores), strict=True)
    ]
    ap50, ap50_95 = (np.mean([getattr(score, key) for score in scores], axis=0).tolist() for key in ("ap50", "ap50_95"))
    return asdict(Score(ap50, ap50_95, tuple(slices)))


def export(config: TrainingConfig, weights: Path, out: Path) -> None:
    trainer = _loaded(config, weights)
    trainer.flat.train_only(None)
    trainer.detector.export(out, config.train.imgsz)


def _measure(config: TrainingConfig, shape: tuple[int, int]) -> ModelCard:
    return resident(replace(config, device="cpu")).card(shape)


def model_card(config: TrainingConfig, shape: tuple[int, int], pool: Pool) -> ModelCard:
    """The model's size and cost. Once it is in the cache, no worker starts and torch is not imported."""

    def build(folder: Path) -> None:
        (folder / "card.json").write_text(json.dumps(asdict(pool.submit(_measure, config, shape).result())))

    model = config.model
    code = [
        source_sha256(base.__file__),
        source_sha256(__file__),
        type(model).__module__,
        *map(metadata.version, ("ultralytics", *model.libraries)),
    ]
    classes = config.classes if model.weights else len(config.classes)  # a checkpoint's are matched by name
    inputs = [model.model_dump(), list(map(file_sha256, model.input_files)), classes, shape, code]
    fields = json.loads((cached("models", inputs, build) / "card.json").read_text())
    tensors = tuple(TensorInfo(name, tuple(shape), *rest) for name, shape, *rest in fields.pop("tensors"))
    return ModelCard(tensors, **fields)
