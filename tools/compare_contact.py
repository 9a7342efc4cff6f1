"""The simulated time that `contact` and its baselines need to reach 90 % of sync FedAvg's final mAP50.

    python tools/compare_contact.py FOLDER [WORKERS]

Each method tries its two settings in scenarios/contact_trial.yaml on seed 9, downtown, and keeps the quicker. Seeds 0
to 2 are then run on both maps, and the best baseline is run again with int8 uploads. FedAvg runs to the end, and each
seed's target is 90 % of its score there. The others stop at the target. One that never reaches it is given the run's
whole duration, which is a lower bound.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

import fedcav_sim

METHODS = ("fedavg", "fedasync", "fedbuff", "contact")
TUNING_SEED, SEEDS, SHARE = 9, (0, 1, 2), 0.9
FOLDER, WORKERS = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else None


def run(forms: list[str], variants: list[str], seed: int, **keys: Any) -> dict[str, fedcav_sim.Results]:
    grid = {"variant": variants, "seed": seed} | keys
    done = fedcav_sim.sweep("contact_trial", grid, forms=forms, out=FOLDER, workers=WORKERS)
    assert not done.failed, done.failed
    return {cell.keys["variant"]: fedcav_sim.load_results(cell.folder) for cell in done.cells}


def until(target: float, forms: list[str], variants: list[str], seed: int, **keys: Any) -> dict[str, float]:
    found = run(forms, variants, seed, **{"evaluation.stop_map50": target} | keys)
    return {name: time_to(target, results) for name, results in found.items()}


def time_to(target: float, results: fedcav_sim.Results) -> float:
    """Infinite if it is never reached."""
    times_s = results.results["sim_time_s"][results.results["map50"] >= target]
    return float(times_s.min()) if len(times_s) else np.inf


def tune() -> list[str]:
    sync = run([], ["fedavg", "fedavg_long_jobs"], TUNING_SEED)
    best = max(sync, key=lambda name: sync[name].summary["map50"])
    target = round(SHARE * sync[best].summary["map50"], 4)
    times_s = until(target, [], [name + suffix for name in METHODS[1:] for suffix in ("", "_long_jobs")], TUNING_SEED)
    print("Tuning:", {name: results.summary["map50"] for name, results in sync.items()}, times_s, flush=True)
    return [best, *(min((name, f"{name}_long_jobs"), key=times_s.__getitem__) for name in METHODS[1:])]


def trial(forms: list[str], chosen: list[str]) -> None:
    (sync, *others), targets, rows = chosen, [], []
    for seed in SEEDS:
        whole = run(forms, [sync], seed)[sync]
        targets.append(round(SHARE * whole.summary["map50"], 4))
        rows.append({sync: time_to(targets[-1], whole)} | until(targets[-1], forms, others, seed))

    def bounded_s(name: str) -> np.ndarray:
        return np.minimum([row[name] for row in rows], whole.summary["sim_time_s"])

    best = min(chosen[:-1], key=lambda name: bounded_s(name).mean())
    for seed, target, row in zip(SEEDS, targets, rows, strict=True):
        row[f"{best} int8"] = until(target, forms, [best], seed, **{"federation.codec": "int8"})[best]
        both = {"federation.codec": "int8", "federation.download": "fp16"}  # as `contact` has; added to the trial later
        row[f"{best} int8, fp16"] = until(target, forms, [best], seed, **both)[best]
    print(f"\n{forms[0] if forms else 'urban_rush'}: targets {targets}")
    for name in rows[0]:
        line = f"  {name:<32}{[row[name] for row in rows]}"
        if name != chosen[-1]:
            logs = np.log(bounded_s(chosen[-1]) / bounded_s(name))
            half = stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs)
            line += "  contact / this: {:.2f} ({:.2f} to {:.2f})".format(
                *np.exp(logs.mean() + np.array([0, -half, half]))
            )
        print(line, flush=True)


if __name__ == "__main__":
    settings = tune()
    trial([], settings)
    trial(["highway"], settings)
