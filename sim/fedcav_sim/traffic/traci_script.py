"""A whole TraCI script, with its own loop, run in step with a live SUMO."""

import sys
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

from greenlet import getcurrent, greenlet

from fedcav.errors import InputError
from fedcav.plugins import TERMINATED, loading
from fedcav_sim.traffic.settings import Script
from fedcav_sim.traffic.traci_bridge import Controls


class ScriptRun:
    """One run of a script. Its call of `traci.simulationStep` returns once the simulation has made that step.

    Attributes:
        notes: Sentences on whatever the script asked for and did not get.
    """

    def __init__(self, script: Script, libsumo: Any, origin: Path) -> None:
        """`origin` is the file that SUMO runs, whatever the script would start it with."""
        self._script = script
        self._libsumo = libsumo
        self._origin = origin
        self._greenlet = greenlet(self._execute)
        self._has_stepped = False
        self.notes: list[str] = []

    @property
    def controls(self) -> Controls:
        """What the script gets in place of traci's functions that start, step and close SUMO."""
        return {
            "start": self._start,
            "init": lambda *_, **__: self._libsumo.getVersion(),
            "connect": lambda *_, **__: import_module("traci"),
            "simulationStep": self._wait_for_step,
            "close": lambda wait=True: None,
        }

    def resume(self) -> None:
        """Let the script go on, until it asks for a step or ends."""
        if self._greenlet.dead:
            return
        file = self._script.file
        own_arguments = sys.argv
        sys.argv = [str(file), *self._script.args]
        self._greenlet.parent = getcurrent()
        try:
            with nullcontext() if self._has_stepped else loading(file):
                self._greenlet.switch()
        finally:
            sys.argv = own_arguments
        if not self._has_stepped:
            raise InputError(
                f"traffic.hook: {file.name} ended without calling traci.simulationStep. "
                f"If it holds a hook's class, name that too: {file.name}:MyHook"
            )

    def close(self) -> None:
        """End the script where it waits. Its `finally` blocks run."""
        if self._greenlet:
            self.notes.append(f"The run ended before {self._script.file.name} did, so the rest of it was not run.")
            self._greenlet.parent = getcurrent()
            self._greenlet.throw()

    def _execute(self) -> None:
        file = self._script.file
        try:
            exec(compile(file.read_bytes(), file, "exec"), {"__name__": "__main__", "__file__": str(file)})
        except SystemExit as error:
            if error.code == TERMINATED:
                raise
            if error.code:
                raise InputError(f"traffic.hook: {file.name} exited with {error.code!r}") from None

    def _start(self, cmd: list[str], *_: object, **__: object) -> tuple[int, str]:
        options = " ".join(map(str, cmd[1:]))
        self.notes.append(
            f"SUMO ran {self._origin.name} as the scenario says, and not with the options that "
            f"{self._script.file.name} gave to traci.start: {options or 'none'}."
        )
        return self._libsumo.getVersion()

    def _wait_for_step(self, step: float = 0, time: float = 0) -> None:
        """Wait for one step or, given a time under traci's name for it or libsumo's, until then."""
        assert self._greenlet.parent is not None
        self._has_stepped = True
        simulation = self._libsumo.simulation
        until_s = step or time or simulation.getTime() + simulation.getDeltaT()
        while simulation.getTime() < until_s - 1e-6:
            self._greenlet.parent.switch()
