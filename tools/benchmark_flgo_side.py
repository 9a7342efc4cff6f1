"""FLGo's side of benchmark_flgo.py, which runs it in a process of its own and in the folder of the shared inputs.

It is also the task's `config.py`, from which FLGo takes the names in `__all__`.
"""

import json
import multiprocessing
import socket
import sys
import time
from collections.abc import Iterable
from copy import deepcopy
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.data import TensorDataset
from torchvision import transforms

__all__ = ["DataLoader", "compute_loss", "data_to_device", "eval", "get_model", "test_data", "train_data"]


def _refuse_the_network(event: str, arguments: tuple[Any, ...]) -> None:
    is_connection = event in ("socket.connect", "socket.sendto") and arguments[0].family != socket.AF_UNIX
    if is_connection or event in ("socket.getaddrinfo", "socket.gethostbyname"):
        raise PermissionError("the benchmark allows no network")


class Augmented(TensorDataset):
    """Normalised images with torchvision's random crop and flip."""

    transform = transforms.Compose([transforms.RandomCrop(32, 4, fill=-2), transforms.RandomHorizontalFlip()])

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        image, label = super().__getitem__(index)
        return self.transform(image), label


sys.addaudithook(_refuse_the_network)
sys.modules["ray"] = None  # type: ignore[assignment]  # FLGo would start it if it could import it
flgo = import_module("flgo")
fedavg = import_module("flgo.algorithm.fedavg")

GIVEN = json.loads(Path("flgo.json").read_text())
LAYOUT = torch.channels_last if GIVEN["channels_last"] else torch.contiguous_format
MODULE, _shards, _tests = torch.load("shared.pt", weights_only=False)  # which the benchmark has just written
train_data = [(Augmented if GIVEN["augment"] else TensorDataset)(*shard) for shard in _shards]
test_data = TensorDataset(*_tests)
DataLoader = partial(torch.utils.data.DataLoader, shuffle=True)
stamps_s: list[float] = []


def data_to_device(batch: list[Tensor], device: torch.device) -> list[Tensor]:
    return [batch[0].to(device).contiguous(memory_format=LAYOUT), batch[1].to(device)]


def compute_loss(model: nn.Module, batch: list[Tensor], device: torch.device) -> dict[str, Tensor]:
    images, labels = data_to_device(batch, device)
    return {"loss": cross_entropy(model(images), labels)}


def eval(model: nn.Module, batches: Iterable[list[Tensor]], device: torch.device) -> dict[str, float]:
    model.eval()
    on_device = (data_to_device(batch, device) for batch in batches)
    return {"accuracy": torch.cat([model(x).argmax(1) == labels for x, labels in on_device]).float().mean().item()}


def get_model() -> nn.Module:
    return deepcopy(MODULE).to(memory_format=LAYOUT)


class Server(fedavg.Server):  # type: ignore[name-defined]
    """FLGo's own, which notes when each aggregation ends."""

    def aggregate(self, models: list[nn.Module]) -> nn.Module:
        average = super().aggregate(models)
        stamps_s.append(time.time())
        return average


def main() -> None:
    multiprocessing.set_start_method("fork", force=True)  # it starts a pool each round, and this is the quickest way
    Path("config.py").write_text(f"from {__name__} import *\n")
    task = flgo.gen_direct_task_from_file("task", "config.py", overwrite=True)
    option = {"sample": "full", "num_epochs": 1, "train_holdout": 0.0, "no_tqdm": True, "no_log_console": True}
    algorithm = type("fedavg", (), {"Server": Server, "Client": fedavg.Client})
    server = flgo.init(task, algorithm, option | GIVEN["option"])
    server.run()
    Path("flgo_result.json").write_text(json.dumps({"stamps_s": stamps_s, "accuracy": server.test()["accuracy"]}))
