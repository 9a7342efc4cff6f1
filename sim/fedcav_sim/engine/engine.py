"""What a protocol can see and do."""

from collections.abc import Callable, Collection, Sequence
from math import inf

import simpy

from fedcav.errors import is_count
from fedcav.runtime.backend import Job, ModelRef
from fedcav_sim.engine.aggregator import Aggregator
from fedcav_sim.engine.attempt import Attempt, Script, Stage
from fedcav_sim.engine.clock import At, Turn
from fedcav_sim.engine.dispatcher import Dispatcher
from fedcav_sim.fleet.work import Work


class Engine:
    """A protocol's view of the simulation. It checks what the protocol hands it.

    Attributes:
        settings: The scenario's `federation` section.
        seed: The scenario's seed.
        env: The SimPy environment, for events and processes of the protocol's own. It counts microseconds.
        air: The network: `air.send(source, target, size_bytes)`, `air.neighbours(vehicle)`, `air.next_step()`.
        backend: Where training happens. `backend.latest` is the global model, and it makes models for other holders.
    """

    def __init__(
        self, dispatcher: Dispatcher, aggregator: Aggregator, on_end: Callable[[Callable[[], None]], None]
    ) -> None:
        self._dispatcher = dispatcher
        self._aggregator = aggregator
        self._on_end = on_end
        self._misuse = dispatcher.testbed.misuse
        self.settings = dispatcher.testbed.settings
        self.seed = dispatcher.testbed.seed
        self.env = dispatcher.testbed.env
        self.air = dispatcher.testbed.air
        self.backend = dispatcher.testbed.server.backend

    @property
    def time_s(self) -> float:
        """The simulated time since the run began."""
        return self.env.time_s

    def wait(self, seconds: float) -> simpy.Event:
        """Return an event this many seconds from now. It follows all arrivals, deadlines and movement of its
        instant."""
        if not 0 <= seconds < inf:
            raise self._misuse(f"wait() takes a time of 0 s or more, not {seconds}")
        return self.env.after(seconds)

    def ready(self) -> simpy.Event:
        """Return an event like `wait(0)` that also waits for the server's own work on the latest version."""
        return At(self.env, self._dispatcher.testbed.server.ready_at, Turn.DISPATCH)

    def select(self, count: int | None, exclude: Collection[int] = ()) -> dict[int, Work | None]:
        """Have the selector choose among the vehicles that are free, have data and can be reached.

        Args:
            count: The most vehicles to choose. None is no limit.
            exclude: Vehicles that are not to be chosen.

        Returns:
            Each chosen vehicle's number, with any work that the selector set for it.
        """
        return self._dispatcher.select(count, exclude)

    def dispatch(
        self, vehicle: int, work: Work | None = None, base: ModelRef | None = None, script: Script | None = None
    ) -> Attempt:
        """Start a free vehicle on an attempt, and return that. Its deadline runs from now.

        Args:
            vehicle, work: An entry of what `select` returned.
            base: The model that it starts from. Default: the latest version.
            script: What it does. Default: download, train, upload.
        """
        is_free = self._dispatcher.is_free
        if not (is_count(vehicle) and vehicle < len(is_free) and is_free[int(vehicle)]):
            raise self._misuse(f"dispatch() takes a vehicle that is free, as select() gives them, not {vehicle!r}")
        return self._dispatcher.dispatch(int(vehicle), work, base, script)

    def invite(
        self,
        count: int | None,
        exclude: Collection[int] = (),
        base_of: Callable[[int], ModelRef] | None = None,
        script: Script | None = None,
    ) -> list[Attempt]:
        """`select`, then `dispatch` each, from the model that `base_of` gives for it. Returns the attempts.

        With no traffic, the run ends here when nobody is at work, excluded or to be had, since that can never change.
        """
        chosen = self.select(count, exclude)
        if not (chosen or len(exclude) or self._dispatcher.at_work or self.air.has_traffic):
            self.env.stop()
        dispatch = self._dispatcher.dispatch
        return [dispatch(vehicle, work, base_of and base_of(vehicle), script) for vehicle, work in chosen.items()]

    def accept(self, arrived: Sequence[Attempt]) -> dict[Attempt, Job]:
        """Count attempts that have arrived as aggregated, without making a version. Those too stale are lost.

        Returns:
            The training job of each, in order of arrival, for `aggregate` or for the backend.
        """
        is_list = isinstance(arrived, list | tuple)
        if not is_list or len({one for one in arrived if getattr(one, "stage", None) is Stage.ARRIVED}) < len(arrived):
            raise self._misuse("aggregate() takes a list of attempts that have arrived, each only once")
        return self._aggregator.accept(arrived)

    def aggregate(self, updates: Sequence[Attempt] | Sequence[Job]) -> None:
        """Make the next version by the scenario's algorithm, from attempts that have arrived or from accepted jobs.

        An empty list makes no version.
        """
        are_jobs = isinstance(updates, list) and all(isinstance(update, Job) for update in updates)
        if jobs := list(updates if are_jobs else self.accept(updates).values()):  # type: ignore[arg-type]
            self._aggregator.merge(jobs)  # type: ignore[arg-type]

    def publish(self, shares: Sequence[tuple[ModelRef, float]]) -> None:
        """Make the next version the mean of these models, each with its weight. No algorithm runs."""
        if not (any(weight for _, weight in shares) and all(0 <= weight < inf for _, weight in shares)):
            raise self._misuse("publish() takes models with weights of 0 or more, not all 0")
        self._aggregator.publish(shares)

    def on_end(self, callback: Callable[[], None]) -> None:
        """Have a function called when the run ends: the last chance to aggregate what has arrived."""
        self._on_end(callback)
