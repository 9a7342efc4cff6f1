"""The size and cost of the built-in classifiers, worked out layer by layer for an install without torch."""

from dataclasses import dataclass, field

from fedcav.layout import Kind, TensorInfo, in_vector_order
from fedcav.training.network import ModelCard

POOLED_SIDE = 4
HIDDEN_UNITS = 128
"""With `POOLED_SIDE`, the shape of the small CNN's first linear layer."""
NORM_GROUPS = 2  # as Hsieh et al. (2020) have it
LARGEST_SMALL_PX = 64
"""Up to this size, images keep their resolution through the stem of torchvision's ResNets."""
BLOCKS_OF_DEPTH = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}
"""The blocks in each stage of torchvision's ResNets."""


@dataclass(eq=False)
class _Maps:
    """A square feature map of one image. Two are equal only if they are one tensor."""

    channels: int
    side: int


@dataclass
class _Tally:
    """Follows an image through a network. Each layer notes its weights, its FLOPs and what its backward pass needs."""

    norm_kind: str
    tensors: list[TensorInfo] = field(default_factory=list)
    flops: int = 0
    kept: set[_Maps] = field(default_factory=set)

    def convolve(self, name: str, x: _Maps, channels: int, size: int, stride: int = 1, bias: bool = False) -> _Maps:
        side = -(-x.side // stride)
        self._add(f"{name}.weight", (channels, x.channels, size, size), "kernel")
        if bias:
            self._add(f"{name}.bias", (channels,), "bias")
        self.flops += 2 * channels * x.channels * (size * side) ** 2
        self.kept.add(x)
        return _Maps(channels, side)

    def normalise(self, name: str, x: _Maps) -> _Maps:
        if self.norm_kind == "none":
            return x
        is_batch = self.norm_kind == "batch"
        for key in ("weight", "bias"):
            self._add(f"{name}.{key}", (x.channels,), "norm" if is_batch else "bias")
        for key in ("running_mean", "running_var") if is_batch else ():
            self._add(f"{name}.{key}", (x.channels,), "statistic")
        self.kept |= {x} if is_batch else {x, _Maps(2 * NORM_GROUPS, 1)}
        return _Maps(x.channels, x.side)

    def relu(self, x: _Maps) -> _Maps:
        self.kept.add(y := _Maps(x.channels, x.side))
        return y

    def halve(self, x: _Maps) -> _Maps:
        """Max pooling, which keeps the place of each maximum in eight bytes."""
        side = -(-x.side // 2)
        self.kept |= {x, _Maps(2 * x.channels, side)}
        return _Maps(x.channels, side)

    def linear(self, name: str, x: _Maps, units: int) -> _Maps:
        self._add(f"{name}.weight", (units, inputs := x.channels * x.side**2), "kernel")
        self._add(f"{name}.bias", (units,), "bias")
        self.flops += 2 * units * inputs
        self.kept.add(x)
        return _Maps(units, 1)

    def card(self, features: _Maps, classes: int) -> ModelCard:
        """Return the card of the network so far, with a last layer that reads these features."""
        self.linear("fc", features, classes)
        parameters = in_vector_order(tensor for tensor in self.tensors if tensor.kind != "statistic")
        tensors = (*parameters, *(tensor for tensor in self.tensors if tensor.kind == "statistic"))
        kept_bytes = sum(4 * maps.channels * maps.side**2 for maps in self.kept)
        return ModelCard(tensors, float(self.flops), kept_bytes, classes, features.channels, notes=[])

    def _add(self, name: str, shape: tuple[int, ...], kind: Kind) -> None:
        self.tensors.append(TensorInfo(name, shape, kind, "classifier" if name.startswith("fc.") else "backbone"))


def cnn_card(channels: int, classes: int, width: int, norm: str, side_px: int) -> ModelCard:
    """Return the card of `modules.cnn` for images of this size."""
    tally = _Tally(norm)
    x = _Maps(channels, side_px)
    for stage, outputs in enumerate((width, 2 * width, 4 * width), 1):
        x = tally.convolve(f"conv{stage}", x, outputs, 3, bias=norm == "none")
        x = tally.relu(tally.halve(tally.normalise(f"norm{stage}", x)))
    return tally.card(tally.relu(tally.linear("hidden", _Maps(x.channels, POOLED_SIDE), HIDDEN_UNITS)), classes)


def resnet_card(depth: int, classes: int, channels: int, built_px: int, norm: str, side_px: int) -> ModelCard:
    """Return the card of `modules.resnet`, built for one size of image, for images of `side_px`."""
    tally = _Tally(norm)
    width = 64 if depth in BLOCKS_OF_DEPTH else 16
    has_wide_stem = depth in BLOCKS_OF_DEPTH and built_px > LARGEST_SMALL_PX
    x = tally.convolve("conv1", _Maps(channels, side_px), width, *((7, 2) if has_wide_stem else (3, 1)))
    x = tally.relu(tally.normalise("bn1", x))
    x = tally.halve(x) if has_wide_stem else x
    for stage, blocks in enumerate(BLOCKS_OF_DEPTH.get(depth, [(depth - 2) // 6] * 3)):
        for block in range(blocks):
            name = f"layer{stage + 1}.{block}"
            stride = 2 if stage and not block else 1
            inner = width << stage
            convolutions = [(inner, 3, stride), (inner, 3, 1)]
            if depth in BLOCKS_OF_DEPTH and depth >= 50:
                convolutions = [(inner, 1, 1), (inner, 3, stride), (4 * inner, 1, 1)]
            y = x
            for number, shape in enumerate(convolutions, 1):
                y = tally.relu(tally.normalise(f"{name}.bn{number}", tally.convolve(f"{name}.conv{number}", y, *shape)))
            if y.channels != x.channels:
                shortcut = tally.convolve(f"{name}.downsample.0", x, y.channels, 1, stride)
                tally.normalise(f"{name}.downsample.1", shortcut)
            x = y
    return tally.card(_Maps(x.channels, 1), classes)
