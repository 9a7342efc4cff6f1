"""Check all of the GPU path that needs a real GPU. It takes a few minutes, and never more than ten.

    python tools/check_gpu.py
    python tools/check_gpu.py --device 1 --only "replay|memory"

It needs no dataset. Each check runs in a new process and prints what it measured. The exit status is 1 if any fails.
"""

import argparse
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from PIL import Image

import fedcav_sim
from fedcav.data.frames import Frame
from fedcav.detectors.yolo import Yolo
from fedcav.errors import InputError
from fedcav.runtime import gpu_process
from fedcav.runtime.devices import resolve_devices
from fedcav.runtime.gpu_threads import GpuThreadPool
from fedcav.runtime.pool import Pool
from fedcav.settings import TrainSettings
from fedcav.training.trainer import Trainer

LIMIT_S = 570
CLASSES = ["red", "green"]


def frames(count: int, height: int = 96, width: int = 160) -> list[Frame]:
    """Three red or green boxes on noise."""
    rng, made = np.random.default_rng(0), []
    for _ in range(count):
        image, boxes = rng.integers(0, 90, (height, width, 3), dtype=np.uint8), []
        for kind in rng.integers(2, size=3):
            left, top = rng.integers([width - 40, height - 40])
            right, bottom = np.add((left, top), rng.integers(16, 40, 2))
            image[top:bottom, left:right, kind] = 230
            boxes.append((kind, left, top, right, bottom, 1))
        made.append(Frame(image, np.array(boxes, np.float32)))
    return made


def new_trainer(device: str, model: str = "yolov8n", hook: Callable[[Any], Any] | None = None) -> Trainer:
    """`hook` changes the output of one of its layers."""
    trainer = Trainer(Yolo(name=model), CLASSES, 0, device)
    if hook:
        trainer.detector.early_layer.register_forward_hook(lambda _layer, _input, output: hook(output))
    return trainer


def job_loss(trainer: Trainer, seed: int = 0, **settings: Any) -> float:
    return trainer.train(frames(23), TrainSettings(**{"batch": 8, "epochs": 2} | settings), (0, 1), seed).loss


def note_of(trainer: Trainer) -> str:
    assert trainer.graphs is not None
    return trainer.graphs.note


def replayed_jobs_match_eager_ones(gpu: str) -> str:
    found = []
    for model, optimizer, precision in (
        ("yolov8n", "muon", "auto"),
        ("yolov8n", "muon", "fp32"),
        ("yolo26n", "adamw", "auto"),
        ("yolo11n", "sgd", "auto"),
    ):
        replayed, eager = new_trainer(gpu, model), new_trainer(gpu, model)
        eager.graphs = None
        loss, wanted = (job_loss(one, optimizer=optimizer, precision=precision) for one in (replayed, eager))
        assert replayed.graphs is not None
        worst = max(replayed.graphs.mismatches, default=np.nan)
        found.append(f"{model} {optimizer} {precision}: first replay off by {worst:.1e}, loss {loss / wanted - 1:+.1e}")
        assert not note_of(replayed), [note_of(replayed), *found]
        assert abs(loss / wanted - 1) < 0.1, found
    return "; ".join(found)


def fp32_is_the_cpus(gpu: str) -> str:
    """With TF32 the error is about a thousandth."""
    outputs = []
    for device in (gpu, "cpu"):
        trainer = new_trainer(device)
        (batch,) = trainer.batches(frames(8), 8)
        trainer.flat.train_only(None)
        outputs.append(trainer.detector.forward(batch.images).maps[-1].detach().cpu())
    error = float(outputs[0].dist(outputs[1]) / outputs[1].norm())
    assert error < 2e-4, error
    return f"the last feature map differs by {error:.1e}"


def a_spoilt_capture_falls_back(gpu: str) -> str:
    spoilt, sound = new_trainer(gpu, hook=lambda output: output + 0 * output.sum().item()), new_trainer(gpu)
    loss = job_loss(spoilt)
    torch.rand(1, device=gpu)  # fails if the generator was left capturing
    assert abs(loss / job_loss(sound) - 1) < 0.1
    assert "could not be captured" in note_of(spoilt), note_of(spoilt)
    assert not note_of(sound), note_of(sound)
    return note_of(spoilt)


def a_wrong_replay_falls_back(gpu: str) -> str:
    trainer = new_trainer(gpu, hook=lambda output: -output if torch.cuda.is_current_stream_capturing() else output)
    assert abs(job_loss(trainer) / job_loss(new_trainer(gpu)) - 1) < 0.1
    assert "differed" in note_of(trainer), note_of(trainer)
    return note_of(trainer)


def graphs_need_only_one_steps_memory(gpu: str) -> str:
    """Under a limit of one and a half eager steps, one shape is replayed, and a second falls back."""
    trainer, large = new_trainer(gpu), frames(32, 640, 640)
    graphs, trainer.graphs = trainer.graphs, None
    trainer.train(large, TrainSettings(batch=32, epochs=2), (0, 1), 0)
    eager_bytes = torch.cuda.max_memory_reserved(gpu)
    torch.cuda.set_per_process_memory_fraction(1.5 * eager_bytes / torch.cuda.mem_get_info(gpu)[1], gpu)
    trainer.graphs = graphs
    trainer.train(large, TrainSettings(batch=32, epochs=2), (0, 1), 0)
    assert not note_of(trainer), note_of(trainer)
    share = torch.cuda.max_memory_reserved(gpu) / eager_bytes
    trainer.train(large[1:], TrainSettings(batch=32, epochs=2), (0, 1), 0)
    assert "memory ran short" in note_of(trainer), note_of(trainer)
    return f"a graph peaks at {share:.2f} of the eager step's {eager_bytes / 1e9:.1f} GB. {note_of(trainer)}"


def auto_passes_over_a_full_gpu(gpu: str) -> str:
    held = torch.empty(torch.cuda.mem_get_info(gpu)[0] - 1_200_000_000, dtype=torch.uint8, device=gpu)
    chosen = resolve_devices("auto")
    assert gpu not in chosen, chosen
    return f"with {len(held) / 1e9:.0f} GB taken, auto is {', '.join(chosen)}"


def _draws_in_a_job(seed: int) -> list[float]:
    drawn = []

    def draw(output: Any) -> None:
        drawn.append(torch.rand(1, device=gpu_process.lane.device).item())

    job_loss(new_trainer(gpu_process.lane.device, hook=draw), seed)
    return drawn


def lanes_keep_their_own_seeds(gpu: str) -> str:
    with closing(GpuThreadPool([gpu] * 4)) as lanes:
        alone = [lanes.submit(_draws_in_a_job, seed).result() for seed in (0, 1)]
        together = [job.result() for job in [lanes.submit(_draws_in_a_job, seed) for seed in (0, 1, 0, 1)]]
    assert together == 2 * alone
    assert alone[0] != alone[1]
    return "jobs draw the same numbers side by side as alone"


def _hold_memory(share: float) -> None:
    lane = gpu_process.lane
    lane.held = None
    lane.held = torch.empty(int(share * torch.cuda.mem_get_info(lane.device)[1]), dtype=torch.uint8, device=lane.device)


def lanes_close_when_memory_runs_out(gpu: str) -> str:
    with closing(GpuThreadPool([gpu] * 3)) as lanes:
        for job in [lanes.submit(_hold_memory, 0.6) for _ in range(6)]:
            job.result()
    assert lanes.workers == 1, lanes.workers
    return lanes.notes[0]


def _eager_seconds(epochs: int) -> float:
    trainer = new_trainer(gpu_process.lane.device)
    trainer.graphs = None
    started_s = time.perf_counter()
    job_loss(trainer, epochs=epochs)
    return time.perf_counter() - started_s


def a_busy_timeline_slows_no_lane_and_closing_is_prompt(gpu: str) -> str:
    with closing(GpuThreadPool([gpu])) as lanes:
        lanes.submit(_eager_seconds, 1).result()
        calm_s = lanes.submit(_eager_seconds, 10).result()
        job = lanes.submit(_eager_seconds, 10)
        while not job.done():
            sum(range(1000))
        lanes.submit(_eager_seconds, 1000)
        time.sleep(1)
        closing_s = time.perf_counter()
    closing_s = time.perf_counter() - closing_s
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
        on_gpu, on_cpu = (
            fedcav_sim.run(scenario, device=device, out=Path(scratch, name)).summary["map50"]
            for name, device in (("gpu", gpu), ("cpu", "cpu"))
        )
    found = f"mAP50 {on_gpu:.3f}, and {on_cpu:.3f} on the CPU"
    assert abs(on_gpu - on_cpu) < 0.03, found
    return found


def _describe(gpu: str) -> str:
    return f"{torch.cuda.get_device_name(gpu)}, Python {sys.version.split()[0]}, torch {torch.__version__}"


CHECKS = (
    replayed_jobs_match_eager_ones,
    fp32_is_the_cpus,
    a_spoilt_capture_falls_back,
    a_wrong_replay_falls_back,
    graphs_need_only_one_steps_memory,
    auto_passes_over_a_full_gpu,
    lanes_keep_their_own_seeds,
    lanes_close_when_memory_runs_out,
    a_busy_timeline_slows_no_lane_and_closing_is_prompt,
    a_run_learns_what_the_cpu_does,
)


def outcome(check: Callable[[], str], end_s: float) -> tuple[bool, str]:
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
    given, end_s, failures = parser.parse_args(), time.monotonic() + LIMIT_S, 0
    try:
        gpu = resolve_devices(given.device)[0]
    except InputError as error:
        sys.exit(str(error))
    if not gpu.startswith("cuda"):
        sys.exit(f"device '{gpu}' is no GPU")
    print(outcome(partial(_describe, gpu), end_s)[1])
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
