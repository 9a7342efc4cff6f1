"""How SUMO is run: what happens when it or we are stopped, and what is said of the demand that it drops."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import fedcav_sim
from fedcav.errors import FedcavError, InputError
from fedcav_sim.traffic import sumo
from fedcav_sim.traffic.settings import TrafficSettings
from fedcav_sim.traffic.source import load_traffic

WAY = 'from="A0A1" to="B2C2"'
CROWD = f'<flow id="f" begin="0" end="50" number="100" {WAY}/>'
BLOCKER = '<trip id="b" depart="0" from="A0A1" to="A1A2"><stop lane="A0A1_0" endPos="60" duration="900"/></trip>'
ENDLESS = f'<flow id="f" begin="0" end="600000" period="3" {WAY}/>'
posix_only = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


def trips(*departures_s):
    return "".join(f'<trip id="t{time_s}" depart="{time_s}" {WAY}/>' for time_s in departures_s)


def city(routes, options=None):
    """A config in the working folder, on a grid of three streets each way."""
    sumo.run("netgenerate", {"grid": "true", "grid.number": 3, "output-file": "n.net.xml"}, Path.cwd(), "grid")
    Path("r.xml").write_text(f"<routes>\n{routes}\n</routes>")
    every = {"net-file": "n.net.xml", "route-files": "r.xml"} | (options or {})
    lines = "".join(f'<{name} value="{value}"/>' for name, value in every.items())
    Path("city.sumocfg").write_text(f"<configuration>{lines}</configuration>")
    return Path("city.sumocfg").absolute()


def traffic_of(config, duration_s=200):
    return load_traffic(TrafficSettings(source=config), duration_s, 0)


def eventually(look):
    for _ in range(6000):
        if found := look():
            return found
        time.sleep(0.01)
    pytest.fail("it never happened")


def running_sumo(parent, folder):
    """The `sumo` under this process, once it writes its trace into `folder`."""
    eventually(lambda: any(folder.glob("fedcav-*/vehicles.parquet")))
    return next(child for child in parent.children(recursive=True) if child.name() == "sumo")


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_an_interrupted_sumo_is_an_error_and_is_not_cached(tmp_path, monkeypatch, name):
    monkeypatch.setenv("FEDCAV_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with ThreadPoolExecutor() as threads:
        loading = threads.submit(traffic_of, city(ENDLESS), 600_000)
        running_sumo(psutil.Process(), tmp_path).send_signal(getattr(signal, name))
        with pytest.raises(FedcavError, match="sumo was interrupted"):
            loading.result()
    assert not list(tmp_path.glob("cache/traces/*/*"))


@posix_only
@pytest.mark.parametrize(("verb", "name"), [("run", "SIGTERM"), ("run", "SIGKILL"), ("sweep", "SIGTERM")])
def test_a_killed_command_leaves_no_sumo_and_no_temporary_folder(tmp_path, verb, name):
    (temporary := tmp_path / "temporary").mkdir()
    arguments = [verb, city(ENDLESS), "duration_s=600000", "--no-train", "--workers", "1"]
    environment = os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen([sys.executable, "-m", "fedcav_sim", *arguments], env=environment) as command:
        child = running_sumo(psutil.Process(command.pid), temporary)
        child.suspend()  # so that it cannot end by itself
        command.send_signal(getattr(signal, name))
    eventually(lambda: has_ended(child) and not any(temporary.iterdir()))


@pytest.mark.parametrize(
    ("routes", "begin_s", "driving"),
    [
        (trips(30, 0, 20, 10), 0, 4),
        (trips(5, 5000, 6000, 10), 0, 2),  # SUMO would never read as far as the last, nor warn of it
        (trips(3000, 10), 0, 1),
        (trips(1000, 900, 950), 900, 3),
        (trips(50) + f'<flow id="f" begin="0" end="40" number="5" {WAY}/>', 0, 6),
        (trips(50) + '<person id="p" depart="2"><walk from="A0A1" to="A1A2"/></person>', 0, 2),
        (trips(50) + '<include href="more.xml"/>', 0, 3),
    ],
)
def test_unsorted_routes_all_drive(routes, begin_s, driving):
    Path("more.xml").write_text(f"<routes>{trips(1, 2)}</routes>")
    traffic = traffic_of(city(routes, {"W": "true"}))
    assert (traffic.trace.begin_s, len(set(traffic.trace.ids)), traffic.notes) == (begin_s, driving, [])


def test_a_mesoscopic_simulation_moves_its_vehicles_smoothly():
    trace = traffic_of(city(trips(*range(0, 100, 10)), {"mesosim": "true"})).trace
    first = trace.rows[trace.rows["trip"] == 0]
    moved_m = np.hypot(np.diff(first["x_m"]), np.diff(first["y_m"]))
    assert len(trace.ids) == 10
    assert 5 < np.median(moved_m) < 20


@pytest.mark.parametrize(
    ("options", "sentence"),
    [
        ({"max-depart-delay": 5}, "discarded {} vehicles before departure, because of a wait longer than max-depart"),
        ({"max-num-vehicles": 2}, "{} vehicles still waiting for room under max-num-vehicles (2)"),
        ({"end": 60}, "{} vehicles still waiting for room on the road"),
    ],
)
def test_vehicles_that_never_enter_are_counted_from_the_cache_too(options, sentence):
    config = city(CROWD, options)
    for traffic in (traffic_of(config), traffic_of(config)):
        (note,) = traffic.notes
        assert sentence.format(100 - len(traffic.trace.ids)) in note


@pytest.mark.parametrize(
    ("routes", "options", "sentence"),
    [
        (CROWD, {"scale": 0.1}, "by 0.1, as its config asks: 10 vehicles drove"),
        (f'<vType id="v" scale="0.5"/><flow id="f" type="v" end="9" number="4" {WAY}/>', {}, "type 'v' by 0.5"),
        (trips(0, 10, 30), {"begin": 20}, "begins at 20 s. What is due earlier is left out, which touches 2 trips"),
        (
            trips(0) + '<vehicle id="z" depart="1" departLane="5"><route edges="A0A1"/></vehicle>',
            {"ignore-route-errors": "true"},
            "discarded 1 vehicle before departure, because of a route or start that is not valid",
        ),
        (
            BLOCKER + trips(5, 10, 15),
            {"time-to-teleport": 5, "time-to-teleport.remove": "true"},
            "removed 3 vehicles on the way, for being stuck",
        ),
        (
            BLOCKER + f'<trip id="c" depart="30" departPos="58" insertionChecks="none" {WAY}/>',
            {"collision.action": "remove"},
            "removed 2 vehicles on the way, after a collision",
        ),
        (BLOCKER + trips(5, 10, 15), {"time-to-teleport": 5, "max-num-teleports": 1}, "passed max-num-teleports (1)"),
        (trips(0) + f'<trip id="z" depart="triggered" {WAY}/>', {}, "1 vehicle still waiting for a trigger"),
        (trips(0), {"remote-port": 9999}, "remote-port is ignored"),
    ],
)
def test_what_the_config_asks_for_is_said(routes, options, sentence):
    (note,) = traffic_of(city(routes, options)).notes
    assert sentence in note


def test_demand_past_the_day_that_is_simulated_is_counted():
    (note,) = traffic_of(city(trips(0, 90_000)), None).notes
    assert "leaves out 1 trip" in note


def test_filters_on_the_trace_are_set_aside_or_refused():
    traffic = traffic_of(city(trips(0, 10, 20), {"device.fcd.probability": 0.01}))
    assert len(traffic.trace.ids) == 3
    assert "in spite of the SUMO config's device.fcd.probability" in traffic.notes[0]
    hidden = f'\n<trip id="h" depart="1" {WAY}><param key="has.fcd.device" value="false"/></trip>'
    with pytest.raises(InputError, match=r"r\.xml, line 3: the parameter has\.fcd\.device=false hides"):
        traffic_of(city(trips(0) + hidden))


def test_an_option_given_as_an_elements_text_is_read():
    config = city(trips(0, 10))
    config.write_text("<configuration><n>n.net.xml</n><route-files>r.xml</route-files></configuration>")
    assert traffic_of(config).trace.ids == ["t0", "t10"]


def test_a_live_run_drives_unsorted_routes_and_counts_what_its_hook_removes():
    Path("hook.py").write_text(
        "from fedcav_sim.traffic.settings import Hook\n"
        "class Remove(Hook):\n"
        "    names: list[str] = []\n"
        "    def step(self, live):\n"
        "        for name in set(self.names) & set(live.sumo.vehicle.getIDList()):\n"
        "            live.sumo.vehicle.remove(name)\n"
    )
    overrides = ["duration_s=100", "traffic.hook=hook.py:Remove", "traffic.hook.names=[t0, t10]"]
    notes = fedcav_sim.run(city(trips(30, 40, 0, 20, 10)), overrides, train=False).summary["notes"]
    assert "SUMO removed 2 vehicles on the way, at the hook's request." in notes
