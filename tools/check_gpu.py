"""Check all of the GPU path that needs a real GPU. It takes a few minutes, and never more than ten.

    python tools/check_gpu.py
    python tools/check_gpu.py --device 1 --only "replay|memory"

It needs no dataset. Each check runs in a new process and prints what it measured. The exit status is 1 if any fails.
"""

import argparse
import re
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

import fedcav_sim
from fedcav.classifiers.built_in import ResNet
from fedcav.data.classification.stored import Labelled
from fedcav.data.frames import Frame
from fedcav.detectors.yolo import Yolo
from fedcav.errors import InputError
from fedcav.runtime import gpu_process
from fedcav.runtime.devices import passed_over, resolve_devices
from fedcav.runtime.gpu_threads import GpuThreadPool
from fedcav.runtime.pool import Pool
from fedcav.settings import TrainSettings
from fedcav.tasks.classification import Classification
from fedcav.tasks.detection import Detection
from fedcav.training.trainer import Trainer

LIMIT_S = 570
CLASSES = ["red", "green"]


def frames(count: int, height: int = 96, width: int = 160) -> Iterator[Frame]:
    """Three red or green boxes on noise."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        image = rng.integers(0, 90, (height, width, 3), dtype=np.uint8)
        corners = rng.integers([width - 40, height - 40], size=(3, 2))
        boxes = np.column_stack([rng.integers(2, size=3), corners, corners + rng.integers(16, 40, (3, 2)), [1] * 3])
        for kind, left, top, right, bottom, _ in boxes:
            image[top:bottom, left:right, kind] = 230
        yield Frame(image, boxes.astype(np.float32))


def new_trainer(device: str, model: str = "yolov8n", hook: Callable[[Any], Any] | None = None) -> Any:
    """A trainer from random weights. `hook` changes the output of one of its layers."""
    trainer = Trainer(Detection(Yolo(name=model), tuple(CLASSES)).build_network, 0, device)
    if hook:
        trainer.network.module.get_submodule("model.2").register_forward_hook(
            lambda _layer, _input, output: hook(output)
        )
    return trainer


def job_loss(trainer: Trainer, seed: int = 0, **settings: Any) -> float:
    return trainer.train([*frames(23)], TrainSettings(**{"batch": 8, "epochs": 2} | settings), (0, 1), seed).loss


def replayed_jobs_match_eager_ones(gpu: str) -> str:
    found = []
    for case in ("yolov8n muon auto", "yolov8n muon fp32", "yolo26n adamw auto", "yolo11n sgd auto"):
        model, optimizer, precision = case.split()
        replayed, eager = (new_trainer(gpu, model) for _ in range(2))
        eager.graphs = None
        loss, wanted = (job_loss(one, optimizer=optimizer, precision=precision) for one in (replayed, eager))
        worst = max(replayed.graphs.mismatches, default=np.nan)
        found.append(f"{case}: first replay off by {worst:.1e}, loss {loss / wanted - 1:+.1e}")
        assert not replayed.graphs.note, [replayed.graphs.note, *found]
        assert abs(loss / wanted - 1) < 0.1, found
    return "; ".join(found)


def a_classifier_is_replayed(gpu: str) -> str:
    images = [Labelled(image[:32, :32], number % 2) for number, (image, _) in enumerate(frames(64))]
    trainer = Trainer(Classification(ResNet(name="resnet20"), tuple(CLASSES)).build_network, 0, gpu)
    trainer.train(images, TrainSettings(optimizer="sgd", batch=32), (0, 1), 0)
    assert trainer.graphs and not trainer.graphs.note, trainer.graphs and trainer.graphs.note
    return f"its first replay is off by {max(trainer.graphs.mismatches):.1e}"


def fp32_matches_the_cpu(gpu: str) -> str:
    """With TF32 the error is about a thousandth."""
    outputs = []
    for trainer in map(new_trainer, (gpu, "cpu")):
        (batch,) = trainer.batches([*frames(8)], 8)
        trainer.flat.train_only(None)
        outputs.append(trainer.network.forward(batch.images).maps[-1].detach().cpu())
    error = float(outputs[0].dist(outputs[1]) / outputs[1].norm())
    assert error < 2e-4, error
    return f"the last feature map differs by {error:.1e}"


def _falls_back(gpu: str, hook: Callable[[Any], Any], words: str) -> str:
    """A model with this hook trains eagerly and says so, and a later one without it still uses graphs."""
    faulty = new_trainer(gpu, hook=hook)
    loss = job_loss(faulty)
    assert words in faulty.graphs.note, faulty.graphs.note
    torch.rand(1, device=gpu)  # fails if the generator was left capturing
    sound = new_trainer(gpu)
    assert abs(loss / job_loss(sound) - 1) < 0.1
    assert not sound.graphs.note, sound.graphs.note
    return faulty.graphs.note


def a_failed_capture_falls_back(gpu: str) -> str:
    return _falls_back(gpu, lambda output: output + 0 * output.sum().item(), "could not be captured")


def a_wrong_replay_falls_back(gpu: str) -> str:
    return _falls_back(gpu, lambda output: -output if torch.cuda.is_current_stream_capturing() else output, "differed")


def graphs_need_only_one_steps_memory(gpu: str) -> str:
    """Under a limit of one and a half eager steps, one shape is replayed, and a second falls back."""
    trainer = new_trainer(gpu)
    large = [*frames(32, 640, 640)]
    train = partial(trainer.train, settings=TrainSettings(batch=32, epochs=2), progress=(0, 1), seed=0)
    with patch.object(trainer, "graphs", None):
        train(large)
    eager_bytes = torch.cuda.max_memory_reserved(gpu)
    torch.cuda.set_per_process_memory_fraction(1.5 * eager_bytes / torch.cuda.mem_get_info(gpu)[1], gpu)
    train(large)
    assert not trainer.graphs.note, trainer.graphs.note
    share = torch.cuda.max_memory_reserved(gpu) / eager_bytes
    train(large[1:])
    assert "memory ran short" in trainer.graphs.note, trainer.graphs.note
    return f"a graph peaks at {share:.2f} of the eager step's {eager_bytes / 1e9:.1f} GB. {trainer.graphs.note}"


def auto_passes_over_a_full_gpu(gpu: str) -> str:
    held = torch.empty(torch.cuda.mem_get_info(gpu)[0] - 1_200_000_000, dtype=torch.uint8, device=gpu)
    assert gpu not in resolve_devices("auto")
    return f"with {len(held) / 1e9:.0f} GB taken: {' '.join(passed_over('auto'))}"


def _draws_in_a_job(gpu: str, seed: int) -> list[float]:
    drawn: list[float] = []
    job_loss(new_trainer(gpu, hook=lambda _: drawn.append(torch.rand(1, device=gpu).item())), seed)
    return drawn


def threads_keep_their_own_seeds(gpu: str) -> str:
    with closing(GpuThreadPool([gpu] * 4)) as pool:
        alone = [pool.submit(_draws_in_a_job, gpu, seed).result() for seed in (0, 1)]
        together = [job.result() for job in [pool.submit(_draws_in_a_job, gpu, seed) for seed in (0, 1, 0, 1)]]
    assert together == 2 * alone
    assert alone[0] != alone[1]
    return "jobs draw the same numbers side by side as alone"


def _hold_memory(gpu: str, share: float) -> None:
    state = gpu_process.thread_state
    state.held = None
    state.held = torch.empty(int(share * torch.cuda.mem_get_info(gpu)[1]), dtype=torch.uint8, device=gpu)


def threads_close_when_memory_runs_out(gpu: str) -> str:
    with closing(GpuThreadPool([gpu] * 3)) as pool:
        for job in [pool.submit(_hold_memory, gpu, 0.6) for _ in range(6)]:
            job.result()
    assert pool.workers == 1, pool.workers
    return pool.notes[0]


def _eager_seconds(gpu: str, epochs: int) -> float:
    trainer = new_trainer(gpu)
    trainer.graphs = None
    return timeit(partial(job_loss, trainer, epochs=epochs), number=1)


def a_busy_timeline_slows_no_job_and_closing_is_prompt(gpu: str) -> str:
    with closing(GpuThreadPool([gpu])) as pool:
        pool.submit(_eager_seconds, gpu, 1).result()
        calm_s = pool.submit(_eager_seconds, gpu, 10).result()
        job = pool.submit(_eager_seconds, gpu, 10)
        while not job.done():
            sum(range(1000))
        pool.submit(_eager_seconds, gpu, 1000)
        time.sleep(1)
        closing_s = timeit(pool.close, number=1)
    found = f"a job takes {calm_s:.2f} s, and {job.result():.2f} s beside a busy thread; closing, {closing_s:.2f} s"
    assert job.result() < 4 * calm_s, found
    assert closing_s < 5, found
    return found


def a_run_learns_what_the_cpu_does(gpu: str) -> str:
    with TemporaryDirectory() as scratch:
        for number, (image, boxes) in enumerate(frames(400)):
            split = Path(scratch, "train" if number < 256 else "val")
            split.mkdir(exist_ok=True)
            Image.fromarray(image).save(split / f"{number}.png")
            corners = boxes[:, 1:5].reshape(-1, 2, 2) / image.shape[1::-1]
            rows = np.column_stack([boxes[:, 0], corners.mean(1), np.ptp(corners, axis=1)])
            np.savetxt(split / f"{number}.txt", rows, "%d %f %f %f %f")
        Path(scratch, "data.yaml").write_text(f"train: train\nval: val\nnames: {CLASSES}\n")
        scenario = {"data.source": Path(scratch, "data.yaml"), "network": "ideal", "fleet.size": 4}
        scenario |= {"federation.rounds": 10, "train": {"imgsz": 160, "epochs": 2}}
        on_gpu = fedcav_sim.run(scenario, device=gpu, out=Path(scratch, "gpu")).summary
        on_cpu = fedcav_sim.run(scenario, device="cpu", out=Path(scratch, "cpu")).summary
    found = f"mAP50 {on_gpu['map50']:.3f}, and {on_cpu['map50']:.3f} on the CPU"
    assert on_gpu["notes"] == on_cpu["notes"], on_gpu["notes"]
    assert abs(on_gpu["map50"] - on_cpu["map50"]) < 0.03, found
    return found


CHECKS = (
    replayed_jobs_match_eager_ones,
    a_classifier_is_replayed,
    fp32_matches_the_cpu,
    a_failed_capture_falls_back,
    a_wrong_replay_falls_back,
    graphs_need_only_one_steps_memory,
    auto_passes_over_a_full_gpu,
    threads_keep_their_own_seeds,
    threads_close_when_memory_runs_out,
    a_busy_timeline_slows_no_job_and_closing_is_prompt,
    a_run_learns_what_the_cpu_does,
)


def outcome(check: Callable[[], str], end_s: float) -> tuple[bool, str]:
    """Run the check in a new process. Returns whether it passed, and what it measured or why it failed."""
    with closing(Pool(1)) as pool:
        future = pool.submit(check).future
        if not wait([future], end_s - time.monotonic()).done:
            return False, "time ran out"
        error = future.exception()
        return (False, f"{error!r}{error.__cause__ or ''}") if error else (True, future.result())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda", help="an idle GPU, such as 0; default: the first")
    parser.add_argument("--only", default="", help="the checks whose name matches this pattern")
    given = parser.parse_args()
    end_s = time.monotonic() + LIMIT_S
    failures = 0
    try:
        gpu = resolve_devices(given.device)[0]
    except InputError as error:
        sys.exit(str(error))
    if not gpu.startswith("cuda"):
        sys.exit(f"device '{gpu}' is no GPU")
    card = outcome(lambda: torch.cuda.get_device_name(gpu), end_s)[1]
    print(f"{card}, Python {sys.version.split()[0]}, torch {torch.__version__}")
    for check in CHECKS:
        if re.search(given.only, name := check.__name__.replace("_", " ")):
            started_s = time.monotonic()
            has_passed, found = outcome(partial(check, gpu), end_s)
            failures += not has_passed
            verdict = "ok" if has_passed else "FAILED"
            print(f"{verdict}: {name} ({time.monotonic() - started_s:.0f} s): {found}", flush=True)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
