"""The torch modules of the built-in classifiers."""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial

from torch import Tensor, nn
from torch.nn import functional
lazy from torchvision.models import get_model
lazy from torchvision.models.resnet import BasicBlock

from fedcav.classifiers.cards import BLOCKS_OF_DEPTH, HIDDEN_UNITS, LARGEST_SMALL_PX, NORM_GROUPS, POOLED_SIDE

_NORMS: dict[str, Callable[[int], nn.Module]] = {
    "batch": nn.BatchNorm2d,
    "group": partial(nn.GroupNorm, NORM_GROUPS),
    "none": nn.Identity,
}


def cnn(channels: int, classes: int, width: int, norm: str) -> nn.Module:
    """Return the small CNN."""
    layers = OrderedDict[str, nn.Module]()
    for stage, outputs in enumerate((width, 2 * width, 4 * width), 1):
        layers[f"conv{stage}"] = nn.Conv2d(channels, outputs, 3, padding=1, bias=norm == "none")
        layers[f"norm{stage}"] = _NORMS[norm](outputs)
        layers[f"pool{stage}"] = nn.MaxPool2d(2, ceil_mode=True)
        layers[f"relu{stage}"] = nn.ReLU()  # after the pooling it has the same effect, for a quarter of the work
        channels = outputs
    layers["flatten"] = _Pooled(POOLED_SIDE)
    layers["hidden"] = nn.Linear(channels * POOLED_SIDE**2, HIDDEN_UNITS)
    layers["relu"] = nn.ReLU()
    layers["fc"] = nn.Linear(HIDDEN_UNITS, classes)
    return nn.Sequential(layers)


def resnet(depth: int, classes: int, channels: int, side_px: int, norm: str) -> nn.Module:
    """Return a ResNet. For small images torchvision's stem, which would quarter their side, is one 3×3 convolution."""
    if depth not in BLOCKS_OF_DEPTH:
        return _narrow_resnet((depth - 2) // 6, classes, channels, _NORMS[norm])
    module = get_model(f"resnet{depth}", weights=None, num_classes=classes, norm_layer=_NORMS[norm])
    if side_px <= LARGEST_SMALL_PX:
        module.conv1 = nn.Conv2d(channels, 64, 3, padding=1, bias=False)
        module.maxpool = nn.Identity()
    else:
        module.conv1 = nn.Conv2d(channels, 64, 7, stride=2, padding=3, bias=False)
    nn.init.kaiming_normal_(module.conv1.weight, mode="fan_out", nonlinearity="relu")
    return module


def _narrow_resnet(blocks: int, classes: int, channels: int, norm: Callable[[int], nn.Module]) -> nn.Module:
    """Three stages of 16, 32 and 64 channels. A shortcut that changes shape is a 1×1 convolution."""
    layers = OrderedDict(conv1=nn.Conv2d(channels, 16, 3, padding=1, bias=False), bn1=norm(16), relu=nn.ReLU())
    for stage, width in enumerate((16, 32, 64), 1):
        first = BasicBlock(width, width, norm_layer=norm) if stage == 1 else _halving_block(width, norm)
        rest = [BasicBlock(width, width, norm_layer=norm) for _ in range(blocks - 1)]
        layers[f"layer{stage}"] = nn.Sequential(first, *rest)
    layers |= {"flatten": _Pooled(1), "fc": nn.Linear(64, classes)}
    module = nn.Sequential(layers)
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return module


def _halving_block(width: int, norm: Callable[[int], nn.Module]) -> nn.Module:
    shortcut = nn.Sequential(nn.Conv2d(width // 2, width, 1, stride=2, bias=False), norm(width))
    return BasicBlock(width // 2, width, 2, shortcut, norm_layer=norm)


class _Pooled(nn.Module):
    """Averages a feature map of any size to a square of this side, and flattens it."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.shape = (side, side)

    def forward(self, maps: Tensor) -> Tensor:
        return (maps if maps.shape[2:] == self.shape else functional.adaptive_avg_pool2d(maps, self.shape)).flatten(1)
