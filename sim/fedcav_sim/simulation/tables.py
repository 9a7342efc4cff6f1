"""A finished timeline as tables and a summary."""

from collections import Counter
from dataclasses import fields
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from fedcav.runtime.real_training import RealTraining
from fedcav.training.metrics import Slice
from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.records import AttemptRecord, EvaluationRecord, Outcome
from fedcav_sim.simulation.inputs import ScenarioInputs
from fedcav_sim.simulation.notes import estimated_devices, notes

_DECIMALS = 6  # the clock's resolution


def tabulate(inputs: ScenarioInputs, engine: Engine) -> dict[str, pd.DataFrame]:
    attempts = _table(engine.log.attempts, AttemptRecord).astype(
        {"staleness": "Int64", "peer": "Int64", "aggregated_s": float, "outcome": str}
    )
    tables = {
        "results": _results(engine),
        "attempts": attempts,
        "classes": _classes(inputs, engine),
        "slices": _slices(engine),
        "vehicles": _vehicles(inputs, engine, attempts),
        "sites": _sites(engine),
    }
    return {name: table.round(_DECIMALS) for name, table in tables.items()}


def summarise(name: str, inputs: ScenarioInputs, engine: Engine) -> dict[str, Any]:
    scenario, final = inputs.scenario, engine.log.checkpoints[-1]
    return {
        "name": name,
        "sim_time_s": engine.time_s,
        "model_versions": final.version,
        "images_trained": engine.backend.images_trained,
        "images_aggregated": engine.log.images_aggregated,
        "map50": final.score and round(final.score.map50, _DECIMALS),
        "map50_95": final.score and round(final.score.map50_95, _DECIMALS),
        "weights_sha256": None,
        "outcomes": engine.log.outcomes,
        "down_bytes": final.down_bytes,
        "up_bytes": final.up_bytes,
        "metered_bytes": final.metered_bytes,
        "backhaul_bytes": final.backhaul_bytes,
        "energy_j": round(final.energy_j, _DECIMALS),
        "synthetic_data": scenario.uses_camera,
        "test_frames": final.score and len(inputs.test_frames),
        "vehicles": inputs.vehicles,
        "vehicles_trained": len({record.vehicle for record in engine.log.attempts if record.epochs}),
        "mode": scenario.federation.mode.name,
        "algorithm": scenario.federation.algorithm.name,
        "selection": scenario.federation.selection.name,
        "control": scenario.control,
        "model": scenario.model.name,
        "model_bytes": 4 * inputs.card.values,
        "imgsz": scenario.train.imgsz,
        "charged_imgsz": scenario.train.charged_imgsz or scenario.train.imgsz,
        "estimated_devices": estimated_devices(scenario),
        "notes": notes(inputs, engine),
    }


def _table(records: list[Any], kind: type) -> pd.DataFrame:
    columns = [field.name for field in fields(kind)]
    return pd.DataFrame(list(map(attrgetter(*columns), records)), columns=columns)


def _results(engine: Engine) -> pd.DataFrame:
    table = _table(engine.log.checkpoints, EvaluationRecord)
    scores = table.pop("score")
    for position, name in enumerate(("map50", "map50_95"), 2):
        table.insert(position, name, [getattr(score, name, np.nan) for score in scores])
    if isinstance(backend := engine.backend, RealTraining) and backend.pseudo_labels:
        tallies = [  # of the jobs that began from the last row's version, or a later one before this row's
            sum((backend.pseudo_labels.get(base, Counter()) for base in range(*between)), Counter[str]())
            for between in pairwise([0, *table["version"]])
        ]
        for name, whole in (("pseudo_precision", "made"), ("pseudo_recall", "true")):
            table[name] = [tally["right"] / tally[whole] if tally[whole] else np.nan for tally in tallies]
    return table


def _classes(inputs: ScenarioInputs, engine: Engine) -> pd.DataFrame:
    scored = [checkpoint for checkpoint in engine.log.checkpoints if checkpoint.score]
    rows = []
    if scored:
        counts = inputs.test_frames.box_counts(len(inputs.config.classes))
        for checkpoint in scored:
            assert checkpoint.score is not None
            by_class = zip(inputs.config.classes, counts, checkpoint.score.ap50, checkpoint.score.ap50_95, strict=True)
            rows += [(checkpoint.version, checkpoint.sim_time_s, *row) for row in by_class]
    return pd.DataFrame(rows, columns=["version", "sim_time_s", "class", "boxes", "ap50", "ap50_95"])


def _slices(engine: Engine) -> pd.DataFrame:
    rows = [
        (checkpoint.version, checkpoint.sim_time_s, *one)
        for checkpoint in engine.log.checkpoints
        for one in (checkpoint.score.slices if checkpoint.score else ())
    ]
    return pd.DataFrame(rows, columns=["version", "sim_time_s", *Slice._fields])


def _vehicles(inputs: ScenarioInputs, engine: Engine, attempts: pd.DataFrame) -> pd.DataFrame:
    def total(values: Any) -> np.ndarray:
        return np.bincount(attempts["vehicle"].to_numpy(int), np.asarray(values, float), inputs.vehicles)

    world, driving_s = engine.world, np.full(inputs.vehicles, engine.time_s)
    if world.trace is not None:
        unused_s = (world.step + 1) * world.trace.step_s - engine.time_s  # the run may end within a step
        driving_s = world.steps_driven * world.trace.step_s - world.driving * unused_s
    return pd.DataFrame(
        {
            "vehicle": range(inputs.vehicles),
            "device": engine.device_names,
            "trips": world.trips_begun,
            "driving_s": driving_s,
            "images_held": engine.client_data.counts,
            "attempts": total(np.ones(len(attempts))).astype(int),
            "aggregated": total(attempts["outcome"] == Outcome.AGGREGATED).astype(int),
            "energy_j": total(attempts["radio_j"] + attempts["compute_j"]),
            "faulty": np.isin(range(inputs.vehicles), list(engine.faulty)),
        }
    )


def _sites(engine: Engine) -> pd.DataFrame:
    rows = []
    if (network := engine.network) and engine.air.transfers:
        sites = zip(
            network.site_names,
            network.site_links,
            network.site_positions_m,
            engine.air.transfers.site_bytes,
            strict=True,
        )
        rows = [(name, link.name, *position_m, *carried) for name, link, position_m, carried in sites]
    return pd.DataFrame(rows, columns=["site", "link", "x_m", "y_m", "down_bytes", "up_bytes"])
