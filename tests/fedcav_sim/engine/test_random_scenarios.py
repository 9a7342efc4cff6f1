"""Any mix of valid settings gives a timeline whose books balance."""

import os

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from fedcav.errors import InputError
from fedcav_sim.scenario.keys import all_keys
from fedcav_sim.simulation.progress import ProgressRecording
from support import timeline

CHOICES = {
    "fleet.size": [1, 12],
    "fleet.devices": ["pi5", "h100"],
    "fleet.energy_budget_j": [15, 300],
    "network.preset": ["ideal", "rural", "highway"],
    "network.cell": ["off", "nr"],
    "network.rsu": ["off", "wifi"],
    "network.measured": [{"up": 2, "shared": True}],
    "network.policy": ["fastest", "cell_first"],
    "network.on_outage": ["restart"],
    "network.give_up_s": [2],
    "network.when_parked": [True],
    "network.server_mbps": [3],
    "network.dead_zones": [[{"area": "centre"}]],
    "federation.mode": [
        "async",
        "centralized",
        "hierarchical",
        "gossip",
        {"name": "buffered", "size": 2},
        {"name": "sync", "quorum": 2},
    ],
    "federation.selection": ["contact_time", "fedcs", "oracle", "contact", "round_robin"],
    "federation.codec": ["int8"],
    "federation.relay": [True],
    "federation.dropout": [0.2],
    "fleet.fit": [True],
    "control": ["ideal", "matched", "centralized"],
    "federation.rounds": [1, 5],
    "federation.clients_per_round": [1, None],
    "federation.deadline_s": [None, 3],
    "federation.period_s": [0.5, 7.3],
    "federation.max_staleness": [0],
    "federation.candidates": ["driving"],
    "evaluation.every_s": [33.3],
    "fleet.work.0.codec": ["topk", "secagg"],
}
# Each number at the ends of its range, but for those that make a timeline slow or need another trace.
EXTREMES = [
    {key: bound}
    for key, field in all_keys()
    for rule in field.metadata
    if (bound := getattr(rule, "ge", getattr(rule, "le", None))) is not None
    and "*" not in key
    and key.startswith(("network.cell", "network.rsu", "network.v2v", "fleet", "train", "data.camera"))
    and not key.endswith("sites.spacing_m")
]


@settings(max_examples=int(os.environ.get("FEDCAV_FUZZ", 40)))
@given(
    st.fixed_dictionaries({}, optional={key: st.sampled_from(values) for key, values in CHOICES.items()}),
    st.sampled_from([{}] * len(EXTREMES) + EXTREMES),
)
def test_the_books_balance(overrides, extreme):
    try:
        simulation = timeline(
            "urban_rush", {"duration_s": 200, "traffic.horizon_s": 0, "train.min_images": 4} | overrides | extreme
        )
    except InputError:
        reject()
    recording = ProgressRecording(simulation.testbed)
    simulation.watchers.append(recording.watch)
    log, last_end_s = simulation.finish(), {}
    legs = recording.progress().legs
    assert (legs.moved_bytes >= 0).all()
    moved_bytes = np.bincount(legs.attempt, legs.moved_bytes, len(log.attempts))
    assert moved_bytes.tolist() == [attempt.down_bytes + attempt.up_bytes for attempt in log.attempts]
    for attempt in log.attempts:
        assert last_end_s.get(attempt.vehicle, 0) <= attempt.start_s <= attempt.end_s <= simulation.time_s <= 200
        last_end_s[attempt.vehicle] = attempt.end_s
        assert attempt.download_s + attempt.train_s + attempt.upload_s == pytest.approx(attempt.end_s - attempt.start_s)
        assert attempt.parked_s + attempt.uncovered_s <= attempt.download_s + attempt.upload_s + 1e-6
        assert 0 <= attempt.metered_bytes <= attempt.down_bytes + attempt.up_bytes
        assert attempt.end_s - attempt.start_s <= (simulation.testbed.settings.deadline_s or 200) + 1e-6
        is_swap = not simulation.testbed.settings.mode.has_server  # one swap serves two peers, and one of them pays
        if attempt.outcome == "aggregated" and not (
            is_swap or simulation.testbed.settings.selection.sets_codecs or simulation.inputs.scenario.fleet.work
        ):
            assert (
                attempt.down_bytes >= simulation.testbed.server.payload(progress=1).down_bytes
                and attempt.up_bytes >= simulation.testbed.server.payload(progress=1).up_bytes - 2
                and attempt.images
            )
    final = log.evaluations[-1]
    assert (final.sim_time_s, final.updates) == (simulation.time_s, log.outcomes.get("aggregated", 0))
    assert final.version <= (simulation.testbed.settings.rounds or final.updates)
    assert final.energy_j == pytest.approx(sum(attempt.radio_j + attempt.compute_j for attempt in log.attempts))
    assert not simulation.testbed.log.activity.any()
