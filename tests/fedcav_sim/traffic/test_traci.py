"""TraCI scripts and hooks, run as they are against the live simulation."""

from pathlib import Path

import numpy as np
import pytest

from fedcav_sim import InputError
from fedcav_sim.traffic import sumo
from support import timeline

RING = {"duration_s": 20, "traffic": {"source": "ring", "horizon_s": 0}, "fleet": {"size": 4}}
HOOK = """
import numpy as np
import traci
import traci.constants as tc
from traci import simulationStep, vehicle
from traci.exceptions import TraCIException

from fedcav_sim.traffic.settings import Hook


class Mine(Hook):
    def step(self, live):
        {}
"""


def speeds_mps(hook, **more):
    """Each vehicle's speed at each step, and the run's notes."""
    simulation = timeline(RING, {"traffic.hook": hook} | more)
    simulation.finish()
    trace = simulation.testbed.world.trace
    rows = trace.rows[: trace.offsets[20]]
    return {name: rows["speed_mps"][rows["trip"] == trip] for trip, name in enumerate(trace.ids)}, simulation.notes()


def hook_that_does(code):
    Path("mine.py").write_text(HOOK.format(code.strip().replace("\n", "\n        ")))
    return "mine.py:Mine"


def test_traci_reads_and_steers_however_it_was_imported_and_is_itself_again_afterwards():
    code = """
assert traci.simulation.getTime() == live.time_s + 1
if live.time_s == 0:
    vehicle.setSpeed("1", np.float32(0))
    traci.vehicle.subscribe("2", [tc.VAR_SPEED])
    traci.route.add("short", ["east-north", "north-west"])
    traci.vehicle.add("extra", "short", departPos=3, departSpeed=0)
    traci.vehicle.setParameter("extra", "load", 3)
elif live.time_s == 5:
    assert traci.vehicle.getAllSubscriptionResults() == {"2": {tc.VAR_SPEED: 15}}
    assert traci.vehicle.getParameter("extra", "load") == "3"
    traci.vehicle.remove("2")
for kind in (TraCIException, traci.TraCIException, live.sumo.TraCIException):
    try:
        traci.vehicle.getSpeed("nobody")
    except kind as error:
        assert "nobody" in str(error)
"""
    found, _ = speeds_mps(hook_that_does(code))
    assert [found[name][-1] for name in "013"] == [15, 0, 15]
    assert len(found["2"]) == 6
    assert found["extra"][-1] > 0

    import traci

    with pytest.raises(traci.FatalTraCIError, match="Not connected"):
        traci.vehicle.getIDList()


@pytest.mark.parametrize("call", ["simulationStep()", "traci.close()", "live.sumo.simulation.step()"])
def test_a_hook_that_steps_or_closes_sumo_is_told_so(call):
    with pytest.raises(InputError, match="the run starts, steps and closes SUMO"):
        speeds_mps(hook_that_does(call))


def test_a_script_with_its_own_loop_sees_each_step_and_its_changes_hold_from_the_next():
    Path("beside.py").write_text("STOPPED = '3'\n")
    Path("runner.py").write_text("""
import sys
import traci
from beside import STOPPED

if __name__ == "__main__":
    traci.start(["sumo", "-c", "other.sumocfg"])
    times = []
    for step in range(int(sys.argv[1])):
        traci.simulationStep()
        times.append(traci.simulation.getTime())
    assert times == [1, 2, 3, 4, 5]
    traci.vehicle.setSpeedMode(STOPPED, 0)
    traci.vehicle.setSpeed(STOPPED, 2)
    traci.simulationStep(12)
    traci.vehicle.setSpeed(STOPPED, 9)
    traci.close()
    sys.exit(0)
""")
    found, notes = speeds_mps({"file": "runner.py", "args": [5]})
    assert np.array_equal(found["3"], [15] * 5 + [2] * 7 + [9] * 8)
    assert any("other.sumocfg" in note for note in notes)


def test_a_script_that_outlasts_the_run_is_ended_and_one_that_never_steps_is_refused():
    Path("runner.py").write_text("""
import pathlib
import libsumo as traci
try:
    while traci.simulation.getMinExpectedNumber():
        traci.simulationStep()
finally:
    pathlib.Path("ended").write_text(str(traci.simulation.getTime()))
""")
    _, notes = speeds_mps("runner.py")
    assert Path("ended").read_text() == "20.0"
    assert any("ended before runner.py" in note for note in notes)
    hook_that_does("pass")
    with pytest.raises(InputError, match=r"mine\.py:MyHook"):
        speeds_mps("mine.py")


def test_a_script_sets_signals_and_listens_at_a_tenth_of_a_second():
    options = {"grid": "true", "grid.number": 3, "tls.set": "B1", "output-file": "n.net.xml"}
    sumo.run("netgenerate", options, Path(), "grid")
    Path("r.xml").write_text('<routes><flow id="f" begin="0" end="20" period="5" from="A1B1" to="B1C1"/></routes>')
    Path("c.sumocfg").write_text(
        '<configuration><n v="n.net.xml"/><r v="r.xml"/><step-length v="0.1"/></configuration>'
    )
    Path("runner.py").write_text("""
import traci

class Counter(traci.StepListener):
    steps = 0

    def step(self, t):
        self.steps += 1
        return True

traci.start(["sumo"], label="mine")
connection = traci.getConnection("mine")
counter = Counter()
traci.addStepListener(counter)
links = len(connection.trafficlight.getRedYellowGreenState("B1"))
phases = [traci.trafficlight.Phase(100, "r" * links), traci.trafficlight.Phase(duration=5, state="G" * links)]
traci.trafficlight.setProgramLogic("B1", traci.trafficlight.Logic("red", 0, 0, phases=phases))
traci.junction.subscribeContext("B1", traci.constants.CMD_GET_VEHICLE_VARIABLE, 30, [traci.constants.VAR_SPEED])
traci.person.add("walker", "A0A1", 0)
traci.person.appendStage("walker", traci.simulation.Stage(type=2, edges=["A0A1"], arrivalPos=80))
for _ in range(185):
    connection.simulationStep()
assert (counter.steps, traci.simulation.getTime()) == (185, 18.5)
assert "f.0" in traci.junction.getContextSubscriptionResults("B1")
""")
    found, notes = speeds_mps("runner.py", **{"traffic.source": "c.sumocfg", "fleet.size": 1})
    assert found["f.0"].max() > 5
    assert found["f.0"][-1] == 0
    assert found["walker"][-1] > 0
    assert not any("ended before" in note for note in notes)
