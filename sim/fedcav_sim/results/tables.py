"""A finished timeline as tables and a summary."""

import platform
from collections import Counter
from collections.abc import Sequence
from dataclasses import fields
from functools import cache
from importlib.metadata import version
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from fedcav import __version__
from fedcav.training.learner import Learner
from fedcav.training.metrics import Slice
from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.records import AttemptRecord, Checkpoint, Outcome
from fedcav_sim.study import Study
from fedcav_sim.traffic.settings import Span
from fedcav_sim.traffic.trace import GRIDLOCK_STANDING_SHARE

_LIBRARIES = ("eclipse-sumo", "simpy", "numpy", "torch", "ultralytics", "faster-coco-eval")
_CONTROLS = {
    "centralized": "This is a control: one model trains on the mobile run's images, and keeps its times and costs.",
    "ideal": "This is a control: the network is ideal, and the run stops at the mobile run's count of updates.",
    "matched": "This is a control: each attempt's outcome, durations and costs are drawn from the mobile run's.",
}
_DECIMALS = 6  # the clock's resolution


def tabulate(study: Study, engine: Engine) -> dict[str, pd.DataFrame]:
    attempts = _table(engine.ledger.attempts, AttemptRecord).astype(
        {"staleness": "Int64", "peer": "Int64", "aggregated_s": float, "outcome": str}
    )
    tables = {
        "results": _results(engine),
        "attempts": attempts,
        "classes": _classes(study, engine),
        "slices": _slices(engine),
        "vehicles": _vehicles(study, engine, attempts),
        "sites": _sites(engine),
    }
    return {name: table.round(_DECIMALS) for name, table in tables.items()}


def summarise(name: str, study: Study, engine: Engine) -> dict[str, Any]:
    scenario, final = study.scenario, engine.ledger.checkpoints[-1]
    return {
        "name": name,
        "sim_time_s": engine.time_s,
        "model_versions": final.version,
        "images_trained": engine.lineage.images_trained,
        "images_aggregated": engine.ledger.images_aggregated,
        "map50": final.score and round(final.score.map50, _DECIMALS),
        "map50_95": final.score and round(final.score.map50_95, _DECIMALS),
        "weights_sha256": None,
        "outcomes": engine.ledger.outcomes,
        "down_bytes": final.down_bytes,
        "up_bytes": final.up_bytes,
        "metered_bytes": final.metered_bytes,
        "backhaul_bytes": final.backhaul_bytes,
        "energy_j": round(final.energy_j, _DECIMALS),
        "synthetic_data": scenario.uses_camera,
        "test_frames": final.score and len(study.test_frames),
        "vehicles": study.vehicles,
        "mode": scenario.federation.mode.name,
        "algorithm": scenario.federation.algorithm.name,
        "selection": scenario.federation.selection.name,
        "control": scenario.control,
        "model": scenario.model.name,
        "model_bytes": engine.down_bytes,
        "imgsz": scenario.train.imgsz,
        "charged_imgsz": scenario.train.charged_imgsz or scenario.train.imgsz,
        "notes": notes(study, engine),
        "libraries": libraries(*study.scenario.model.libraries),
        "input_sha256": study.input_hashes,
    }


@cache
def libraries(*more: str) -> dict[str, str]:
    return {"fedcav-sim": __version__, "python": platform.python_version()} | {
        name: version(name) for name in (*_LIBRARIES, *more)
    }


def notes(study: Study, engine: Engine) -> list[str]:
    """Whatever made the run other than its settings suggest."""
    scenario, said = study.scenario, [*study.data_notes, *engine.holdings.notes(), *_labels(study)]
    said += study.card.notes
    if resized := sum(record.imgsz not in (0, scenario.train.imgsz) for record in engine.ledger.attempts):
        said.append(f"{resized:,} jobs had another resolution than train.imgsz; attempts.csv gives each one's.")
    said += [
        f"Device '{name}' has no measured power, so its energy assumes {device.drawn_w:g} W."
        for name in scenario.fleet.devices
        if (device := scenario.fleet.device(name)).power_w is None
    ]
    versions, rounds = engine.lineage.latest.number, scenario.federation.rounds
    if engine.mobile:
        ours, theirs = (
            f"{ledger.updates:,} updates of {ledger.images_aggregated:,} images"
            for ledger in (engine.ledger, engine.mobile)
        )
        said.append(f"It aggregated {ours}, and the mobile run {theirs}.")
    if engine.reached_target:
        said.append(f"The run ended at {engine.time_s:g} s, when it reached evaluation.stop_map50.")
    elif engine.most_updates:
        said.append(f"The run ended at {engine.time_s:g} s.")
    elif rounds and versions < rounds:
        said.append(f"The run ended at {engine.time_s:g} s, after {versions} of its {rounds} rounds.")
    elif not (rounds or scenario.runs_app) and scenario.duration_s and engine.time_s < scenario.duration_s:
        cause = "the traffic ends there" if engine.time_s == study.duration_s else "no vehicle could take part any more"
        said.append(f"The run ended at {engine.time_s:g} s, not {scenario.duration_s:g} s: {cause}.")
    if (
        study.traffic
        and study.traffic.simulation
        and (standing := study.traffic.trace.standing_share()) > GRIDLOCK_STANDING_SHARE
    ):
        said.append(f"The traffic is jammed: in its last quarter, vehicles stand still {standing:.0%} of the time.")
    if scenario.uses_camera and study.duration_s and engine.time_s < 0.9 * study.duration_s:
        said.append(
            f"The evaluation frames span {study.duration_s:g} s of traffic and the run only {engine.time_s:.0f} s, "
            "so they may show light and weather that it never met. A shorter duration_s brings them together."
        )
    spans: dict[str, Sequence[Span]] = {
        "zones": scenario.zones or [],
        "network.dead_zones": scenario.network.dead_zones,
        "network.outages": scenario.network.outages,
        "traffic.events": scenario.traffic.events,
    }
    if late := [
        f"{key}.{index}"
        for key, listed in spans.items()
        for index, span in enumerate(listed)
        if span.start_s >= engine.time_s
    ]:
        said.append(f"The run ended before the start of {', '.join(late)}. Times count from the run's start.")
    if scenario.runs_app:
        return said
    if not engine.ledger.attempts:
        said.append("No vehicle was asked: none had both a link and train.min_images images.")
    elif not versions:
        said.append("No update was aggregated, so the model is as it began.")
    return said


def _labels(study: Study) -> list[str]:
    """What a reader must be told before quoting the run."""
    scenario, federation = study.scenario, study.scenario.federation
    is_personal = not all(map(study.recipe.algorithm.shares, study.card.tensors))
    keeps_nothing = federation.algorithm.name == "fedbn" and scenario.control != "centralized" and not is_personal
    labels = {
        "The model trains no BatchNorm layer, so FedBN is FedAvg here.": keeps_nothing,
        _CONTROLS.get(scenario.control, ""): scenario.control != "none",
        "This is a control: some absences or dropouts are scripted.": federation.absences or federation.dropout,
        f"Selection '{federation.selection.name}' is an oracle: it reads the future.": federation.selection.is_oracle,
        "Clients keep part of the model, so each score is the mean over the four heard last.": is_personal,
        "The model that is scored is the mean of all the peers', which none of them holds.": federation.mode.name
        == "gossip",
    }
    return [text for text, applies in labels.items() if applies]


def _table(records: list[Any], kind: type) -> pd.DataFrame:
    columns = [field.name for field in fields(kind)]
    return pd.DataFrame(list(map(attrgetter(*columns), records)), columns=columns)


def _results(engine: Engine) -> pd.DataFrame:
    table = _table(engine.ledger.checkpoints, Checkpoint)
    scores = table.pop("score")
    for position, name in enumerate(("map50", "map50_95"), 2):
        table.insert(position, name, [getattr(score, name, np.nan) for score in scores])
    if isinstance(learner := engine.lineage, Learner) and learner.pseudo_labels:
        since = [
            -1,
            *(version - 1 for version in table["version"]),
        ]  # the jobs that made the versions since the last row
        tallies = [
            sum((learner.pseudo_labels.get(n, Counter()) for n in range(a + 1, b + 1)), Counter[str]())
            for a, b in pairwise(since)
        ]
        for name, whole in (("pseudo_precision", "made"), ("pseudo_recall", "true")):
            table[name] = [tally["right"] / tally[whole] if tally[whole] else np.nan for tally in tallies]
    return table


def _classes(study: Study, engine: Engine) -> pd.DataFrame:
    scored = [checkpoint for checkpoint in engine.ledger.checkpoints if checkpoint.score]
    rows = []
    if scored:
        counts = study.test_frames.box_counts(len(study.recipe.classes))
        for checkpoint in scored:
            assert checkpoint.score is not None
            by_class = zip(study.recipe.classes, counts, checkpoint.score.ap50, checkpoint.score.ap50_95, strict=True)
            rows += [(checkpoint.version, checkpoint.sim_time_s, *row) for row in by_class]
    return pd.DataFrame(rows, columns=["version", "sim_time_s", "class", "boxes", "ap50", "ap50_95"])


def _slices(engine: Engine) -> pd.DataFrame:
    rows = [
        (checkpoint.version, checkpoint.sim_time_s, *one)
        for checkpoint in engine.ledger.checkpoints
        for one in (checkpoint.score.slices if checkpoint.score else ())
    ]
    return pd.DataFrame(rows, columns=["version", "sim_time_s", *Slice._fields])


def _vehicles(study: Study, engine: Engine, attempts: pd.DataFrame) -> pd.DataFrame:
    def total(values: Any) -> np.ndarray:
        return np.bincount(attempts["vehicle"].to_numpy(int), np.asarray(values, float), study.vehicles)

    world, driving_s = engine.world, np.full(study.vehicles, engine.time_s)
    if world.trace is not None:
        unused_s = (world.step + 1) * world.trace.step_s - engine.time_s  # the run may end within a step
        driving_s = world.steps_driven * world.trace.step_s - world.driving * unused_s
    return pd.DataFrame(
        {
            "vehicle": range(study.vehicles),
            "device": engine.device_names,
            "trips": world.trips_begun,
            "driving_s": driving_s,
            "images_held": engine.holdings.counts,
            "attempts": total(np.ones(len(attempts))).astype(int),
            "aggregated": total(attempts["outcome"] == Outcome.AGGREGATED).astype(int),
            "energy_j": total(attempts["radio_j"] + attempts["compute_j"]),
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
