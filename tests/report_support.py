"""Run folders, from invented tables or three invented tracks, whose reports can be worked out by hand."""

import json

import pandas as pd
import pytest
import yaml

import fedcav_sim
from fedcav_sim.results import folder as run_folder
from fedcav_sim.results.record import RunRecord
from fedcav_sim.simulation.inputs import ScenarioInputs
from support import MEGABYTE_MODEL, one_vehicle_per_id, standing, write_tracks

HOSTILE = ("</script><b>x", "=1+1")


def attempt(vehicle, start_s, outcome="aggregated", **columns):
    """Ten seconds, 3 MB and 30 J."""
    usual = {
        "end_s": start_s + 10.0,
        "outcome": outcome,
        "staleness": 0 if outcome == "aggregated" else None,
        "down_bytes": 2_000_000,
        "up_bytes": 1_000_000,
        "metered_bytes": 0,
        "download_s": 2.0,
        "train_s": 5.0,
        "upload_s": 3.0,
        "parked_s": 0.0,
        "uncovered_s": 0.0,
        "radio_j": 10.0,
        "compute_j": 20.0,
        "images": 8,
        "base_version": 0,
    }
    return {"vehicle": vehicle, "start_s": float(start_s)} | usual | columns


def write_run(folder, scores=(0.1, 0.2, 0.3), attempts=None, name="run", scenario=None, every_s=100.0, **extra):
    """An evaluation for each of `scores`, by which 1 MB more has gone each way and 50 J more are spent."""
    folder.mkdir(parents=True)
    attempts = (
        [attempt(0, 0), attempt(1, 0), attempt(0, 20), attempt(2, 20, "deadline")] if attempts is None else attempts
    )
    attempts = pd.DataFrame(attempts, columns=list(attempts[0] if attempts else attempt(0, 0)))
    attempts = attempts.astype({"staleness": "Int64"})
    kept, steps, trained = attempts[attempts["outcome"] == "aggregated"], len(scores), scores[-1] is not None
    counts = range(1, steps + 1)
    results = pd.DataFrame(
        {
            "version": counts,
            "sim_time_s": [every_s * count for count in counts],
            "map50": scores,
            "map50_95": [score and score / 2 for score in scores],
            "updates": counts,
            **{f"{way}_bytes": [10**6 * count for count in counts] for way in ("down", "up", "metered")},
            "energy_j": [50.0 * count for count in counts],
        }
        | extra
    )
    last = (steps, every_s * steps)
    vehicles = {
        "vehicle": range(4),
        "device": [*HOSTILE, *HOSTILE],
        "trips": 1,
        "driving_s": last[1],
        "images_held": [8, 16, 24, 0],
        "attempts": [(attempts["vehicle"] == vehicle).sum() for vehicle in range(4)],
        "aggregated": [(kept["vehicle"] == vehicle).sum() for vehicle in range(4)],
        "energy_j": 0.0,
    }
    tables = {
        "results": results,
        "attempts": attempts,
        "classes": pd.DataFrame(
            [(*last, kind, 10, 0.4375 + index / 8, 0.25) for index, kind in enumerate(HOSTILE) if trained],
            columns=["version", "sim_time_s", "class", "boxes", "ap50", "ap50_95"],
        ),
        "slices": pd.DataFrame(
            [(*last, *kind, 5, 0.5, 0.25) for kind in [("weather", "fog"), ("light", "night")] if trained],
            columns=["version", "sim_time_s", "attribute", "value", "frames", "map50", "map50_95"],
        ),
        "vehicles": pd.DataFrame(vehicles),
        "sites": pd.DataFrame(columns=["site", "link", "x_m", "y_m", "down_bytes", "up_bytes"]),
    }
    summary = {
        "name": name,
        "sim_time_s": last[1],
        "model_versions": steps if len(kept) else 0,
        "map50": scores[-1],
        "map50_95": scores[-1] and scores[-1] / 2,
        "outcomes": {outcome: int(count) for outcome, count in attempts["outcome"].value_counts().items()},
        **{f"{way}_bytes": 10**6 * steps for way in ("down", "up", "metered")},
        "energy_j": 50.0 * steps,
        "synthetic_data": False,
        "test_frames": 10 if trained else None,
        "vehicles": 4,
        "mode": "sync",
        "algorithm": "fedavg",
        "model": "yolov8n",
        "imgsz": 192,
        "charged_imgsz": 640,
        "notes": [f"It is {name}."],
        "libraries": {"fedcav-sim": "0"},
    }
    (folder / "scenario.yaml").write_text(yaml.safe_dump(scenario or {"seed": 0}))
    return run_folder.save(folder, RunRecord(summary, tables))


def write_forecasting_run(folder, errors_m, seed=0, **scenario):
    """A run of a user's task: its headline metric is an error in metres, and it has no classes or slices."""
    write_run(folder, [0.1] * len(errors_m), scenario={"seed": seed} | scenario)
    table = run_folder.read_table(folder / "results.csv").drop(columns=["map50", "map50_95"])
    table = table.assign(ade_m=errors_m, reward=[error_m and -2 * error_m for error_m in errors_m])
    run_folder.write_table(folder / "results.csv", table)
    summary = json.loads((folder / "summary.json").read_text())
    for name in ("map50", "map50_95", "model", "imgsz", "charged_imgsz"):
        del summary[name]
    summary |= {"task": "my.py:Forecast", "metrics": {"ade_m": "ADE (m)", "reward": "Reward"}}
    summary |= {"lower_is_better": ["ade_m"], "images_trained": 24, "wall_time_s": 1.0}
    summary |= {"ade_m": errors_m[-1], "reward": errors_m[-1] and -2 * errors_m[-1]}
    (folder / "summary.json").write_text(json.dumps(summary))
    for name in ("classes", "slices"):
        (folder / f"{name}.csv").unlink()
    return folder


def drive(folder, dataset, overrides=None):
    """A minute, untrained. Alone, an attempt downloads for 1 s, trains for 1.33 s and uploads for 1 s, at 8 Mbit/s.

    Vehicle 0 drives east at 10 m/s, 1 parks at 2 s, and 2 drives into a dead zone at 2 s.
    """
    east = {second: (10.0 * second, 0.0) for second in range(60)}
    north = {second: (-300.0, 200.0 + 5 * second) for second in range(60)}
    zone = {"area": [[-400, 208], [-200, 208], [-200, 900], [-400, 900]]}
    scenario = {
        "traffic": {"source": write_tracks([east, standing(500, 500, until_s=2), north])},
        "data": {"source": dataset},
        "network": {"measured": {"up": 8}, "dead_zones": [zone]},
        "fleet": {
            "devices": HOSTILE[0],
            "compute_share": 1,
            "profiles": {HOSTILE[0]: {"tflops": 0.144, "step_overhead_s": 0.5, "power_w": 10}},
        },
        "federation": {"period_s": 30, "deadline_s": 20},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ScenarioInputs, "card", MEGABYTE_MODEL)
        patch.setattr(ScenarioInputs, "fleet", property(lambda inputs: one_vehicle_per_id(inputs.traffic.trace)))
        return fedcav_sim.run(scenario, overrides, out=folder, train=False)
