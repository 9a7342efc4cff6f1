"""What an app adds to a run's summary, tables and folder."""

from importlib.metadata import version

import pandas as pd

from fedcav_sim.engine.protocols.flower import FlowerApp
from fedcav_sim.flower.session import Session
from fedcav_sim.results.record import RunRecord


def add_app(record: RunRecord, app: FlowerApp, session: Session) -> None:
    """Add the app's messages, metrics and log to the record."""
    summary = record.summary
    tables = record.tables
    app_log = session.app_log
    usual = ["message_type", "sent_s", "message_bytes", "reply_bytes"]
    messages = pd.DataFrame(app_log.messages)
    messages = messages.reindex(columns=list(dict.fromkeys([*usual, *messages]))).astype({"reply_bytes": "Int64"})
    attempts = tables["attempts"] = tables["attempts"].join(messages)
    tables["results"] = tables["results"].join(pd.DataFrame(app_log.metrics, dtype=float))
    del tables["results"]["train_loss"]  # the app trains by itself
    trained = attempts[attempts["epochs"] > 0].groupby("vehicle")["images"].max()
    tables["vehicles"]["images_held"] = trained.reindex(tables["vehicles"]["vehicle"], fill_value=0).to_numpy(int)

    last = {name: float(value) for row in app_log.metrics for name, value in row.items()}
    summary |= dict.fromkeys(("algorithm", "selection", "model", "model_bytes", "imgsz", "charged_imgsz"))
    summary |= {name: value if abs(value) < float("inf") else None for name, value in last.items()}
    summary["app"] = {
        "name": f"{app.entries[0].module}:{app.entries[0].attribute}",
        "flwr": version("flwr"),
        "metrics": [name for name in last if not name.endswith(".round")],
    }
    summary["notes"] = [*_notes(session, app), *summary["notes"]]
    record.files["app.log"] = "".join(f"{line}\n" for line in app_log.lines).encode()


def _notes(session: Session, app: FlowerApp) -> list[str]:
    app_log = session.app_log
    train = session.testbed.compute.train
    fixed = "".join(f"{seconds:g} s for a {name} message, " for name, seconds in app.compute_s.items())
    notes = [
        f"The vehicles' work is charged at {fixed}{'otherwise ' * bool(fixed)}{app.forward_flops:g} FLOPs for one "
        f"example's forward pass, with train.epochs {train.epochs} and train.batch {train.batch}.",
        "An attempt counts as aggregated once the ServerApp has its reply, and each delivery of training replies as a "
        "version.",
    ]
    if not app_log.has_returned:
        notes.append(f"The ServerApp had not finished when the run ended at {session.env.time_s:g} s, and was stopped.")
    if errors := app_log.client_errors:
        share = f"{len(errors):,} of {app_log.client_calls:,}"
        notes.append(f"{share} calls of the ClientApp failed, the first at {errors[0]}")
    return notes
