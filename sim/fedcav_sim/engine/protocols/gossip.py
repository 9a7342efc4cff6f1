"""Peer to peer (Lian et al., 2017): no server, and each peer mixes its model with its neighbours'.

A version, which is what is scored, is the plain mean of all peers' models. No peer holds it, and it costs no traffic.
"""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from fedcav.codecs import Fp32
from fedcav.runtime.backend import Job
from fedcav_sim.engine.protocols.base import Process
from fedcav_sim.engine.protocols.hierarchical import Tiered
from fedcav_sim.engine.protocols.rounds import arrivals, begin_round
from fedcav_sim.engine.records import Activity, Outcome

if TYPE_CHECKING:
    from fedcav.runtime.schedule import ModelRef
    from fedcav_sim.engine.attempt import Attempt
    from fedcav_sim.engine.engine import Engine
    from fedcav_sim.engine.settings import FederationSettings


class Gossip(Tiered):
    """Peers swap models and mix them: vehicles over V2V, or makers' clouds in a ring."""

    peers: Literal["vehicles", "makers"] = "vehicles"
    """A vehicle trains its own model, then swaps with its nearest neighbour. A maker averages its vehicles."""

    @property
    def has_server(self) -> bool:
        return self.peers == "makers"

    def objection(self, federation: FederationSettings) -> str | None:
        if federation.algorithm.name not in ("fedavg", "fedprox"):
            return "it has no server to run a rule. Use fedavg or fedprox"
        is_plain = (
            type(federation.codec) is Fp32 and federation.download == "fp32" and not federation.selection.sets_codecs
        )
        return None if is_plain or self.has_server else "vehicles share no base to encode a change against. Use fp32"

    def run(self, engine: Engine) -> Process:
        count, first = self.makers if self.has_server else engine.world.vehicles, engine.backend.latest
        models = dict.fromkeys(range(count), first)
        published = 0

        def publish() -> None:
            nonlocal published
            if engine.log.updates > published:
                published = engine.log.updates
                engine.publish(list(Counter(models.values()).items()))

        engine.at_the_end.append(publish)
        while True:
            if self.has_server:
                yield from self.group_round(engine, lambda vehicle: vehicle % count, models, first)
                links = [(peer, (peer + 1) % count) for peer in range(count if count > 2 else count - 1)]
                engine.log.backhaul_bytes += 2 * len(links) * 4 * engine.card.values
                yield self.crossing(engine)
            else:
                links = yield from _swap(engine, models)
            number = engine.backend.latest.number
            models |= {
                peer: engine.backend.mix([(models[other], share) for other, share in row.items()], number)
                for peer, row in metropolis(links).items()
            }
            publish()


def metropolis(links: Iterable[tuple[int, int]]) -> dict[int, dict[int, float]]:
    """For each linked peer, the share that it takes of each model. They keep the peers' mean as it is."""
    neighbours = defaultdict(set)
    for first, second in links:
        neighbours[first].add(second)
        neighbours[second].add(first)
    rows = {
        peer: {other: 1 / (1 + max(len(others), len(neighbours[other]))) for other in sorted(others)}
        for peer, others in sorted(neighbours.items())
    }
    return {peer: row | {peer: 1 - sum(row.values())} for peer, row in rows.items()}


def _swap(engine: Engine, models: dict[int, ModelRef]) -> Generator[Any, Any, list[tuple[int, int]]]:
    """A round among vehicles. One that finds no peer keeps what it has learned. Returns the completed swaps."""
    training: set[int] = set()
    swapping: dict[tuple[int, int], Attempt] = {}

    unsound: set[Attempt] = set()

    def reject(attempt: Attempt) -> None:
        """The job may end before or after the round does."""
        unsound.add(attempt)
        if attempt.record.outcome == Outcome.AGGREGATED:
            engine.log.reject(attempt.record)

    def script(attempt: Attempt) -> Process:
        vehicle, record = attempt.vehicle, attempt.record
        yield from attempt.train()
        job = Job(attempt.order, models[vehicle], attempt.frames, on_rejected=partial(reject, attempt))
        models[vehicle] = engine.backend.train(job)
        training.discard(vehicle)
        attempt.enter(Activity.UPLOADING)
        record.outcome = Outcome.NO_PEER  # should the deadline pass now
        while not (peers := [peer for peer in engine.neighbours(vehicle) if peer not in training]):
            if engine.settings.deadline_s is None and not training:
                attempt.lose(Outcome.NO_PEER)
            yield from attempt.wait(engine.next_step() if engine.world.trace else engine.wait(1))
        record.outcome, record.peer = Outcome.RUN_ENDED, peers[0]
        if (theirs := swapping.get((peers[0], vehicle))) is not None:  # one swap serves both
            yield from attempt.wait(theirs.ended)
            if theirs.arrived:
                return
        swapping[vehicle, peers[0]] = attempt
        yield from attempt.upload(attempt.up_bytes, peers[0])
        yield from attempt.download(attempt.down_bytes, peers[0])

    def invite() -> list[Attempt]:
        chosen = engine.select(engine.settings.clients_per_round)
        attempts = [engine.dispatch(vehicle, work, models[vehicle], script) for vehicle, work in chosen.items()]
        for attempt in attempts:
            training.add(attempt.vehicle)
            attempt.ended.callbacks.append(lambda _, vehicle=attempt.vehicle: training.discard(vehicle))  # type: ignore[misc]
        return attempts

    arrived = yield from arrivals(engine, (yield from begin_round(engine, invite)))
    accepted = engine.accept(arrived)
    for attempt in unsound.intersection(accepted):
        reject(attempt)
    return [(one.vehicle, one.record.peer) for one in accepted if one.record.peer is not None]
