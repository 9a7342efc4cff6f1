"""A torch module that classifies images, as a network that the trainer can train."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fedcav.data.augment import as_images, render
from fedcav.data.classification.augment import Batch, plan
from fedcav.data.classification.stored import Labelled
from fedcav.errors import InputError
from fedcav.layout import Part
from fedcav.plugins import place_in_a_plugin
from fedcav.settings import TrainSettings
from fedcav.training.network import Network


class Output(NamedTuple):
    """What a classifier's forward pass gives."""

    scores: Tensor
    """Batch × classes: the logits."""
    features: Tensor
    """Batch × channels: what the last layer read."""

    @property
    def maps(self) -> list[Tensor]:
        """The features as one map of a single cell, for methods that read a detector's maps too."""
        return [self.features[..., None, None]]


class ClassifierNetwork(Network):
    """An image classifier. The last layer with a kernel that it runs is the `classifier`, the rest the `backbone`."""

    steps_on_mean = True

    def __init__(self, name: str, module: nn.Module, classes: int, mean: list[float], std: list[float]) -> None:
        self.module = module
        self.class_count = classes
        self.has_fixed_shapes = name.isalnum()  # only a built-in one is known never to read a value back
        self.notes: list[str] = []
        self._name = name
        self._moments = (mean, std)
        self._scales: dict[object, list[Tensor]] = {}
        self._last_layer = ""
        self._features: list[Tensor] = []

    def probe(self, blank_images: Tensor) -> None:
        """Check the module's output for these images, and find its last layer."""
        names = {layer: name for name, layer in self.module.named_modules() if _has_kernel(layer)}
        run: list[nn.Module] = []
        hooks = [layer.register_forward_pre_hook(lambda layer, _: run.append(layer)) for layer in names]
        self.module.eval()
        with torch.no_grad():
            scores = self._scores(blank_images)
        for hook in hooks:
            hook.remove()
        if not (isinstance(scores, Tensor) and scores.shape == (len(blank_images), self.class_count) and run):
            found = f"shape {tuple(scores.shape)}" if isinstance(scores, Tensor) else f"{scores!r:.80}"
            raise InputError(
                f"model.name: '{self._name}' should have weights, and return a score for each of {self.class_count} "
                f"classes. For {len(blank_images)} images it returned {found}."
            )
        self._allow_views(blank_images)
        self._last_layer = names[run[-1]]
        run[-1].register_forward_pre_hook(lambda _, inputs: self._features.append(inputs[0]))

    @torch.no_grad()
    def _allow_views(self, blank_images: Tensor) -> None:
        """Training keeps feature maps channels last, on which `view` fails. A module that calls it gets plain ones."""
        module = self.module.to(memory_format=torch.channels_last)
        try:
            module(blank_images.contiguous(memory_format=torch.channels_last))
        except RuntimeError:
            module.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
            for layer in module.modules():
                if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
                    layer.register_forward_hook(lambda _, __, maps: maps.contiguous())

    def load(self, tensors: dict[str, Tensor], label: str) -> None:
        """Take a checkpoint's tensors. The last layer is left as it is if the checkpoint's is for other classes."""
        own = self.module.state_dict()
        tensors = {name if name in own else name.removeprefix("module."): one for name, one in tensors.items()}
        fitting = {name: tensors[name] for name in own if name in tensors and tensors[name].shape == own[name].shape}
        missing = [name for name in own if name not in fitting and not name.endswith("num_batches_tracked")]
        if len(missing) > len(fitting):
            raise InputError(f"model.weights: {label} is not for '{self._name}': it has no fitting {missing[0]}")
        self.module.load_state_dict(fitting, strict=False)
        rest = f" These start at random: {', '.join(missing[:4])}{', ...' * (len(missing) > 4)}." if missing else ""
        self.notes.append(f"The model takes {len(fitting):,} of its {len(own):,} tensors from {label}.{rest}")

    def freeze(self, part: str, has_weights: bool) -> None:
        """Neither train nor send this part."""
        for name, tensor in self.module.named_parameters():
            if self.part_of(name) == part:
                tensor.requires_grad_(False)
        if not any(tensor.requires_grad for tensor in self.module.parameters()):
            raise InputError("model.freeze: nothing is left to train")
        self.frozen_buffers = {name for name, _ in self.module.named_buffers() if self.part_of(name) == part}
        self.is_partly_frozen = True
        self.notes.append(f"The {part} is frozen{'' if has_weights else ', at its random first values'}.")

    def part_of(self, name: str) -> Part:
        return "classifier" if name.rpartition(".")[0] == self._last_layer else "backbone"

    def collate(
        self, examples: Sequence[Labelled], settings: TrainSettings, rng: np.random.Generator
    ) -> tuple[np.ndarray, ...]:
        return plan(examples, settings, rng)

    def training_batch(self, *collated: Tensor) -> Batch:
        pixels, labels, *changes = collated
        return Batch(render(pixels, *changes) if changes else as_images(pixels), labels)

    def plain_batch(self, examples: Sequence[Labelled], device: torch.device) -> Batch:
        return self.training_batch(*(torch.from_numpy(np.array(one)).to(device) for one in zip(*examples, strict=True)))

    def forward(self, images: Tensor) -> Output:
        gain, offset = self._scale(images)
        self._features.clear()
        scores = self._scores(torch.addcmul(offset, images, gain))
        if not isinstance(scores, Tensor):
            raise InputError(f"model.name: '{self._name}' should return one tensor in training, not {scores!r:.80}")
        features = self._features.pop() if self._features else scores
        return Output(scores.float(), features.reshape(len(images), -1))

    def loss(self, output: Output, batch: Batch, progress: Tensor) -> Tensor:
        return functional.cross_entropy(output.scores, batch.labels, reduction="sum")

    def predict(self, images: Tensor) -> list[np.ndarray]:
        return list(self.forward(images).scores.cpu().numpy())

    def export(self, path: Path, imgsz: int) -> None:
        torch.save({name: one.cpu().contiguous().clone() for name, one in self.module.state_dict().items()}, path)

    def feature_channels(self, output: Output) -> int:
        return output.features.shape[1]

    def _scores(self, images: Tensor) -> Any:
        try:
            return self.module(images)
        except torch.OutOfMemoryError:
            raise
        except (AssertionError, RuntimeError, ValueError) as error:
            if images.is_cuda:
                raise
            raise InputError(
                f"model: {place_in_a_plugin(error)}'{self._name}' fails on a batch of shape {tuple(images.shape)}: "
                f"{error} The shape follows train.batch and train.imgsz."
            ) from None

    def _scale(self, images: Tensor) -> list[Tensor]:
        """The gain and the offset that normalise these images.

        They are kept, since a CUDA graph cannot copy from the host. Each is a whole image, which a CPU applies
        several times faster than three numbers.
        """
        if (key := (images.device, images.shape[1:])) not in self._scales:
            channels = images.shape[1]
            mean, std = (np.array(one if len(one) == channels else [fmean(one)] * channels) for one in self._moments)
            per_channel = (torch.tensor(values)[:, None, None] for values in (1 / std, -mean / std))
            self._scales[key] = [torch.empty_like(images[:1]).copy_(values) for values in per_channel]
        return self._scales[key]


def _has_kernel(layer: nn.Module) -> bool:
    parameters = layer.parameters(recurse=False)
    return any(nn.parameter.is_lazy(tensor) or tensor.ndim > 1 for tensor in parameters)
