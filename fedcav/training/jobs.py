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
from fedcav.seeds import stream
from fedcav.training.gpu_process import finish_apart, lane
from fedcav.training.journal import Facts
from fedcav.training.metrics import Score, score_frames
from fedcav.training.orders import SERVER, Order, Recipe, is_sent
from fedcav.training.store import read_arrays, read_weights, write_arrays
lazy from fedcav.training.local import LocalJob
lazy from fedcav.training.step import resolve_precision
lazy from fedcav.training.trainer import Trainer

if TYPE_CHECKING:
    from fedcav.training.pool import Pool

_MOST_FRAMES_DRAWN = 512


def resident(recipe: Recipe, new: bool = False) -> Trainer:
    """This thread's one trainer. `new` asks for it with its first weights."""
    device = getattr(lane, "device", recipe.device)
    wanted = (recipe.model, recipe.classes, recipe.seed, device)
    if getattr(lane, "kind", None) != wanted or (new and not lane.trainer.is_new):
        try:
            torch.zeros(1, device=device).item()
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"device '{device}' cannot be used: {str(error).splitlines()[0]}") from None
        if vars(lane).pop("kind", None):
            del lane.trainer
            gc.collect()
        lane.trainer, lane.kind = Trainer(recipe.model, list(recipe.classes), recipe.seed, device), wanted
    torch.set_num_threads(recipe.train.threads)  # after the build, since importing Ultralytics sets it too
    return lane.trainer


def _loaded(recipe: Recipe, weights: Path) -> Trainer:
    trainer = resident(recipe)
    trainer.load(read_weights(weights))
    return trainer


def import_libraries(model: Model) -> None:
    import_module("fedcav.training.trainer")
    if "ultralytics" in model.libraries:
        import_ultralytics()
        import_module("fedcav.detectors.yolo_network")


def initialise(recipe: Recipe, out: Path) -> Facts:
    write_arrays(out, {"weights": resident(recipe, new=True).weights()})
    return {}


def is_worth_drawing_first(frames: Frames) -> bool:
    """Whether the frames take work to make, and are few enough to hold in memory."""
    return not isinstance(frames, StoredFrames | list) and len(frames) <= _MOST_FRAMES_DRAWN


def draw(frames: Frames) -> list[Frame]:
    return [frames[index] for index in range(len(frames))]


def train(
    recipe: Recipe, order: Order, frames: Frames | None, version: Path, start: Path, state: Path | None, *outputs: Path
) -> Facts:
    """Train from `start`, and write what a server that holds `version` decodes; then the client's state, if asked.

    With no frames, `start` is only sent. An update that is not finite leaves both as they were.
    """
    trainer, algorithm, broadcast = resident(recipe), recipe.algorithm, read_arrays(version)
    layout, received, kept = trainer.layout, broadcast.pop("weights"), read_arrays(state)
    if order.half_download:
        received[: layout.parameters] = received[: layout.parameters].astype(np.float16)
    weights = received if start == version else read_weights(start)
    facts: Facts = {}
    extras: Arrays = {}
    checkpoints = []
    if frames is not None:
        trainer.load(
            algorithm.personalise(weights, order.client, kept, broadcast, layout) if order.client != SERVER else weights
        )
        job = LocalJob(trainer, recipe, order, _chosen(trainer, recipe, order, frames), broadcast, kept, outputs[0])
        job.fit() if order.client == SERVER else algorithm.train(job)
        weights, extras, checkpoints = trainer.weights(), job.extras, job.checkpoints
        facts = {"images": order.images * order.train.epochs, "steps": sum(fit.steps for fit in job.fits)}
        facts |= {"loss": job.fits[-1].loss, "rms_loss": job.fits[-1].rms_loss} if job.fits else {}
        facts["ran_on"] = [trainer.device.type, resolve_precision(order.train.precision, trainer.device)]
        facts |= {"note": trainer.graphs.note} if trainer.graphs and trainer.graphs.note else {}
        facts |= job.teacher.hand_in(kept) if job.teacher else {}
    with np.errstate(all="ignore"):
        sent = weights if order.client == SERVER else _transmit(recipe, order, layout, weights, received, kept)
    is_sound = sent.shape == received.shape and all(np.isfinite(one).all() for one in (weights, sent, *extras.values()))
    extras = broadcast if order.client == SERVER else extras
    write_arrays(outputs[0], extras | {"weights": sent if is_sound else read_weights(start)})
    for path in outputs[1:]:
        write_arrays(path, kept if is_sound else read_arrays(state))
    for path in checkpoints:
        path.unlink(missing_ok=True)
    return facts | {"is_sound": is_sound}


def _chosen(trainer: Trainer, recipe: Recipe, order: Order, frames: Frames) -> Frames:
    """Given more frames than the order is for, the hardest."""
    if (
        order.train.epochs > 1 or recipe.algorithm.extra_passes_once or len(frames) > order.images
    ) and is_worth_drawing_first(frames):
        frames = draw(frames)
    if order.faults:
        frames = order.faults.relabel(frames, len(recipe.classes), recipe.seed)
    if len(frames) > order.images:
        frames = [
            frames[index] for index in np.argsort(-trainer.losses(frames), kind="stable")[: order.images].tolist()
        ]
    return frames


def _transmit(
    recipe: Recipe, order: Order, layout: Layout, weights: np.ndarray, received: np.ndarray, state: Arrays
) -> np.ndarray:
    rng, trained = stream(order.seed, "codec"), slice(layout.parameters)
    if order.faults and order.faults.kind != "labels":
        weights = weights.copy()
        weights[trained] = received[trained] + order.faults.corrupt(weights[trained] - received[trained], rng)

    def wanted(tensor: TensorInfo) -> bool:
        return is_sent(recipe.algorithm, order.parts, tensor)

    if all(map(wanted, layout.tensors)):
        return order.codec.transmit(weights, received, layout, rng, state)
    decoded, sent = received.copy(), layout.mask(wanted)
    decoded[sent] = order.codec.transmit(weights[sent], received[sent], layout.only(wanted), rng, state)
    return decoded


def mix(shares: list[tuple[Path, float]], out: Path) -> Facts:
    total = sum(np.multiply(read_weights(path), share, dtype=np.float64) for path, share in shares)
    write_arrays(out, {"weights": np.float32(total / sum(share for _, share in shares))})
    return {}


def personalise(recipe: Recipe, version: Path, client: int, state: Path, out: Path) -> Facts:
    broadcast, layout = read_arrays(version), resident(recipe).layout
    weights = recipe.algorithm.personalise(broadcast.pop("weights"), client, read_arrays(state), broadcast, layout)
    write_arrays(out, {"weights": weights})
    return {}


def measure_loss(recipe: Recipe, job: tuple[Order, Frames], weights: Path) -> Facts:
    order, frames = job
    frames = order.faults.relabel(frames, len(recipe.classes), recipe.seed) if order.faults else frames
    return {"loss": float(_loaded(recipe, weights).losses(frames).mean())}


def detect(recipe: Recipe, weights: Path, frames: Frames) -> list[np.ndarray]:
    return _loaded(recipe, weights).detect(frames)


def evaluate(recipe: Recipe, frames: StoredFrames, *models: Path) -> Facts:
    """The mean of the models' scores."""
    detections = [detect(recipe, weights, frames) for weights in models]
    return finish_apart(partial(_mean_score, frames, detections, len(recipe.classes)))


def _mean_score(frames: StoredFrames, detections: list[list[np.ndarray]], classes: int) -> Facts:
    scores = [score_frames(frames, found, classes) for found in detections]
    slices = [
        alike[0]._replace(
            **{key: float(np.mean([getattr(one, key) for one in alike])) for key in ("map50", "map50_95")}
        )
        for alike in zip(*(score.slices for score in scores), strict=True)
    ]
    ap50, ap50_95 = (np.mean([getattr(score, key) for score in scores], axis=0).tolist() for key in ("ap50", "ap50_95"))
    return asdict(Score(ap50, ap50_95, tuple(slices)))


def export(recipe: Recipe, weights: Path, out: Path) -> None:
    trainer = _loaded(recipe, weights)
    trainer.flat.train_only(None)
    trainer.detector.export(out, recipe.train.imgsz)


def _measure(recipe: Recipe, shape: tuple[int, int]) -> ModelCard:
    return resident(replace(recipe, device="cpu")).card(shape)


def model_card(recipe: Recipe, shape: tuple[int, int], pool: Pool) -> ModelCard:
    """The model's size and cost. Once it is in the cache, no worker starts and torch is not imported."""

    def build(folder: Path) -> None:
        (folder / "card.json").write_text(json.dumps(asdict(pool.submit(_measure, recipe, shape).result())))

    model = recipe.model
    code = [
        source_sha256(base.__file__),
        source_sha256(__file__),
        type(model).__module__,
        *map(metadata.version, ("ultralytics", *model.libraries)),
    ]
    classes = recipe.classes if model.weights else len(recipe.classes)  # a checkpoint's are matched by name
    inputs = [model.model_dump(), list(map(file_sha256, model.input_files)), classes, shape, code]
    fields = json.loads((cached("models", inputs, build) / "card.json").read_text())
    tensors = tuple(TensorInfo(name, tuple(shape), *rest) for name, shape, *rest in fields.pop("tensors"))
    return ModelCard(tensors, **fields)
