"""A plain Flower app: 16 driver actions, classified from two cabin cameras and their motion.

The network follows Chen, Torstensson and Englund: each of four streams passes through four groups of convolution,
BatchNorm and ReLU, and a dense layer with dropout reads them all. The pictures are drawn here, so the accuracy says
nothing about real drivers.
"""

from functools import cache

import numpy as np
import torch
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from torch import nn

ACTIONS, STREAMS, HEIGHT, WIDTH, BATCH = 16, 4, 8, 16, 16
TEST_CLIPS = 512


@cache
def clips(seed: int, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """A hand, as a blob. The front camera sees how far across it is, and the side camera how far ahead.

    An action is one of two places and one of two directions of travel on each axis, so it takes all four streams: each
    camera's picture, and the change to its next picture, which stands for optical flow.
    """
    rng = np.random.default_rng(seed)
    actions = rng.integers(ACTIONS, size=count)
    signs = 2 * (actions[:, None] >> np.arange(4) & 1) - 1
    x = WIDTH / 2 + 2.5 * signs[:, :2] + rng.normal(0, 1, (count, 2))
    y = rng.uniform(2, HEIGHT - 2, (count, 1))

    def pictures(x: np.ndarray) -> np.ndarray:
        across, down = np.arange(WIDTH) - x[..., None, None], np.arange(HEIGHT)[:, None] - y[..., None, None]
        return np.exp(-(across**2 + down**2) / 4)

    streams = np.concatenate([pictures(x), pictures(x + signs[:, 2:]) - pictures(x)], axis=1)
    return torch.tensor(streams + rng.normal(0, 0.15, streams.shape), dtype=torch.float32), torch.tensor(actions)


def network() -> nn.Module:
    """Grouped convolutions keep the streams apart."""
    layers: list[nn.Module] = []
    for before, after, stride in ((1, 4, 1), (4, 8, 2), (8, 8, 2), (8, 8, 1)):
        convolution = nn.Conv2d(STREAMS * before, STREAMS * after, 3, stride, 1, groups=STREAMS, bias=False)
        layers += [convolution, nn.BatchNorm2d(STREAMS * after), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.2), nn.Linear(STREAMS * 8 * HEIGHT * WIDTH // 16, ACTIONS))


def loaded(arrays: ArrayRecord) -> nn.Module:
    model = network()
    model.load_state_dict(arrays.to_torch_state_dict())
    return model


client = ClientApp()


@client.train()
def train(message: Message, context: Context) -> Message:
    """One epoch over this vehicle's equal share of the clips."""
    inputs, actions = clips(0, context.run_config["clips"])
    own = slice(context.node_config["partition-id"], None, context.node_config["num-partitions"])
    inputs, actions, model = inputs[own], actions[own], loaded(message.content["arrays"])
    total_loss = 0.0
    for batch in torch.randperm(len(actions)).split(BATCH):
        loss = nn.functional.cross_entropy(model(inputs[batch]), actions[batch])
        gradients = torch.autograd.grad(loss, list(model.parameters()))
        for weights, gradient in zip(model.parameters(), gradients, strict=True):
            weights.data -= context.run_config["lr"] * gradient
        total_loss += loss.item() * len(batch)
    metrics = MetricRecord({"num-examples": len(actions), "loss": total_loss / len(actions)})
    return Message(RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics}), reply_to=message)


server = ServerApp()


@server.main()
def main(grid: Grid, context: Context) -> None:
    inputs, actions = clips(1, TEST_CLIPS)

    @torch.no_grad()
    def score(_: int, arrays: ArrayRecord) -> MetricRecord:
        return MetricRecord({"accuracy": (loaded(arrays).eval()(inputs).argmax(1) == actions).float().mean().item()})

    strategy = FedAvg(fraction_evaluate=0.0, min_train_nodes=1, min_available_nodes=context.run_config["min-nodes"])
    first = ArrayRecord(network().state_dict())
    strategy.start(grid, first, context.run_config["rounds"], context.run_config["timeout-s"], evaluate_fn=score)
