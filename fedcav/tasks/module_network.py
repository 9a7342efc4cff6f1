"""A user's torch module and loss function, as a network that the trainer can train."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from fedcav.errors import InputError
from fedcav.layout import Part
from fedcav.settings import TrainSettings
from fedcav.training.network import AnyBatch, Network


class ModuleNetwork(Network):
    """The network of a `SupervisedTask`. Its last layer with weights is the `classifier`, the rest the `backbone`."""

    def __init__(self, task_name: str, module: nn.Module, mean_loss: Callable[[Tensor, Tensor], Tensor]) -> None:
        self._task_name = task_name
        self._mean_loss = mean_loss
        names = [name for name, _ in module.named_parameters()] if isinstance(module, nn.Module) else []
        if not names:
            raise self._refusal("build() should return a torch module that has parameters", module)
        self.module = module
        self._last_layer = names[-1].rpartition(".")[0]
        has_kernels = any(nn.parameter.is_lazy(tensor) or tensor.ndim == 4 for tensor in module.parameters())
        self._views = _ViewsOfAnyLayout if has_kernels else nullcontext

    def part_of(self, name: str) -> Part:
        return "classifier" if name.rpartition(".")[0] == self._last_layer else "backbone"

    def collate(
        self, examples: Sequence[Any], settings: TrainSettings, rng: np.random.Generator
    ) -> tuple[np.ndarray, ...]:
        return _stacked(examples)

    def training_batch(self, *collated: Tensor) -> AnyBatch:
        inputs, targets = collated
        return inputs.float(), targets

    def plain_batch(self, examples: Sequence[Any], device: torch.device) -> AnyBatch:
        return self.training_batch(*(torch.from_numpy(array).to(device) for array in _stacked(examples)))

    def forward(self, inputs: Tensor) -> Tensor:
        with self._views():
            outputs = self.module(inputs)
        if not (isinstance(outputs, Tensor) and outputs.shape[:1] == inputs.shape[:1]):
            raise self._refusal("its module should return one tensor, with a row for each input", outputs)
        return outputs.float()

    def loss(self, output: Tensor, batch: AnyBatch, progress: Tensor) -> Tensor:
        with self._views():
            loss = self._mean_loss(output, batch[1])
        if not (isinstance(loss, Tensor) and loss.ndim == 0 and loss.requires_grad == output.requires_grad):
            raise self._refusal("loss() should return a scalar tensor that depends on the outputs", loss)
        return loss * len(output)

    def predict(self, inputs: Tensor) -> list[np.ndarray]:
        return list(self.forward(inputs).cpu().numpy())

    def export(self, path: Path, imgsz: int) -> None:
        state = self.module.state_dict()
        torch.save({name: tensor.cpu().contiguous().clone() for name, tensor in state.items()}, path)

    def _refusal(self, rule: str, found: object) -> InputError:
        described = f"a tensor of shape {tuple(found.shape)}" if isinstance(found, Tensor) else f"{found!r:.80}"
        return InputError(f"task: '{self._task_name}': {rule}, not {described}")


class _ViewsOfAnyLayout(TorchFunctionMode):
    """Training keeps kernels channels last, and so their feature maps. Where `view` fails on one, it gets a copy."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            return func(*args, **kwargs or {})
        except RuntimeError:
            if func not in (Tensor.view, Tensor.view_as):
                raise
        return func(args[0].contiguous(), *args[1:], **kwargs or {})


def _stacked(examples: Sequence[Any]) -> tuple[np.ndarray, ...]:
    return tuple(np.stack(column) for column in zip(*examples, strict=True))
