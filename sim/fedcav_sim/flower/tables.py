"""What an app adds to a run's summary, tables and folder."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from fedcav.files import write_whole
from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.protocols.flower import FlowerApp
from fedcav_sim.flower.simulation import AppSimulation


def add_app(engine: Engine, summary: dict[str, Any], tables: dict[str, pd.DataFrame], folder: Path) -> None:
    """Changes `summary` and `tables` in place, if the engine ran an app."""
    if not (isinstance(engine, AppSimulation) and isinstance(app := engine.settings.mode, FlowerApp)):
        return
    findings = engine.findings
    usual = ["message_type", "sent_s", "message_bytes", "reply_bytes"]
    messages = pd.DataFrame([findings.messages[row] for row in sorted(findings.messages)])
    messages = messages.reindex(columns=list(dict.fromkeys([*usual, *messages]))).astype({"reply_bytes": "Int64"})
    attempts = tables["attempts"] = tables["attempts"].join(messages)
    metrics = pd.DataFrame(findings.metrics, dtype=float)
    tables["results"] = tables["results"].join(metrics)
    trained = attempts[attempts["epochs"] > 0].groupby("vehicle")["images"].max()
    tables["vehicles"]["images_held"] = trained.reindex(tables["vehicles"]["vehicle"], fill_value=0).to_numpy(int)

    last = {name: float(value) for row in findings.metrics for name, value in row.items()}
    summary |= dict.fromkeys(("algorithm", "selection", "model", "model_bytes", "imgsz", "charged_imgsz"))
    summary |= {name: value if abs(value) < float("inf") else None for name, value in last.items()}
    summary["app"] = {
        "name": f"{app.entries[0].module}:{app.entries[0].attribute}",
        "flwr": version("flwr"),
        "metrics": [name for name in last if not name.endswith(".round")],
    }
    summary["notes"] = [*_notes(engine, app), *summary["notes"]]
    write_whole(folder / "app.log", "".join(f"{line}\n" for line in findings.log).encode())


def _notes(engine: AppSimulation, app: FlowerApp) -> list[str]:
    findings, train = engine.findings, engine.train
    fixed = "".join(f"{seconds:g} s for a {name} message, " for name, seconds in app.compute_s.items())
    said = [
        f"The vehicles' work is charged at {fixed}{'otherwise ' * bool(fixed)}{app.forward_flops:g} FLOPs for one "
        f"example's forward pass, with train.epochs {train.epochs} and train.batch {train.batch}.",
        "An attempt counts as aggregated once the ServerApp has its reply, and each delivery of training replies as a "
        "version.",
    ]
    if not findings.has_returned:
        said.append(f"The ServerApp had not finished when the run ended at {engine.time_s:g} s, and was stopped.")
    if errors := findings.client_errors:
        said.append(
            f"{len(errors):,} of {findings.client_calls:,} calls of the ClientApp failed, the first at {errors[0]}"
        )
    return said
