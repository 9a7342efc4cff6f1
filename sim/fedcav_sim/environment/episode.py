"""One run of a scenario, taken from decision to decision."""

import threading
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from fedcav.errors import InputError
from fedcav.runtime.pool import Pool
from fedcav.tasks import Score
from fedcav_sim.commands.run import real_training
from fedcav_sim.engine.records import AttemptRecord, Outcome
from fedcav_sim.engine.selectors import Work
from fedcav_sim.engine.selectors.recorded import Choice
from fedcav_sim.environment.step import Step
from fedcav_sim.simulation.inputs import ScenarioInputs
from fedcav_sim.simulation.simulation import Decision, Simulation


class Episode:
    """A simulation that stands at its first decision. With a `pool` it trains there, and keeps up at each decision.

    Attributes:
        decision: The one that is open; None once the run has ended.
        choices: The answers so far.
    """

    def __init__(self, inputs: ScenarioInputs, pool: Pool | None) -> None:
        self.choices: list[Choice] = []
        self._thread = threading.get_ident()
        self._trains = pool is not None
        self._unsettled: list[AttemptRecord] = []
        self._attempts_seen = 0
        self._score: Score | None = None
        with ExitStack() as stack:
            backend = None
            if pool:
                folder = Path(stack.enter_context(TemporaryDirectory(prefix="fedcav-", ignore_cleanup_errors=True)))
                (folder / "models").mkdir()
                backend = real_training(inputs, pool, folder / "models")
            self.simulation = Simulation(inputs, backend, replay=False)
            stack.callback(self.simulation.close)
            self.decision = self._next_decision()
            if self.decision is None:
                raise InputError(
                    f"with seed {inputs.scenario.seed} the server never has a vehicle to choose, so there is nothing "
                    "to decide. Lengthen duration_s, or see what `fedcav-sim check` says of the scenario"
                )
            self._cleanup = stack.pop_all()

    def step(self, choice: dict[int, Work | None]) -> Step:
        """Answer the open decision, and run to the next or to the end."""
        start_s = self.simulation.time_s
        chosen = self.simulation.decide(choice)
        self.choices.append(Choice.model_construct(time_s=start_s, vehicles=chosen))
        self.decision = None  # which stands if the run fails
        self.decision = self._next_decision()
        is_last = self.decision is None
        return Step(self.simulation.time_s - start_s, self._settled(is_last), is_last, self.simulation, self._gain)

    def close(self) -> None:
        """Give the run up: stop any live SUMO, and delete the models' files."""
        self.decision = None
        self._cleanup.close()

    def abandon(self) -> None:
        """`close`, for an environment that is collected as garbage, which may happen in any thread."""
        if threading.get_ident() == self._thread:
            self.close()

    def _next_decision(self) -> Decision | None:
        if (decision := self.simulation.next_decision()) is None:
            self.simulation.finish()
        self.simulation.testbed.server.backend.finish()  # or the host's speed would decide when a rejection shows
        return decision

    def _settled(self, is_last: bool) -> list[AttemptRecord]:
        """The attempts that have got their outcome since the last call. Until then, each reads `RUN_ENDED`."""
        attempts = self.simulation.testbed.log.attempts
        waiting = self._unsettled + attempts[self._attempts_seen :]
        self._attempts_seen = len(attempts)
        self._unsettled = [attempt for attempt in waiting if attempt.outcome == Outcome.RUN_ENDED]
        return [attempt for attempt in waiting if is_last or attempt.outcome != Outcome.RUN_ENDED]

    def _gain(self) -> float:
        if not self._trains:
            raise InputError("reward: it reads the model's score, so it needs train=True")
        testbed = self.simulation.testbed
        scores: list[Score] = []
        testbed.server.backend.evaluate(scores.append)
        testbed.server.backend.wait_for_scores()
        before = self._score or testbed.log.evaluations[0].score
        assert before is not None
        (self._score,) = scores
        task = self.simulation.inputs.scenario.declared_task
        sign = -1 if next(iter(before.metrics)) in task.lower_is_better else 1
        return sign * (self._score.headline - before.headline)
