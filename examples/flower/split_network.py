"""A plain Flower app for vertical learning with a split network (Vepakomma et al., 2018), in NumPy.

Each party has another view of the same journeys, and only the server has their labels. A party sends the output of
its own layer, and gets back the gradient of the loss with respect to that output. No weights or data ever travel.
"""

import time
from collections.abc import Iterable

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

TRAIN, TEST, FEATURES, WIDTH, CLASSES = 2048, 512, 8, 64, 4
Layer = list[np.ndarray]
"""Weights and biases."""


def view(party: int) -> np.ndarray:
    """What this party measured of every journey."""
    return np.random.default_rng([0, party]).standard_normal((TRAIN + TEST, FEATURES), np.float32)


def labels(parties: int) -> np.ndarray:
    """Each depends on all the views."""
    views = np.concatenate([view(party) for party in range(parties)], axis=1)
    return (np.tanh(views) @ np.random.default_rng(1).standard_normal((views.shape[1], CLASSES))).argmax(1)


def new_layer(inputs: int, outputs: int, seed: int) -> Layer:
    weights = np.random.default_rng([2, seed]).standard_normal((inputs, outputs), np.float32) / inputs**0.5
    return [weights, np.zeros(outputs, np.float32)]


def stepped(layer: Layer, inputs: np.ndarray, output_gradient: np.ndarray, lr: float) -> Layer:
    return [layer[0] - lr * inputs.T @ output_gradient, layer[1] - lr * output_gradient.sum(0)]


client = ClientApp()


def forward(message: Message, context: Context) -> tuple[Layer, np.ndarray, np.ndarray]:
    """This party's layer, its view of the journeys that the message names, and the layer's output."""
    party = context.node_config["partition-id"]
    if "layer" not in context.state:
        context.state["layer"] = ArrayRecord(new_layer(FEATURES, WIDTH, 1 + party))
    layer, inputs = context.state["layer"].to_numpy_ndarrays(), view(party)[message.content["batch"]["rows"]]
    return layer, inputs, np.maximum(inputs @ layer[0] + layer[1], 0)


@client.query("embed")
def embed(message: Message, context: Context) -> Message:
    _, inputs, output = forward(message, context)
    content = {"output": ArrayRecord([output]), "metrics": MetricRecord({"num-examples": len(inputs)})}
    return Message(RecordDict(content), reply_to=message)


@client.train()
def learn(message: Message, context: Context) -> Message:
    layer, inputs, output = forward(message, context)
    (gradient,) = message.content["gradient"].to_numpy_ndarrays()
    context.state["layer"] = ArrayRecord(stepped(layer, inputs, gradient * (output > 0), context.run_config["lr"]))
    return Message(RecordDict({"metrics": MetricRecord({"num-examples": len(inputs)})}), reply_to=message)


server = ServerApp()


@server.main()
def main(grid: Grid, context: Context) -> None:
    config = context.run_config
    while len(parties := sorted(grid.get_node_ids())) < config["parties"]:
        time.sleep(1)
    truth, top = labels(len(parties)), new_layer(WIDTH * len(parties), CLASSES, 0)

    def ask(message_type: str, rows: np.ndarray, extras: Iterable[dict]) -> list[Message]:
        batch = ConfigRecord({"rows": rows.tolist()})
        messages = [
            Message(RecordDict({"batch": batch, **extra}), party, message_type)
            for party, extra in zip(parties, extras, strict=True)
        ]
        replies = grid.send_and_receive(messages, timeout=config["timeout-s"])
        return sorted((one for one in replies if one.has_content()), key=lambda one: one.metadata.src_node_id)

    def embedded(rows: np.ndarray) -> np.ndarray:
        """It takes every party, so the server asks until all have answered."""
        while len(replies := ask("query.embed", rows, [{}] * len(parties))) < len(parties):
            time.sleep(1)
        return np.concatenate([reply.content["output"].to_numpy_ndarrays()[0] for reply in replies], axis=1)

    for step in range(1, config["steps"] + 1):
        rows = np.random.default_rng([3, step]).choice(TRAIN, config["batch"], replace=False)
        joined = embedded(rows)
        scores = joined @ top[0] + top[1]
        chances = np.exp(scores - scores.max(1, keepdims=True))
        chances /= chances.sum(1, keepdims=True)
        loss = -np.log(chances[np.arange(len(rows)), truth[rows]]).mean()
        context.state["train"] = MetricRecord({"loss": float(loss)})
        score_gradient = (chances - np.eye(CLASSES, dtype=np.float32)[truth[rows]]) / len(rows)
        gradients = np.split(score_gradient @ top[0].T, len(parties), axis=1)  # before the top layer moves
        top = stepped(top, joined, score_gradient, config["lr"])
        ask("train", rows, [{"gradient": ArrayRecord([gradient])} for gradient in gradients])
        if step % 10 == 0:
            guesses = (embedded(np.arange(TRAIN, TRAIN + TEST)) @ top[0] + top[1]).argmax(1)
            context.state["test"] = MetricRecord({"accuracy": float((guesses == truth[TRAIN:]).mean())})
