"""Patches that make any command quick. Each scenario is still validated as it is written, and then cut short."""

import socket
from dataclasses import replace
from importlib import import_module

from fedcav.runtime.pool import Inline
from fedcav_sim.scenario.loader import RawScenario

DURATION_S = 100
TRAFFIC_S = 240
MOST_CELLS = 4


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
    scenario.federation.period_s = max(scenario.federation.period_s, DURATION_S / 4)
    scenario.evaluation.every_s = DURATION_S
    scenario.train.max_images = scenario.train.max_images or 4
    at_most(scenario.train, imgsz=64, epochs=1, max_images=4, min_images=4)
    at_most(scenario.data.camera, test_frames=12)
    at_most(scenario.data.server, frames=8)
    at_most(scenario.model.pretrain, frames=8, epochs=1)
    at_most(scenario.semi, warmup_epochs=1)
    return scenario


def fewer_cells(plan):
    """The cells with the first and the last value of each swept key, on two seeds if they are few."""
    cells = plan.cells
    for key in dict.fromkeys(key for keys, _ in plan.cells for key in keys):
        values = [keys.get(key) for keys, _ in plan.cells]
        cells = [cell for cell in cells if cell[0].get(key) in (values[0], values[-1])]
    if len(cells) > MOST_CELLS:
        cells = [cell for cell in cells if cell[0].get("seed") == cells[0][0].get("seed")]
    return replace(plan, cells=cells)


def refuse(*arguments):
    raise AssertionError(f"an example reached for the network: {arguments}")


def make_quick(monkeypatch):
    """Shorten every run, sweep and search, work in this process, and keep it off the network."""
    sweep, tune = (import_module(f"fedcav_sim.commands.{name}") for name in ("sweep", "tune"))
    validate, plan_sweep, search = RawScenario.validate, sweep.plan_sweep, tune.tune
    monkeypatch.setattr(RawScenario, "validate", lambda raw: shortened(validate(raw)))
    monkeypatch.setattr(sweep, "plan_sweep", lambda *arguments: fewer_cells(plan_sweep(*arguments)))
    monkeypatch.setattr("fedcav_sim.tune", lambda *arguments, **options: search(*arguments, **options | {"trials": 2}))
    monkeypatch.setattr("fedcav_sim.commands.run.Options.open_pool", lambda *_: Inline())
    monkeypatch.setattr("fedcav_sim.commands.check.Pool", lambda _: Inline())
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
