"""One round of a Flower strategy, run on updates that have already arrived.

The strategy sees the parameters alone. Between rounds it is kept, pickled, in the server's state. Clients train before
it is told who they are, so a copy of it is asked in advance what it will tell them, and the round checks that it did.
"""

import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, NoReturn

import cloudpickle
import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvgM, Strategy

from fedcav.errors import InputError
from fedcav.flower import private_api, strategies
from fedcav.flower.settings import OuterStrategySettings
from fedcav.flower.signing import signed, verified
from fedcav.flower.user_code import describe_error, seeded
from fedcav.layout import Arrays, Layout

_MU = "proximal-mu"
_ONE_AT_A_TIME = threading.Lock()  # Flower is patched for the whole process, and jobs on a GPU are threads


class ClientResult(NamedTuple):
    """What one client replies to the strategy."""

    client: int
    arrays: ArrayRecord
    images: int
    loss: float


class _UnsuitableError(Exception):
    """The reason why a strategy cannot run as an algorithm."""


class _NodeList(private_api.LocalGrid):
    """A grid that lists nodes, and refuses to carry messages."""

    def __init__(self, nodes: list[int]) -> None:
        self._nodes = nodes

    def get_node_ids(self) -> list[int]:
        return list(self._nodes)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise _UnsuitableError("it sends messages of its own")

    push_messages = pull_messages = send_and_receive = _refuse


def proximal_mu(settings: OuterStrategySettings, broadcast: Arrays, weights: np.ndarray, layout: Layout) -> float:
    """Return the weight of the proximal term that the strategy sets for a client with this download."""
    if _MU in broadcast:
        return broadcast[_MU].item()
    with _calling_strategy(settings, 0):
        return _configure(strategies.build(settings), 1, weights, layout, [private_api.FIRST_NODE])[1]


def aggregate(
    settings: OuterStrategySettings,
    current: np.ndarray,
    layout: Layout,
    results: list[ClientResult],
    state: Arrays,
    broadcast: Arrays,
    seed: int,
) -> np.ndarray | None:
    """Return the parameters that the strategy makes of the results, or None if it makes none.

    The strategy is read from the server's `state` and written back, and its next `proximal-mu` goes into `broadcast`.
    """
    sent_mu = proximal_mu(settings, broadcast, current, layout)
    nodes = [private_api.FIRST_NODE + result.client for result in results]
    number = state["round"].item() + 1 if state else 1
    saved = verified(state) if state else None
    with _calling_strategy(settings, seed):
        strategy = pickle.loads(saved) if saved else strategies.build(settings, seed)
        messages, mu = _configure(strategy, number, current, layout, nodes)
        if mu != sent_mu:
            raise _UnsuitableError(f"its {_MU} depends on chance or on who is asked")
        replies = [_reply(messages[node], result, strategy) for node, result in zip(nodes, results, strict=True)]
        arrays, _ = strategy.aggregate_train(number, replies)
        parameters = None
        if arrays is not None:
            parameters = layout.without_statistics().join({name: array.numpy() for name, array in arrays.items()})
        saved = cloudpickle.dumps(strategy)
        weights = current if parameters is None else parameters
        broadcast[_MU] = np.array([_configure(pickle.loads(saved), number + 1, weights, layout, nodes)[1]])
    state.update(signed(saved), round=np.array([number]))
    return parameters


@contextmanager
def _calling_strategy(settings: OuterStrategySettings, seed: int) -> Iterator[None]:
    """Prepare to call a strategy, and turn whatever it raises into an `InputError` that names it."""

    def wait(_: float) -> None:
        raise _UnsuitableError("it waits for more nodes than the round has")

    name = f"federation.algorithm: strategy {settings.strategy.rpartition(':')[2]}"
    try:
        with _ONE_AT_A_TIME, private_api.patched_flower(wait), seeded(seed):
            yield
    except _UnsuitableError as reason:
        raise InputError(f"{name} cannot be an algorithm: {reason}. Run it in an app, with mode flower.") from None
    except Exception as error:
        raise InputError(f"{name} failed: {describe_error(error, settings.strategy_files)}") from error


def _configure(
    strategy: Strategy, number: int, weights: np.ndarray, layout: Layout, nodes: list[int]
) -> tuple[dict[int, Message], float]:
    """Return the strategy's message to each node, and the `proximal-mu` in them, which is all that a client reads."""
    for one in strategies.layers(strategy):
        if isinstance(one, FedAvgM):
            one.current_arrays = None  # it would step from its own last result, and miss any training by the server
    arrays = as_record(weights, layout)
    model = {name: array.data for name, array in arrays.items()}
    messages = list(strategy.configure_train(number, arrays, ConfigRecord(), _NodeList(nodes)))
    if sorted(message.metadata.dst_node_id for message in messages) != sorted(nodes):
        raise _UnsuitableError("it chooses among the nodes, which federation.selection has done")
    mus = set()
    for message in messages:
        sent = [{name: array.data for name, array in one.items()} for one in message.content.array_records.values()]
        if sent != [model]:
            raise _UnsuitableError("it sends arrays other than the global model")
        config = {key: value for record in message.content.config_records.values() for key, value in record.items()}
        if unread := sorted(config.keys() - {_MU, "server-round"}):
            raise _UnsuitableError(f"it tells the clients {', '.join(unread)}, and they read only {_MU}")
        mus.add(float(config.get(_MU, 0)))  # type: ignore[arg-type]
    if len(mus) > 1 or not 0 <= min(mus) < np.inf:
        raise _UnsuitableError(f"its {_MU} should be one number for all clients, 0 or more")
    return {message.metadata.dst_node_id: message for message in messages}, mus.pop()


def as_record(weights: np.ndarray, layout: Layout) -> ArrayRecord:
    """Return the trainable parameters of a weight vector, named and shaped as in the state dictionary."""
    named = layout.without_statistics().split(weights[: layout.parameters])
    return ArrayRecord({name: Array(np.ascontiguousarray(values)) for name, values in named.items()})


def _reply(message: Message, result: ClientResult, strategy: Strategy) -> Message:
    """Return a client's reply to `message`, under the keys that the strategy was set to read."""
    keys = {key: value for one in strategies.layers(strategy) for key, value in vars(one).items()}
    metrics = MetricRecord({keys.get("weighted_by_key", "num-examples"): int(result.images)})
    metrics[keys.get("train_loss_key", "train_loss")] = float(result.loss)
    content = RecordDict({keys.get("arrayrecord_key", "arrays"): result.arrays, "metrics": metrics})
    return Message(content, reply_to=message)
