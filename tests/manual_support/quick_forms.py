"""Patches that make any command quick. Each scenario is still validated as it is written, and then cut short."""

import socket
from contextlib import suppress
from dataclasses import replace
from functools import partialmethod
from importlib import import_module

lazy import gymnasium
lazy import stable_baselines3

import fedcav_sim
from fedcav.errors import InputError
from fedcav.runtime.pool import Inline
from fedcav_sim.scenario.loader import RawScenario

DURATION_S = 60
TRAFFIC_S = 240


def at_most(section, **limits):
    """Lower these keys of a section, if the scenario has the section and sets them."""
    for key, limit in limits.items():
        if section and (value := getattr(section, key)) is not None:
            setattr(section, key, min(value, limit))


def shortened(scenario):
    """The same methods, network and plug-ins, with little time, few vehicles and a few small images."""
    scenario.duration_s = scenario.duration_s or (None if scenario.federation.rounds else DURATION_S)
    at_most(scenario, duration_s=DURATION_S)
    at_most(scenario.traffic, horizon_s=TRAFFIC_S)
    scenario.traffic.seed = 0  # so that SUMO drives each map once
    at_most(scenario.traffic.demand, vehicles_per_hour=2400, pedestrians_per_hour=300)
    at_most(scenario.federation, rounds=2)
    if scenario.traffic.source and scenario.fleet.size and not scenario.data.partition.clients:
        at_most(scenario.fleet, size=24)
    if scenario.runs_app:  # it has its own model, data and rounds
        return scenario
    scenario.federation.period_s = max(scenario.federation.period_s, DURATION_S / 2)
    scenario.evaluation.every_s = DURATION_S
    if scenario.model.name == "yolov8n" and not (scenario.model.weights or scenario.task):
        scenario.train.charged_model = scenario.train.charged_model or "yolov8n"
        scenario.model.name = "yolov8p"
    scenario.train.max_images = scenario.train.max_images or 4
    at_most(scenario.train, imgsz=64, epochs=1, max_images=4, min_images=4)
    at_most(scenario.data.camera, test_frames=12)
    at_most(scenario.data.server, frames=8)
    at_most(scenario.model.pretrain, frames=8, epochs=1)
    at_most(scenario.semi, warmup_epochs=1)
    return scenario


def fewer_cells(plan, most_cells):
    """The cells with the first and the last value of each swept key; on one seed if that leaves too many."""
    cells = plan.cells
    for key in dict.fromkeys(key for keys, _ in plan.cells for key in keys):
        values = [keys.get(key) for keys, _ in plan.cells]
        cells = [cell for cell in cells if cell[0].get(key) in (values[0], values[-1])]
    if len(cells) > most_cells:
        cells = [cell for cell in cells if cell[0].get("seed") == cells[0][0].get("seed")]
    return replace(plan, cells=cells)


def refuse(*arguments):
    raise AssertionError(f"an example reached for the network: {arguments}")


def make_quick(monkeypatch, most_cells, trials):
    """Shorten every run, sweep and search, work in this process, and keep it off the network."""
    sweep, tune = (import_module(f"fedcav_sim.commands.{name}") for name in ("sweep", "tune"))
    validate, plan_sweep, search = RawScenario.validate, sweep.plan_sweep, tune.tune
    monkeypatch.setattr(RawScenario, "validate", lambda raw: shortened(validate(raw)))
    monkeypatch.setattr(sweep, "plan_sweep", lambda *arguments: fewer_cells(plan_sweep(*arguments), most_cells))
    monkeypatch.setattr(
        "fedcav_sim.tune", lambda *arguments, **options: search(*arguments, **options | {"trials": trials})
    )
    monkeypatch.setattr("fedcav_sim.commands.run.Options.open_pool", lambda *_: Inline())
    monkeypatch.setattr("fedcav_sim.commands.check.Pool", lambda _: Inline())
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)


def skip_training_in_sweeps(monkeypatch):
    """Have a sweep simulate only its timelines, unless that fails because they depend on training."""
    sweep = fedcav_sim.sweep

    def timelines_first(*arguments, **options):
        with suppress(InputError):
            if not (done := sweep(*arguments, **options | {"train": False})).failed:
                return done
        return sweep(*arguments, **options)

    monkeypatch.setattr("fedcav_sim.sweep", timelines_first)


def make_agents_quick(monkeypatch):
    """Have PPO learn from a few steps, and keep a vector of environments in this process."""
    learn, make_vec = stable_baselines3.PPO.learn, gymnasium.make_vec
    few_steps = partialmethod(stable_baselines3.PPO.__init__, n_steps=8, batch_size=8, device="cpu")
    monkeypatch.setattr(stable_baselines3.PPO, "__init__", few_steps)
    monkeypatch.setattr(stable_baselines3.PPO, "learn", lambda agent, *_: learn(agent, 8))
    monkeypatch.setattr(gymnasium, "make_vec", lambda name, count, _, **rest: make_vec(name, count, "sync", **rest))
