"""Training throughput on the CPU: the stock Ultralytics pattern against fedcav-sim, on the same work, in one run.

    python tools/benchmark_training.py                       # camera frames, as in urban_rush's jobs
    python tools/benchmark_training.py DATA.yaml --imgsz 640 --batch 16 --images 48

Every contender trains YOLOv8n with AdamW on the same four clients' images, and averages. A first round is not timed,
so start-up is left out everywhere. The stock pattern is `YOLO(checkpoint).train(...)` for each client and round.
"""

import argparse
import os
import shutil
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib
import numpy as np
from PIL import Image

from fedcav.algorithms.fedavg import FedAvg
from fedcav.codecs import Fp32
from fedcav.data.frames import StoredFrames
from fedcav.detectors.offline import import_ultralytics
from fedcav.training import jobs
from fedcav.training.learner import Contribution, Learner
from fedcav.training.pool import Pool, default_workers
from fedcav_sim import load_scenario
from fedcav_sim.study import Study

CLIENTS = 4
TUNED = {"val": False, "plots": False, "cache": "ram", "rect": True}


def write_client(frames: StoredFrames, classes: tuple[str, ...], folder: Path) -> Path:
    """The frames in the YOLO layout. Ultralytics validates even when told not to, so it gets one image for that."""
    for index in range(len(frames)):
        image, boxes = frames[index]
        size = np.tile(image.shape[1::-1], 2)
        rows = np.column_stack([(boxes[:, 1:3] + boxes[:, 3:5]) / 2, boxes[:, 3:5] - boxes[:, 1:3]]) / size
        for split in ("train", "val")[: 2 if index == 0 else 1]:
            (folder / split).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / split / f"{index}.png")
            np.savetxt(folder / split / f"{index}.txt", np.column_stack([boxes[:, 0], rows]), "%d %f %f %f %f")
    (folder / "data.yaml").write_text(f"path: {folder}\ntrain: train\nval: val\nnames: {list(classes)}\n")
    return folder / "data.yaml"


def stock_job(checkpoint: Path, data: Path, options: dict[str, Any], threads: int) -> dict[str, np.ndarray]:
    ultralytics = import_ultralytics()
    import torch

    # Its dataset check would fetch this font, and its AMP check a model.
    shutil.copy(
        Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), ultralytics.utils.USER_CONFIG_DIR / "Arial.ttf"
    )
    ultralytics.settings.update(sync=False)
    model = ultralytics.YOLO(checkpoint)
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(threads))
    model.train(data=data, project=data.parent, exist_ok=True, device="cpu", amp=False, workers=0, **options)
    return {name: tensor.float().numpy() for name, tensor in model.model.state_dict().items()}


def stock_round(pool: Pool, checkpoint: Path, clients: list[Path], options: dict[str, Any], threads: int) -> None:
    """Writing the average back into a checkpoint is left out, in the stock pattern's favour."""
    states = [job.result() for job in [pool.submit(stock_job, checkpoint, data, options, threads) for data in clients]]
    for name in states[0]:
        np.mean([state[name] for state in states], axis=0)


def our_round(learner: Learner, shards: list[StoredFrames]) -> None:
    base = learner.latest
    learner.aggregate(
        [
            Contribution(n, base, partial(lambda own: own, shard), len(shard), (0, 0), n, print)
            for n, shard in enumerate(shards)
        ]
    )
    learner.finish()


def seconds_per_round(one_round: Callable[[], None], rounds: int) -> float:
    one_round()
    started_s = time.perf_counter()
    for _ in range(rounds):
        one_round()
    return (time.perf_counter() - started_s) / rounds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", default="camera")
    for name, default in {"imgsz": 192, "batch": 8, "images": 112, "rounds": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given, cores = parser.parse_args(), default_workers(1)
    settings = {"data.source": given.data, "train.imgsz": given.imgsz, "train.batch": given.batch}
    settings["data.camera.test_frames"] = CLIENTS * given.images
    seconds = {}
    with TemporaryDirectory() as scratch:
        for optimizer in ("adamw", "muon"):
            with closing(Pool(cores)) as pool:
                study = Study(load_scenario("urban_rush", settings | {"train.optimizer": optimizer}), pool)
                frames = study.train_frames or study.test_frames
                shards = [
                    StoredFrames(frames.folder, part) for part in np.split(np.arange(CLIENTS * given.images), CLIENTS)
                ]
                (work := Path(scratch, optimizer)).mkdir()
                learner = Learner(study.recipe, study.card, FedAvg(), Fp32(), frames, pool, work)
                seconds[f"fedcav-sim, {optimizer}"] = seconds_per_round(
                    partial(our_round, learner, shards), given.rounds
                )
                pool.submit(jobs.export, study.recipe, learner.latest.path, checkpoint := work / "start.pt").result()
        clients = [
            write_client(shard, study.recipe.classes, Path(scratch, f"client{n}")) for n, shard in enumerate(shards)
        ]
        common = {"epochs": 1, "imgsz": given.imgsz, "batch": given.batch, "optimizer": "AdamW", "lr0": 0.002}
        tuned = common | TUNED | {"nbs": given.batch}
        for name, (workers, options) in {
            "stock tuned, a process per core": (cores, tuned),
            "stock tuned, one process on all cores": (1, tuned),
            "stock default, one process on all cores": (1, common),
        }.items():
            with closing(Pool(workers)) as pool:
                one_round = partial(stock_round, pool, checkpoint, clients, options, cores // workers)
                seconds[name] = seconds_per_round(one_round, given.rounds)
    height, width = frames[0].image.shape[:2]
    print(
        f"{CLIENTS} clients of {given.images} images at {width}×{height}, batch {given.batch}, {os.cpu_count()} cores\n"
    )
    print("| Trainer | Images a second |\n|---|---|")
    for name, round_s in seconds.items():
        print(f"| {name} | {CLIENTS * given.images / round_s:.1f} |")


if __name__ == "__main__":
    main()
