"""Peer to peer (Lian et al., 2017): no server, and each peer mixes its model with its neighbours'.

A version, which is what is scored, is the plain mean of all peers' models. No peer holds it, and it costs no traffic.
"""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterable
from typing import Any, Literal

from fedcav.codecs import Fp32
from fedcav.runtime.backend import ModelRef
from fedcav_sim.engine.attempt import Attempt
from fedcav_sim.engine.clock import Process
from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.protocols.hierarchical import Tiered
from fedcav_sim.engine.protocols.rounds import Rounds
from fedcav_sim.engine.records import Outcome
from fedcav_sim.engine.round_settings import RoundSettings


class Gossip(Tiered):
    """Peers swap models and mix them: vehicles over V2V, or makers' clouds in a ring."""

    peers: Literal["vehicles", "makers"] = "vehicles"
    """This chooses who swaps models. With `vehicles`, each trains its own model and swaps with its nearest neighbour.
    With `makers`, each maker averages its vehicles and the makers swap."""

    @property
    def has_server(self) -> bool:
        return self.peers == "makers"

    def objection(self, federation: RoundSettings) -> str | None:
        if federation.algorithm.name not in ("fedavg", "fedprox"):
            return "it has no server to run a rule. Use fedavg or fedprox"
        is_plain = type(federation.codec) is Fp32 and federation.download == "fp32"
        return None if is_plain or self.has_server else "vehicles share no base to encode a change against. Use fp32"

    def run(self, engine: Engine) -> Process:
        backend = engine.backend
        peers = self.makers if self.has_server else backend.clients
        models = dict.fromkeys(range(peers), backend.latest)
        rounds = Rounds(engine)
        has_news = False

        def publish() -> None:
            nonlocal has_news
            if has_news:
                has_news = False
                engine.publish(list(Counter(models.values()).items()))

        engine.on_end(publish)
        while True:
            if self.has_server:
                has_news = bool((yield from self.group_round(engine, rounds, lambda vehicle: vehicle % peers, models)))
                links = [(peer, (peer + 1) % peers) for peer in range(peers if peers > 2 else peers - 1)]
                engine.air.backhaul_bytes += 2 * len(links) * 4 * backend.card.values
                yield self.crossing(engine)
            else:
                links = yield from _swap(engine, rounds, models)
                has_news = bool(links)
            models |= {
                peer: backend.mix([(models[other], share) for other, share in row.items()], backend.latest.version)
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


def _swap(engine: Engine, rounds: Rounds, models: dict[int, ModelRef]) -> Generator[Any, Any, list[tuple[int, int]]]:
    """A round among vehicles. One that finds no peer keeps what it has learned. Returns the completed swaps."""
    training: set[int] = set()
    swapping: dict[tuple[int, int], Attempt] = {}

    def script(attempt: Attempt) -> Process:
        vehicle = attempt.vehicle
        training.add(vehicle)
        attempt.ended.callbacks.append(lambda _: training.discard(vehicle))
        yield from attempt.train()
        models[vehicle] = engine.backend.train(attempt.job())
        training.discard(vehicle)
        yield from attempt.wait_for_slot()
        attempt.cause_if_late = Outcome.NO_PEER
        while (peer := engine.air.nearest(vehicle, lambda other: other not in training)) is None:
            if engine.settings.deadline_s is None and not training:
                attempt.lose(Outcome.NO_PEER)
            yield from attempt.wait(engine.air.next_step() if engine.air.has_traffic else engine.wait(1))
        attempt.cause_if_late = None
        attempt.record.peer = peer
        if (theirs := swapping.get((peer, vehicle))) is not None:  # one swap serves both
            yield from attempt.wait(theirs.ended)
            if theirs.arrived:
                return
        swapping[vehicle, peer] = attempt
        yield from attempt.upload(attempt.up_bytes, peer)
        yield from attempt.download(attempt.down_bytes, peer)

    arrived = yield from rounds.run(engine.settings.clients_per_round, base_of=models.__getitem__, script=script)
    return [(one.vehicle, one.record.peer) for one in engine.accept(arrived) if one.record.peer is not None]
