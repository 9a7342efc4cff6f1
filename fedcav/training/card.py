"""What a network costs, counted in one forward pass."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from fedcav.layout import Layout
from fedcav.training.network import ModelCard, Network


def count_card(network: Network, layout: Layout, blank_input: Tensor) -> ModelCard:
    """Return the network's card for `blank_input`, a batch of one. The network is left in evaluation mode."""
    module = network.module.eval()
    counter = FlopCounterMode(display=False)
    kept: dict[int, int] = {}
    spared_flops = flops_before = 0

    def keep(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    def enter_frozen(*_: Any) -> None:
        nonlocal flops_before
        flops_before = counter.get_total_flops()

    def leave_frozen(_layer: nn.Module, _inputs: Any, output: Tensor) -> None:
        """Its weights need no gradient; nor does its input, unless something before it is trained."""
        nonlocal spared_flops
        spared_flops += (counter.get_total_flops() - flops_before) * (1 if output.requires_grad else 2)

    with ExitStack() as stack:
        for layer in module.modules():
            if network.is_partly_frozen and isinstance(layer, nn.Conv2d | nn.Linear) and not layer.weight.requires_grad:
                stack.enter_context(layer.register_forward_pre_hook(enter_frozen))
                stack.enter_context(layer.register_forward_hook(leave_frozen))
        with counter, torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            output = network.forward(blank_input)
    held = dict([*module.named_parameters(), *module.named_buffers()])
    sent = {info.name for info in layout.tensors}
    for tensor in held.values():
        kept.pop(tensor.untyped_storage().data_ptr(), None)
    flops = counter.get_total_flops()
    return ModelCard(
        layout.tensors,
        forward_flops=float(flops),
        activation_bytes=sum(kept.values()),
        classes=network.class_count,
        feature_channels=network.feature_channels(output),
        backward_passes=2 - spared_flops / max(flops, 1),
        frozen_values=sum(one.numel() for name, one in held.items() if one.is_floating_point() and name not in sent),
        notes=list(network.notes),
    )
