"""The slow checks of the detectors, whose figures are in detectors.md and vehicles.md of docs/explanation.

python tools/check_detectors.py learn [MODEL ...]   federate each family until it detects its frames; export; reload
python tools/check_detectors.py sizes               parameters and predicted memory, against published figures
"""

import argparse
import runpy
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fedcav.detectors import MODELS
from fedcav.runtime.pool import Inline
from fedcav.tasks.detection import Detection
from fedcav.training.trainer import Trainer
from fedcav_sim.commands.run import Options, carry_out
from fedcav_sim.fleet.devices import memory_bytes
from fedcav_sim.scenario.loader import RawScenario

SMALL_DETR = {"backbone": "resnet10", "backbone_width": 16, "width": 64, "encoder_layers": 1, "decoder_layers": 2}
# Each family's smallest member: its options, those of `train`, and its rounds.
FAMILIES: dict[str, tuple[dict[str, Any], dict[str, Any], int]] = {
    "yolov3-tiny": ({}, {}, 12),
    "yolov5n": ({}, {}, 12),
    "yolov5n6u": ({}, {"imgsz": 128}, 12),
    "yolov8n": ({}, {}, 12),
    "yolo11n": ({}, {}, 12),
    "yolo26n": ({}, {}, 12),
    "deformable-detr": (SMALL_DETR | {"queries": 20, "dropout": 0}, {"lr0": 0.001}, 40),
}
# Cherukuri, Sha and Huang (arXiv 2509.01868), on KITTI: millions of parameters, then MiB by side and batch.
PUBLISHED = {
    "yolov8x": (
        68.16,
        {(320, 32): 7680, (640, 32): 23552, (960, 32): 50892, (960, 16): 26726, (960, 8): 16290, (960, 4): 8294},
    ),
    "yolo11x": (56.88, {(640, 32): 30617}),
    "yolov5x6u": (155.45, {(640, 32): 27750}),
}


def learn(name: str, folder: Path, data: Path) -> bool:
    options, train, rounds = FAMILIES[name]
    scenario = {
        "data": {"source": str(data)},
        "fleet": {"size": 2},
        "network": {"preset": "ideal"},
        "model": {"name": name, **options},
        "train": {"imgsz": 96, "batch": 4, "epochs": 3, "border_px": 0, **train},
        "federation": {"rounds": rounds},
        "evaluation": {"every_s": 86_400},
    }

    def run(out: str, overrides: dict[str, Any]) -> dict[str, Any]:
        with closing(Inline()) as pool:
            return carry_out(
                RawScenario(scenario, overrides), folder / out, Options(device="cpu"), pool, lambda _: None
            ).summary

    started_s = time.process_time()
    trained = run(name, {})
    # No vehicle has enough images to be asked, so this scores the first weights. Another seed rules out luck.
    idle = {"model.weights": str(folder / name / "weights/last.pt"), "train.min_images": 1000, "seed": 1}
    reloaded = run(f"{name}-reloaded", idle)
    is_same = all(trained[key] == reloaded[key] for key in ("weights_sha256", "map50", "map50_95"))
    print(
        f"{name}: {rounds} rounds, mAP50 {trained['map50']:.3f}, reloaded {reloaded['map50']:.3f}, "
        f"{'identical' if is_same else 'DIFFERENT'}, {time.process_time() - started_s:.0f} s of CPU",
        flush=True,
    )
    return is_same and trained["map50"] > 0.5


def sizes(name: str) -> bool:
    millions, memory_mib = PUBLISHED[name]
    trainer = Trainer(Detection(MODELS[name](name=name), tuple("abcdefgh")).build_network, 0, "cpu")
    cards = {side_px: trainer.card((3, side_px, side_px)) for side_px in {side_px for side_px, _ in memory_mib}}
    print(f"{name}: {cards[640].parameters / 1e6:.2f} M parameters, published {millions}")
    errors = []
    for (side_px, batch), published_mib in memory_mib.items():
        predicted_mib = memory_bytes(cards[side_px], batch) / 2**20
        errors.append(predicted_mib / published_mib - 1)
        print(f"  {side_px} px, batch {batch}: {predicted_mib:,.0f} MiB against {published_mib:,}, {errors[-1]:+.1%}")
    return round(cards[640].parameters / 1e6, 2) == millions and max(map(abs, errors)) < 0.25


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=["learn", "sizes"])
    parser.add_argument("models", nargs="*", metavar="MODEL")
    arguments = parser.parse_args()
    known = FAMILIES if arguments.check == "learn" else PUBLISHED
    if not set(names := arguments.models or list(known)) <= set(known):
        parser.error(f"choose from {', '.join(known)}")
    if arguments.check == "sizes":
        passed = [sizes(name) for name in names]
    else:
        with TemporaryDirectory() as folder:
            support = runpy.run_path(str(Path(__file__).parents[1] / "tests/support.py"))
            data = support["write_dataset"](Path(folder, "data"), train=8, val=0)
            data.write_text(data.read_text().replace("images/val", "images/train"))
            passed = [learn(name, Path(folder), data) for name in names]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
