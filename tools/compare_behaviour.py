"""Check that a change to the code changes no result: every mode, algorithm, selector and codec, bit for bit.

    python tools/compare_behaviour.py before.json     # on the old code: writes the file
    python tools/compare_behaviour.py before.json     # on the new code: compares with it

Each case is a short trained run. Those that need no training also run untrained for longer, with more vehicles.
"""

import hashlib
import json
import sys
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

import fedcav_sim

ROOT = Path(__file__).resolve().parents[1]
FILES = ("attempts.csv", "results.csv", "classes.csv", "slices.csv", "vehicles.csv", "sites.csv", "replay.bin")
READ_TRAINING = ("fda", "fda_linear", "oort", "power_of_choice")
COMMON = {"base": "urban_rush", "data": {"server": {"frames": 8}, "camera": {"test_frames": 40}}}
TRAINED = COMMON | {
    "duration_s": 130,
    "train": {"imgsz": 96, "max_images": 8, "min_images": 8},
    "evaluation": {"every_s": 100},
}
UNTRAINED = COMMON | {"duration_s": 400, "federation": {"clients_per_round": 12, "deadline_s": 15, "period_s": 5}}
SEMI = {"semi": {"preset": "fedsto", "warmup_epochs": 1}}
FAULTY = {"fleet.faults": {"share": 0.4, "kind": "nan"}}
MORE_CASES: dict[str, dict[str, Any]] = {
    "centralized": {"federation.mode": "centralized"},
    "control_centralized": {"control": "centralized"},
    "control_ideal": {"control": "ideal"},
    "control_matched": {"control": "matched", "fleet.energy_budget_j": 400},
    "fda_linear": {"federation.mode": {"name": "fda", "estimator": "linear", "threshold": 1e9, "most_checks": 2}},
    "fedsto": SEMI,
    "fedsto_async": SEMI | {"federation.mode": "async"},
    "stale": {"federation.mode": {"name": "buffered", "size": 3}, "federation.max_staleness": 0},
    "quorum": {"federation.mode": {"name": "sync", "quorum": 4}, "federation.dropout": 0.2},
    "rounds": {"federation.rounds": 2, "evaluation.every_s": None, "network.preset": "ideal"},
    "gaps": {"federation.relay": True, "network.cell": "off", "federation.candidates": "driving"},
    "hardest": {"train.pick": "hardest", "train.epochs": 2, "fleet.faults.share": 0.4},
    "faulty": FAULTY,
    "faulty_gossip": FAULTY | {"federation.mode": "gossip"},
    "faulty_hierarchical": FAULTY | {"federation.mode": "hierarchical"},
    "hook": {"traffic.hook": f"{ROOT}/examples/hold_until_uploaded.py:HoldUntilUploaded"},
    "own_protocol": {"federation.mode": f"{ROOT}/examples/plugins/protocol.py:Periodic"},
    "own_selector": {"federation.selection": f"{ROOT}/examples/plugins/selector.py:FastAndBrief"},
    "own_model": {"model": f"{ROOT}/examples/plugins/model.py:ReluYolo"},
}


def fingerprint(folder: Path) -> dict[str, str]:
    """The hash of the run's weights, and of each of its tables."""
    files = [folder / name for name in FILES if (folder / name).exists()]
    weights = fedcav_sim.load_results(folder).summary["weights_sha256"]
    return {"weights": weights} | {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


def record(folder: Path, only: list[str], trains: bool) -> dict[str, dict[str, str]]:
    """The fingerprint of each case."""
    cases = yaml.safe_load((ROOT / "scenarios/all_methods.yaml").read_text())["sweep"]["variants"] | MORE_CASES
    cases = {name: keys for name, keys in cases.items() if name in (only or cases)}
    untrained = {name: keys for name, keys in cases.items() if name not in READ_TRAINING}
    found = {}
    for label, scenario, variants in [("untrained", UNTRAINED, untrained), *[("trained", TRAINED, cases)] * trains]:
        done = fedcav_sim.sweep(
            scenario, variants=variants, train=scenario is TRAINED, out=folder / label, device="cpu"
        )
        for name, cell in zip(variants, done.cells, strict=True):
            found[f"{label} {name}"] = {"error": cell.error} if cell.error else fingerprint(cell.folder)
    if not only:
        app = ROOT / "examples/flower/driver_actions.yaml"
        found["flower"] = fingerprint(
            fedcav_sim.run(app, ["federation.mode.run_config.rounds=3"], out=folder / "app").folder
        )
    return found


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("cases", nargs="*", help="Default: all.")
    parser.add_argument("--no-train", action="store_true")
    parser.add_argument("--keep", type=Path, help="A new folder to keep the runs in.")
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        found = record(given.keep or Path(folder), given.cases, not given.no_train)
    if not given.file.exists():
        given.file.write_text(json.dumps(found, indent=1))
        print(f"Recorded {len(found)} runs, of which {sum('error' in one for one in found.values())} failed.")
        return
    before = json.loads(given.file.read_text())
    changed = [name for name in found if found[name] != before[name]]
    for name in changed:
        print(
            name, found[name].get("error") or [key for key in found[name] if found[name][key] != before[name].get(key)]
        )
    print(f"{len(found) - len(changed)} of {len(found)} runs are identical.")
    sys.exit(bool(changed))


if __name__ == "__main__":
    main()
