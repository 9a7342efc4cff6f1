"""A run's timeline, which can be stepped from outside and ends in a plain record."""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass

import simpy
from greenlet import getcurrent, greenlet

from fedcav.errors import FedcavError
from fedcav.runtime.backend import NoTraining, TrainingBackend
from fedcav.tasks.mixes import ClientMixes
from fedcav_sim.engine.aggregator import Aggregator
from fedcav_sim.engine.clock import NEVER, TICKS_PER_S, At, Clock, Turn, ticks
from fedcav_sim.engine.dispatcher import Dispatcher
from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.evaluator import Evaluator
from fedcav_sim.engine.live import LiveRoad, Steering
from fedcav_sim.engine.run_log import RunLog
from fedcav_sim.engine.selectors import Candidates, Work
from fedcav_sim.engine.selectors.base import checked_choice
from fedcav_sim.engine.server import Server
from fedcav_sim.engine.testbed import Testbed
from fedcav_sim.engine.transport import Transport
from fedcav_sim.results.record import RunRecord
from fedcav_sim.simulation.controls import control_of
from fedcav_sim.simulation.inputs import ScenarioInputs
from fedcav_sim.simulation.notes import notes
from fedcav_sim.simulation.progress import ProgressRecording
from fedcav_sim.simulation.recording import Recording
from fedcav_sim.simulation.tables import summarise, tabulate


@dataclass(frozen=True)
class Decision:
    """A choice that the server is about to make: at most `count` of the `candidates`."""

    candidates: Candidates
    """The vehicles that can be asked, and what is known of them."""
    count: int
    """The most vehicles that may be chosen."""


class Simulation:
    """One run of a scenario. Call `run()`, or first step it with `advance`, `next_decision` and `decide`.

    Args:
        inputs: The scenario, with its traffic, network and data.
        backend: Where training happens. Default: nowhere, as with `--no-train`.
        replay: Whether to record the road and the attempts' progress for the report.

    Attributes:
        testbed: The state of everything that is simulated, to be read between steps.
        watchers: Functions called with the testbed after each step of the traffic, or with none after each version.
    """

    def __init__(self, inputs: ScenarioInputs, backend: TrainingBackend | None = None, replay: bool = True) -> None:
        scenario = inputs.scenario
        self.inputs = inputs
        self._control = control = control_of(inputs, lambda mobile: Simulation(mobile, replay=False).finish())
        settings = control.settings
        env = Clock()
        log = RunLog(inputs.vehicles)
        log.images_used = [] if scenario.uses_camera and scenario.zones else None
        world = inputs.new_world()
        network = inputs.network.for_fleet_of(inputs.vehicles) if inputs.network and not control.mobile else None
        backend = backend or NoTraining(inputs.card, inputs.vehicles)
        self.testbed = testbed = Testbed(
            seed=scenario.seed,
            training_seed=scenario.training_seed,
            settings=settings,
            env=env,
            world=world,
            air=Transport(env, world, network, scenario.seed),
            compute=control.compute,
            data=inputs.data.client_data(world.trace if isinstance(world, LiveRoad) else None),
            server=Server(
                env,
                settings,
                backend,
                log,
                scenario.semi,
                inputs.duration_s,
                settings.mode.uses_radio,
                control.most_updates,
            ),
            log=log,
            has_ideal_network=scenario.network.is_ideal,
            forgotten=frozenset(scenario.forgetting.all_vehicles),
        )
        testbed.server.payload(progress=1)  # so that a codec's mistake is found before the run
        self._selector = settings.selection.model_copy(deep=True)  # it may keep notes
        self._protocol = settings.mode.model_copy(deep=True)
        needs_coverage = settings.candidates == "reachable" and (settings.mode.has_server or not network)
        self._dispatcher = Dispatcher(
            testbed, self._choose, control.script, needs_coverage, control.limit, control.selection_stream
        )
        server_data = inputs.data.server_images, inputs.data.server_examples
        self._aggregator = Aggregator(testbed, self._after_version, scenario.pools_images, *server_data)
        self._evaluator = Evaluator(testbed, scenario.evaluation, self._dispatcher.at_work)
        self._at_the_end: list[Callable[[], None]] = []
        self._has_begun = False
        self._has_finished = False
        self._paused: greenlet | None = None  # a step of the clock, held at a decision
        self._choice: dict[int, Work | None] | None = None
        self._selector_choice: dict[int, Work | None] | None = None
        self._decision: Decision | None = None
        self._is_asking = False
        self.watchers: list[Callable[[Testbed], None]] = []
        if isinstance(world, LiveRoad):
            self.watchers.append(Steering(world, scenario.traffic.hook, inputs.gui))
        self._recording = Recording(inputs.traffic, testbed) if replay and inputs.traffic else None
        if self._recording:
            self.watchers.append(self._recording.watch)
        self._progress = ProgressRecording(testbed) if replay else None
        if self._progress and inputs.traffic:
            self.watchers.append(self._progress.watch)

    @property
    def time_s(self) -> float:
        """The simulated time since the run began."""
        return self.testbed.env.time_s

    @property
    def is_over(self) -> bool:
        """Whether the timeline has reached its end."""
        return self.testbed.env.stopped.processed

    def advance(self, until_s: float) -> None:
        """Run up to and including this simulated time, or to the end. The scenario's selector makes any decisions."""
        self._run_until(At(self.testbed.env, ticks(min(until_s, NEVER / TICKS_PER_S)), Turn.PAUSE))

    def next_decision(self) -> Decision | None:
        """Run until the server is about to select vehicles, and return that choice; None once the run is over."""
        self._begin()
        self._is_asking = True
        self._paused = self._paused or greenlet(lambda: self._step_while(lambda: self._is_asking))
        self._resume()
        return self._decision

    def decide(self, choice: Iterable[int]) -> dict[int, Work | None]:
        """Answer the decision that `next_decision` returned, as a selector would. Unanswered, it falls to the selector.

        Args:
            choice: Vehicles, or a map from each to its `Work`. They are dispatched when the simulation goes on.

        Returns:
            The choice as a map, in the order of the vehicles' numbers.
        """
        if self._decision is None:
            raise FedcavError("decide() answers the decision that next_decision() has returned, and there is none")
        self._choice = checked_choice(
            choice, self._decision.candidates, self._decision.count, "decide() should be given"
        )
        return self._choice

    def selector_choice(self) -> dict[int, Work | None]:
        """Return what the scenario's selector chooses in the open decision. The selector is asked only once."""
        if self._decision is None:
            raise FedcavError("selector_choice() is for the decision of next_decision(), and there is none")
        if self._selector_choice is None:
            self._selector_choice = self._ask_selector(self._decision.candidates, self._decision.count)
        return dict(self._selector_choice)

    def finish(self) -> RunLog:
        """Run to the end, wait for all training, and return the raw records. `run` also makes tables of them."""
        log = self.testbed.log
        if not self._has_finished:
            with closing(self):
                self._run_until(self.testbed.env.stopped)
            self._has_finished = True
            self._wind_up()
        return log

    def run(self) -> RunRecord:
        """Run to the end, and return all that the run's folder is made from."""
        self.finish()
        tables = tabulate(self.inputs, self.testbed)
        summary = summarise(self.inputs, self.testbed, tables) | {"notes": self.notes()}
        replay = self._recording.replay(self.inputs.data.weather_zones) if self._recording else None
        return RunRecord(summary, tables, replay, progress=self._progress.progress() if self._progress else None)

    def notes(self) -> list[str]:
        """Sentences on whatever made the finished run other than its settings suggest."""
        return notes(self.inputs, self.testbed, self._control.mobile)

    def close(self) -> None:
        """Give the run up: let go of any open decision, and stop SUMO. `finish` and `run` do so themselves."""
        self._choice = {}
        self._stop_asking()
        self.testbed.world.close()

    def _begin(self) -> None:
        if self._has_begun:
            return
        self._has_begun = True
        env = self.testbed.env
        env.at_cutoff = self._dispatcher.abort_all
        self._aggregator.warm_up()
        env.process(self.testbed.air.drive(self._after_step))
        if (duration_s := self.inputs.duration_s) is not None:
            env.after(duration_s, Turn.CUTOFF).callbacks.append(lambda _: env.stop())
        self._start_protocol(Engine(self._dispatcher, self._aggregator, self._at_the_end.append))

    def _start_protocol(self, engine: Engine) -> None:
        self._evaluator.evaluate_and_stop_at_the_target()
        protocol = engine.env.process(self._protocol.checked_run(engine))
        if self.inputs.duration_s is None:  # nothing else would end the run
            protocol.callbacks.append(lambda _: engine.env.stop())
        engine.env.process(self._evaluator.follow_time())
        engine.env.process(self._evaluator.keep_weights())

    def _wind_up(self) -> None:
        for callback in () if self.testbed.server.reached_target else self._at_the_end:
            callback()
        log = self.testbed.log
        log.evaluations = [evaluation for evaluation in log.evaluations if evaluation.sim_time_s < self.time_s]
        self.testbed.server.backend.score_clients(self._client_mixes)
        self._evaluator.evaluate()
        self.testbed.server.backend.finish()

    def _client_mixes(self) -> ClientMixes | None:
        held = list(map(self.testbed.data.images, range(self.inputs.vehicles)))
        return self.inputs.data.client_mixes(held, self.testbed.world.trace if self.inputs.live else None)

    def _stop_asking(self) -> None:
        self._is_asking = False
        if self._paused:
            self._resume()

    def _resume(self) -> None:
        assert self._paused is not None
        self._paused.parent = getcurrent()  # the caller may be inside another simulation, as a finalizer can be
        self._paused.switch()

    def _run_until(self, event: simpy.Event) -> None:
        self._begin()
        self._stop_asking()
        self._step_while(lambda: event.callbacks is not None)

    def _step_while(self, goes_on: Callable[[], bool]) -> None:
        env = self.testbed.env
        try:
            while goes_on() and env.stopped.callbacks is not None:  # SimPy's `processed`, with no call for each event
                env.step()
        except simpy.core.EmptySchedule:
            raise self.testbed.misuse("it waits for an event that will never happen") from None

    def _choose(self, candidates: Candidates, count: int) -> dict[int, Work | None]:
        """A protocol selects in a plain call, so it is a greenlet that lets the caller answer in the middle of one."""
        self._choice = self._selector_choice = None
        if self._is_asking and (paused := getcurrent()).parent:
            self._decision = Decision(candidates.seen_with(False, self._aggregator.is_pooled), count)
            paused.parent.switch()
            self._decision = None
        if self._choice is not None:
            return self._choice
        return self._ask_selector(candidates, count) if self._selector_choice is None else self._selector_choice

    def _ask_selector(self, candidates: Candidates, count: int) -> dict[int, Work | None]:
        candidates = candidates.seen_with(self._selector.is_oracle, self._aggregator.is_pooled)
        rule = f"federation.selection: '{self._selector.name}' should return"
        return checked_choice(self._selector.select(candidates, count), candidates, count, rule)

    def _after_step(self) -> None:
        self.testbed.data.collect(self.testbed.world)
        self._dispatcher.follow_traffic()
        self.testbed.env.after(0, Turn.RECORD).callbacks.append(self._tell_watchers)

    def _after_version(self) -> None:
        server = self.testbed.server
        self._evaluator.follow_version()
        if server.has_enough():
            server.env.stop(server.ready_at)
        if not self.testbed.air.has_traffic:
            self._tell_watchers()

    def _tell_watchers(self, _: object = None) -> None:
        for watcher in self.watchers:
            watcher(self.testbed)
