"""The simulation of a scenario whose mode is a Flower app."""

from contextlib import suppress

from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.run_log import RunLog
from fedcav_sim.flower.inputs import AppInputs
from fedcav_sim.flower.session import Halt, Session
from fedcav_sim.flower.tables import add_app
from fedcav_sim.results.record import RunRecord
from fedcav_sim.simulation.simulation import Simulation
lazy from fedcav_sim.flower.runner import AppRunner


class AppSimulation(Simulation):
    """A simulation whose clock the ServerApp drives, so that it can be run whole but not stepped."""

    def __init__(self, inputs: AppInputs, calls_app: bool = True) -> None:
        """Without `calls_app`, the apps are only loaded, and the traffic runs by itself."""
        super().__init__(inputs)
        self.session = Session(self._dispatcher, self._evaluator, self._run_until, self._tell_watchers)
        self._app = inputs.app
        self._calls_app = calls_app

    def finish(self) -> RunLog:
        if not self._has_begun:
            try:
                with suppress(Halt):
                    self.session.advance(self.testbed.env.after(0))
                    AppRunner(self._app, self.session).run(self._calls_app)
                    self.session.app_log.has_returned = True
                if self.session.failure:
                    raise self.session.failure
            except BaseException:
                self.close()
                raise
            self.testbed.env.stop()
        return super().finish()

    def run(self) -> RunRecord:
        record = super().run()
        add_app(record, self._app, self.session)
        return record

    def _start_protocol(self, engine: Engine) -> None:
        """The app takes the protocol's place."""

    def _wind_up(self) -> None:
        self.session.note_metrics({})
