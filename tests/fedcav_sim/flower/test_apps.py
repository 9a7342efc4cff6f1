"""Whole Flower apps, in worlds where a megabyte takes a second each way."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path
from textwrap import dedent, indent

import numpy as np
import pytest

import fedcav_sim
from fedcav.errors import InputError
from fedcav.runtime.pool import Inline
from fedcav_sim.flower.inputs import inputs_of
from fedcav_sim.flower.simulation import AppSimulation
from support import INSTANT, ROOT, one_vehicle_per_id, standing, write_tracks

pytest.importorskip("flwr")

EXAMPLES = ROOT / "examples/flower"
APP = """
import time
import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

client, server = ClientApp(), ServerApp()
MEGABYTE = ArrayRecord([np.zeros(250_000, np.float32)])

@client.train()
def train(message, context):
    own = context.node_config["partition-id"]
{client}
    (weights,) = message.content["arrays"].to_numpy_ndarrays()
    message.content["arrays"] = ArrayRecord([weights + own + 1])
    return Message(RecordDict(dict(arrays=message.content["arrays"], m=counted(own))), reply_to=message)

@client.evaluate()
def evaluate(message, context):
    metrics = counted(context.node_config["partition-id"])
    metrics["weight"] = float(message.content["arrays"].to_numpy_ndarrays()[0][0])
    return Message(RecordDict(dict(m=metrics)), reply_to=message)

def counted(own):
    return MetricRecord({{"num-examples": 8 * (1 + 2 * own), "own": own}})

@server.main()
def main(grid, context):
    def letter(node=1000, **options):
        return Message(RecordDict(dict(arrays=MEGABYTE)), node, "train", **options)
    def note(**values):
        context.state["seen"] = MetricRecord(values)
{server}
"""
FEDAVG = "FedAvg().start(grid, MEGABYTE, 2)"
LEGACY_WORKFLOW = "import flwr.server as old; old.workflow.DefaultWorkflow()(grid, old.LegacyContext(context))"
DEAD_ZONE = {"network.dead_zones": [{"area": [[-9, -9], [9, -9], [0, 9]], "start_s": 2}], "network.give_up_s": 9}


def scenario(server, client="", **mode):
    """Vehicle 0 has 8 examples and takes 2 s to train: 0.5 s for its one step, and 1.5 s for 24 passes."""
    Path("app.py").write_text(APP.format(server=indent(dedent(server), "    "), client=indent(dedent(client), "    ")))
    box = {"tflops": 0.016, "step_overhead_s": 0.5, "power_w": 10}
    return {
        "fleet": {"size": 2, "devices": "box", "profiles": {"box": box}, "compute_share": 1},
        "network": {"preset": "ideal"},
        "federation": {
            "mode": {"name": "flower", "server_app": "app.py:server", "client_app": "app.py:client", **mode}
        },
    }


def timeline(settings, overrides=None, tracks=None):
    """The simulation, after its run. With `tracks`, each is one vehicle, with 8 Mbit/s."""
    if tracks:
        settings = settings | {
            "network": {"measured": {"up": 8, **INSTANT}},
            "traffic": {"source": write_tracks(tracks)},
        }
    inputs = inputs_of(fedcav_sim.load_scenario(settings, overrides), Inline())
    if tracks:
        inputs.fleet = one_vehicle_per_id(inputs.traffic.trace)
    simulation = AppSimulation(inputs)
    simulation.finish()
    return simulation


def rows(simulation):
    """To a hundredth of a second, which hides the few hundred bytes of a message's envelope."""
    return [
        (one.vehicle, round(one.start_s, 2), round(one.end_s, 2), one.outcome)
        for one in simulation.testbed.log.attempts
    ]


def metric(simulation, name):
    both = zip(simulation.testbed.log.evaluations, simulation.session.app_log.metrics, strict=True)
    return [(round(checkpoint.sim_time_s, 2), row[name]) for checkpoint, row in both if name in row]


def test_fedavg_with_federated_evaluation_keeps_the_simulated_clock():
    simulation = timeline(scenario(FEDAVG), tracks=[standing(0), standing(1)])
    # Training: 1 s down, 2 s or 6 s of work, 1 s up. Evaluation: 1 s down, 0.5 s or 1.5 s of work, a few bytes up.
    first_round = [(0, 0, 4), (1, 0, 8), (0, 8, 9.5), (1, 8, 10.5)]
    expected = [(v, start + shift, end + shift, "aggregated") for shift in (0, 10.5) for v, start, end in first_round]
    assert sorted(rows(simulation)) == sorted(expected)
    # Each round adds (8 × 1 + 24 × 2) / 32, which it would not if one client saw what another did to the message.
    assert metric(simulation, "evaluate.weight") == [(10.5, 1.75), (21, 3.5)]
    assert metric(simulation, "train.own") == [(8, 0.75), (18.5, 0.75)]
    one = next(one for one in simulation.testbed.log.attempts if one.vehicle == 0)
    assert 10**6 < one.down_bytes < 10**6 + 400 and 10**6 < one.up_bytes < 10**6 + 400
    assert (one.download_s, one.compute_j) == pytest.approx((one.down_bytes / 1e6, 20), abs=2e-6)
    assert (
        simulation.testbed.server.backend.latest.version,
        simulation.testbed.log.updates,
        simulation.session.app_log.has_returned,
    ) == (2, 4, True)


def test_a_strategy_waits_in_simulated_time_for_vehicles_to_come_on_the_road():
    late = dict.fromkeys(range(40, 100), (1, 0))
    simulation = timeline(scenario(FEDAVG), tracks=[standing(0), late])
    assert [start_s for _, start_s, _, _ in rows(simulation)[:2]] == [40, 40]
    simulation = timeline(scenario("FedAvg(min_available_nodes=3).start(grid, MEGABYTE)"), tracks=[standing(0), late])
    assert (simulation.time_s, simulation.session.app_log.has_returned, rows(simulation)) == (100, False, [])


@pytest.mark.parametrize(
    ("options", "overrides", "absent", "outcome", "end_s", "errors"),
    [
        ("], timeout=3.5", {}, (), "deadline", 3.5, 0),
        ("], timeout=30", {}, range(2, 90), "trip_ended", 30, 0),
        ("]", DEAD_ZONE, (), "left_coverage", 12, 1),
        ("]", {"federation.deadline_s": 2}, (), "deadline", 2, 1),
        (", letter(ttl=2)]", {}, (), "deadline", 2, 1),
        ("]", {"fleet.energy_budget_j": 11, "network.measured.receive_w": 1}, (), "battery", 2, 1),
    ],
)
def test_a_lost_message_has_its_cause(options, overrides, absent, outcome, end_s, errors):
    server = f"""
    replies = grid.send_and_receive([letter(){options})
    note(errors=sum(reply.has_error() and reply.error.reason == "{outcome}" for reply in replies), time=time.time())
    """
    simulation = timeline(
        scenario(server), overrides, [{time_s: (0, 0) for time_s in range(100) if time_s not in absent}]
    )
    assert rows(simulation)[-1][2:] == (end_s, outcome)
    assert metric(simulation, "seen.errors") == [(round(simulation.time_s, 2), errors)]
    assert metric(simulation, "seen.time")[0][1] == simulation.time_s


def test_a_vehicle_takes_its_messages_in_turn_and_a_timeout_ends_those_that_wait():
    simulation = timeline(scenario("note(n=len(grid.send_and_receive([letter() for _ in range(4)], timeout=4)))"))
    assert rows(simulation) == [
        (0, 0, 2, "aggregated"),
        (0, 2, 4, "aggregated"),
        (0, 4, 4, "deadline"),
        (0, 4, 4, "deadline"),
    ]
    assert metric(simulation, "seen.n") == [(4, 2)]


@pytest.mark.parametrize("pause", ["time.sleep(0.5)", "pass"])
def test_an_asynchronous_app_pushes_and_polls(pause):
    server = f"""
    ids = grid.push_messages([letter(node) for node in grid.get_node_ids()])
    while time.monotonic() < 7:
        for reply in grid.pull_messages(ids):
            ids += grid.push_messages([letter(reply.metadata.src_node_id)])
        {pause}
    """
    attempts = timeline(scenario(server, poll_s=0.5)).testbed.log.attempts
    assert [(one.vehicle, one.start_s, one.outcome, one.staleness) for one in attempts] == [
        (0, 0, "aggregated", 0),
        (1, 0, "aggregated", 2),
        (0, 2, "aggregated", 0),
        (0, 4, "aggregated", 0),
        *[(vehicle, 6, "run_ended", None) for vehicle in (1, 0)],
    ]


def test_a_clients_state_lasts_and_its_sleep_is_charged_and_its_error_is_a_reply():
    client = """
    calls = context.state.setdefault("calls", MetricRecord(dict(n=0)))
    calls["n"] += 1
    time.sleep(100 * calls["n"])
    assert message.metadata.group_id != "bad", "no good"
    """
    server = """
    for group in ("", "bad", ""):
        (reply,) = grid.send_and_receive([letter(group_id=group)])
        note(failed=int(reply.has_error() and "no good" in reply.error.reason))
    """
    simulation = timeline(scenario(server, client, compute_s={"train": 5}))
    assert rows(simulation) == [(0, 0, 105, "aggregated"), (0, 105, 310, "app_error"), (0, 310, 515, "aggregated")]
    assert metric(simulation, "seen.failed") == [(105, 0), (310, 1), (515, 0)]


def test_chance_follows_the_seed_and_a_clients_draws_do_not_move_the_servers():
    server = "FedAvg(fraction_train=0.3, fraction_evaluate=0.0).start(grid, MEGABYTE, 3); note(draw=np.random.rand())"

    def outcome(seed, client):
        simulation = timeline(scenario(server, client), {"fleet.size": 10, "seed": seed})
        return (
            [vehicle for vehicle, *_ in rows(simulation)],
            metric(simulation, "seen.draw")[0][1],
            metric(simulation, "train.own"),
        )

    drawing = "import random; own = random.randrange(3) + np.random.randint(3)"
    assert outcome(0, drawing) == outcome(0, drawing) != outcome(1, drawing)
    assert outcome(0, drawing)[:2] == outcome(0, "")[:2]


def test_a_project_runs_without_torch_and_leaves_nothing_behind(tmp_path):
    settings = scenario("from .more import rounds; FedAvg().start(grid, MEGABYTE, rounds(context))")
    (package := Path("project/fleetapp")).mkdir(parents=True)
    Path("app.py").rename(package / "app.py")
    (package / "more.py").write_text(
        "def rounds(context):\n    return context.run_config['n.of'] * context.run_config['k']"
    )
    Path("project/pyproject.toml").write_text(
        '[tool.flwr.app.components]\nserverapp = "fleetapp.app:server"\nclientapp = "fleetapp.app:client"\n'
        "[tool.flwr.app.config]\nn.of = 3\nk = 5\n"
    )
    settings["federation"]["mode"] = {"name": "flower", "project": "project", "run_config": {"k": 1}}
    Path("one.yaml").write_text(json.dumps(settings))
    before = set(tmp_path.rglob("*"))
    code = """
    import sys, fedcav_sim.commands.run, fedcav_sim.commands.check
    assert "flwr" not in sys.modules
    fedcav_sim.run("one.yaml", out="out")
    assert not {"torch", "ultralytics", "ray"} & set(sys.modules)
    assert sys.modules["flwr.supercore.telemetry"].FLWR_TELEMETRY_ENABLED == "0"
    """
    kept = {key: value for key, value in os.environ.items() if not key.startswith(("FLWR", "PYTHONDONT"))}
    subprocess.run([sys.executable, "-c", dedent(code)], check=True, env=kept | {"FLWR_HOME": str(tmp_path / "home")})
    assert {path.relative_to(tmp_path).parts[0] for path in set(tmp_path.rglob("*")) - before} == {"out"}

    run = fedcav_sim.load_results("out")
    scored = run.results.dropna(subset="evaluate.weight")
    assert scored[["sim_time_s", "evaluate.weight"]].to_numpy().tolist() == [[7.5, 1.75], [15, 3.5], [22.5, 5.25]]
    assert (run.summary["evaluate.weight"], run.summary["outcomes"]) == (5.25, {"aggregated": 12})
    assert run.attempts["message_type"].value_counts().to_dict() == {"train": 6, "evaluate": 6}
    assert run.attempts["reply_bytes"].sum() == run.summary["up_bytes"] == run.results["up_bytes"].iloc[-1]
    assert run.vehicles["images_held"].tolist() == [8, 24]
    assert run.summary["input_sha256"].keys() == {"pyproject.toml", "app.py", "more.py"}
    assert "15.000 s  INFO  [ROUND 3/3]" in Path("out/app.log").read_text()
    assert "evaluate.weight 5.25" in Path("out/report.html").read_text("utf-8")
    assert timeline(Path("out/scenario.yaml")).time_s == 22.5


@pytest.mark.parametrize(
    ("server", "client", "overrides", "options", "reason"),
    [
        (FEDAVG, "", {}, {"resume": True}, "--resume: a Flower app"),
        (FEDAVG, "", {}, {"train": False}, "--no-train: only running"),
        (FEDAVG, "", {"federation.rounds": 3}, {}, "federation.rounds: has no effect"),
        (FEDAVG, "", {"federation.codec": "int8"}, {}, "federation.codec: has no effect"),
        (FEDAVG, "", {"train.lr0": 0.1}, {}, "train.lr0: has no effect"),
        (FEDAVG, "", {"federation.mode.client_app": "app.py:server"}, {}, "app.py has no ClientApp 'server'"),
        (FEDAVG, "", {"federation.mode.client_app": "app.py"}, {}, "client_app: should be a file and a name"),
        (FEDAVG, "", {"federation.mode.client_app": None}, {}, "give server_app and client_app"),
        (FEDAVG, "", {"federation.mode.compute_s": {"fit": 1}}, {}, "'fit' is no type of message"),
        (
            "grid.send_and_receive([letter()])",
            "1 / 0",
            {},
            {},
            r"every call of the ClientApp failed: .*app\.py, line 15: ZeroDivisionError",
        ),
        ("grid.push_messages([letter(7)])", "", {}, {}, r"app\.py, line 35: ValueError: there is no node 7"),
        (
            "import concurrent.futures as f; f.ThreadPoolExecutor().submit(grid.get_node_ids).exception()",
            "",
            {},
            {},
            "second thread",
        ),
        (LEGACY_WORKFLOW, "", {}, {}, "legacy API"),
        ("(", "", {}, {}, "app.py failed to load: SyntaxError"),
        ("pass\n\bserver = ServerApp(server_fn=print)", "", {}, {}, "legacy API"),
    ],
)
def test_mistakes_are_refused_with_their_place(server, client, overrides, options, reason):
    settings = scenario(server, client)
    Path("app.py").write_text(Path("app.py").read_text().replace("    \b", ""))
    with pytest.raises(InputError, match=reason):
        fedcav_sim.run(settings, overrides, out="out", workers=1, **options)
    assert not Path("out").exists()


def test_without_flower_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setattr("fedcav.flower.version", lambda _: "")
    for settings in (scenario(FEDAVG), {"federation": {"algorithm": "flower"}}):
        with pytest.raises(InputError, match=r"none is installed.*fedcav-sim\[flower\]"):
            fedcav_sim.load_scenario(settings)


def test_the_split_networks_gradients_are_the_unsplit_networks(monkeypatch):
    """Each step's loss depends on all the earlier gradients, and the parties' last weights on theirs."""
    import torch

    from fedcav_sim.flower.clients import Clients

    states, answer, steps, lr = [], Clients.answer, 12, 0.3
    monkeypatch.setattr(Clients, "answer", lambda self, *sent: states.append(self.states) or answer(self, *sent))
    simulation = timeline(
        EXAMPLES / "split_network.yaml", {"network.preset": "ideal", "federation.mode.run_config.steps": steps}
    )

    app = runpy.run_path(str(EXAMPLES / "split_network.py"))
    views, truth = [torch.tensor(app["view"](party)) for party in range(3)], torch.tensor(app["labels"](3))
    layers = [app["new_layer"](192, 4, 0), *(app["new_layer"](8, 64, 1 + party) for party in range(3))]
    top, *bottoms = [[torch.tensor(values, requires_grad=True) for values in layer] for layer in layers]
    weights, losses = [values for layer in (top, *bottoms) for values in layer], []
    for step in range(1, steps + 1):
        batch = np.random.default_rng([3, step]).choice(2048, 64, replace=False)
        joined = torch.cat([(view[batch] @ w + b).relu() for view, (w, b) in zip(views, bottoms, strict=True)], 1)
        losses.append(torch.nn.functional.cross_entropy(joined @ top[0] + top[1], truth[batch]))
        for values, gradient in zip(weights, torch.autograd.grad(losses[-1], weights), strict=True):
            values.data -= lr * gradient
    assert [loss for _, loss in metric(simulation, "train.loss")] == pytest.approx(
        [one.item() for one in losses], abs=1e-5
    )
    for party, layer in enumerate(bottoms):
        for found, expected in zip(states[-1][party]["layer"].to_numpy_ndarrays(), layer, strict=True):
            np.testing.assert_allclose(found, expected.detach(), atol=1e-6)


def test_the_driver_action_classifier_learns_repeatably():
    overrides = {"network.preset": "ideal", "fleet.size": 2, "federation.mode.forward_flops": 0}
    overrides |= {f"federation.mode.run_config.{key}": value for key, value in (("min-nodes", 2), ("clips", 512))}

    def accuracies(rounds):
        simulation = timeline(
            EXAMPLES / "driver_actions.yaml", overrides | {"federation.mode.run_config.rounds": rounds}
        )
        return metric(simulation, "server.accuracy")

    whole = accuracies(3)
    assert whole[0][1] < 0.15 and whole[-1][1] > 0.6
    assert accuracies(1) == whole[:2]


def test_torch_follows_the_seed_though_the_app_imports_it_late():
    Path("one.yaml").write_text(json.dumps(scenario("import torch; note(draw=torch.rand(1).item())")))
    code = "import fedcav_sim; print([fedcav_sim.run('one.yaml').summary['seen.draw'] for _ in range(2)])"
    done = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)
    first, second = json.loads(done.stdout.splitlines()[-1])
    assert first == second


def test_a_run_counts_the_vehicles_that_worked_apart_from_the_fleet():
    run = fedcav_sim.run(scenario("grid.send_and_receive([letter(1000), letter(1003)])"), {"fleet.size": 40})
    assert (run.summary["vehicles_trained"], run.summary["vehicles"]) == (2, 40)
    assert "2 of 40 vehicles" in (run.folder / "report.html").read_text("utf-8")


def test_an_apps_metrics_reach_a_sweeps_intervals_curves_and_figures():
    app = scenario("note(**{'loss/m': len(list(grid.get_node_ids())) + np.random.rand()})")
    found = fedcav_sim.sweep(app, {"fleet.size": [2, 4], "seed": [0, 1]}, out="sweep", workers=1).comparison
    values = found.runs.pivot(index="seed", columns="fleet.size", values="seen.loss/m")
    means = found.means[found.means["metric"] == "seen.loss/m"]
    assert means["mean"].tolist() == pytest.approx(values.mean().tolist())
    assert (means["high"] - means["mean"]).tolist() == pytest.approx((12.7062 * values.sem()).tolist(), 1e-4)
    assert found.paired.set_index("metric").loc["seen.loss/m", "mean"] == pytest.approx(2)
    assert ("seen.loss/m" in str(found), "seen.loss/m" in set(found.curves["metric"])) == (True, True)
    assert "The mean final seen.loss/m runs from" in Path("sweep/report.html").read_text()
    figures = fedcav_sim.report("sweep", metrics="seen.loss/m", figures=True).figures
    assert "seen-loss-m-curves.png" in [path.name for path in figures]
