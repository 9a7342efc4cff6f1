"""One round of a Flower strategy, played over updates that have already arrived.

The strategy sees the parameters alone. Between rounds it is kept, pickled, in the server's state. Clients train before
it is told who they are, so a copy of it is asked in advance what it will tell them, and the round checks that it did.
"""

import pickle
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, NoReturn

import cloudpickle
import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, MetricRecordValues, RecordDict
from flwr.serverapp.strategy import FedAvgM, Strategy

from fedcav.algorithms.base import Server, Update, mean
from fedcav.errors import InputError
from fedcav.flower import hooks, strategies
from fedcav.flower.guest import described, seeded
from fedcav.flower.sealing import sealed, unsealed
from fedcav.layout import Arrays, Layout

if TYPE_CHECKING:
    from fedcav.algorithms.flower import Flower

_MU = "proximal-mu"
_ONE_AT_A_TIME = threading.Lock()  # the hooks are the whole process's, and jobs on a GPU are threads


class _UnsuitableError(Exception):
    pass


class _Roster(hooks.LocalGrid):
    """It lists nodes, and carries nothing."""

    def __init__(self, nodes: list[int]) -> None:
        self._nodes = nodes

    def get_node_ids(self) -> list[int]:
        return list(self._nodes)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise _UnsuitableError("it sends messages of its own")

    push_messages = pull_messages = send_and_receive = _refuse


def proximal_mu(settings: Flower, broadcast: Arrays, weights: np.ndarray, layout: Layout) -> float:
    """What the strategy tells a client that was sent these."""
    if _MU in broadcast:
        return broadcast[_MU].item()
    with _hosted(settings, 0):
        return _configure(strategies.build(settings), 1, weights, layout, [hooks.FIRST_NODE])[1]


def aggregate(settings: Flower, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
    card, state, count = server.card, server.state, server.card.parameters
    told_mu = proximal_mu(settings, server.broadcast, current, card)
    records, heard = [], []
    for update in updates:  # outside the lock, since each waits for its job
        records.append(_as_record(update.weights, card))
        heard.append(replace(update, weights=update.weights[count:].copy(), extras={}))
    nodes = [hooks.FIRST_NODE + update.client for update in heard]
    number, seed = state["round"].item() + 1 if state else 1, int(server.rng.integers(2**63))
    earlier = unsealed(state) if state else None
    with _hosted(settings, seed):
        strategy = pickle.loads(earlier) if earlier else strategies.build(settings, seed)
        messages, mu = _configure(strategy, number, current, card, nodes)
        if mu != told_mu:
            raise _UnsuitableError(f"its {_MU} depends on chance or on who is asked")
        replies = [
            _reply(messages[node], record, update, strategy)
            for node, record, update in zip(nodes, records, heard, strict=True)
        ]
        arrays, _ = strategy.aggregate_train(number, replies)
        weights = current
        if arrays is not None:
            parameters = _parameters(card).join({name: array.numpy() for name, array in arrays.items()})
            weights = np.concatenate([parameters, _statistics(settings, strategy, heard)], dtype=np.float32)
        kept = cloudpickle.dumps(strategy)
        next_mu = _configure(pickle.loads(kept), number + 1, weights, card, nodes)[1]
    state.update(sealed(kept), round=np.array([number]))
    server.broadcast[_MU] = np.array([next_mu])
    return weights


@contextmanager
def _hosted(settings: Flower, seed: int) -> Iterator[None]:
    def wait(_: float) -> None:
        raise _UnsuitableError("it waits for more nodes than the round has")

    name = f"federation.algorithm: strategy {settings.strategy.rpartition(':')[2]}"
    try:
        with _ONE_AT_A_TIME, hooks.hosting(wait), seeded(seed):
            yield
    except _UnsuitableError as reason:
        raise InputError(f"{name} cannot be an algorithm: {reason}. Run it in an app, with mode flower.") from None
    except Exception as error:
        raise InputError(f"{name} failed: {described(error, settings.source_files)}") from error


def _configure(
    strategy: Strategy, number: int, weights: np.ndarray, layout: Layout, nodes: list[int]
) -> tuple[dict[int, Message], float]:
    """Its message to each node, and the one thing in them that our client can obey."""
    for one in strategies.layers(strategy):
        if isinstance(one, FedAvgM):
            one.current_arrays = None  # it would step from its own last result, and miss any training by the server
    arrays = _as_record(weights, layout)
    model = {name: array.data for name, array in arrays.items()}
    messages = list(strategy.configure_train(number, arrays, ConfigRecord(), _Roster(nodes)))
    if sorted(message.metadata.dst_node_id for message in messages) != sorted(nodes):
        raise _UnsuitableError("it chooses among the nodes, which federation.selection has done")
    pulls = set()
    for message in messages:
        sent = [{name: array.data for name, array in one.items()} for one in message.content.array_records.values()]
        if sent != [model]:
            raise _UnsuitableError("it sends arrays other than the global model")
        told = {key: value for record in message.content.config_records.values() for key, value in record.items()}
        if unread := sorted(told.keys() - {_MU, "server-round"}):
            raise _UnsuitableError(f"it tells the clients {', '.join(unread)}, and they read only {_MU}")
        pulls.add(float(told.get(_MU, 0)))  # type: ignore[arg-type]
    if len(pulls) > 1 or not 0 <= min(pulls) < np.inf:
        raise _UnsuitableError(f"its {_MU} should be one number for all clients, 0 or more")
    return {message.metadata.dst_node_id: message for message in messages}, pulls.pop()


def _parameters(layout: Layout) -> Layout:
    return layout.only(lambda tensor: tensor.kind != "statistic")


def _as_record(weights: np.ndarray, layout: Layout) -> ArrayRecord:
    named = _parameters(layout).split(weights[: layout.parameters])
    return ArrayRecord({name: Array(np.ascontiguousarray(values)) for name, values in named.items()})


def _reply(message: Message, arrays: ArrayRecord, update: Update, strategy: Strategy) -> Message:
    """Its keys are the ones that the strategy was set to read."""
    keys = {key: value for one in strategies.layers(strategy) for key, value in vars(one).items()}
    metrics: dict[str, MetricRecordValues] = {
        keys.get("weighted_by_key", "num-examples"): int(update.images),
        keys.get("train_loss_key", "train_loss"): float(update.loss),
    }
    content = RecordDict({keys.get("arrayrecord_key", "arrays"): arrays, "metrics": MetricRecord(metrics)})
    return Message(content, reply_to=message)


def _statistics(settings: Flower, strategy: Strategy, heard: Iterable[Update]) -> np.ndarray:
    """`heard` have their BatchNorm statistics as their weights."""
    if settings.statistics == "median" or (settings.statistics == "auto" and strategies.is_robust(strategy)):
        return np.median([update.weights for update in heard], axis=0)
    return mean(heard)
