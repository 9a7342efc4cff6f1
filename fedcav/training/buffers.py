"""The tensors that a network holds besides its parameters and its normalisation layers' running statistics."""

import torch
from torch import Tensor, nn

from fedcav.errors import InputError

_INFINITY_AS_SENT = 2.0**100  # a vector with a true infinity is rejected, and this can still be summed in float32
_ROUNDING_OF_A_MEAN = 1e-6


class Buffer:
    """One registered buffer, which the network may change in place or replace with another tensor."""

    def __init__(self, network: nn.Module, name: str) -> None:
        path, _, self._key = name.rpartition(".")
        self.name = name
        self._owner = network.get_submodule(path)
        self._home: Tensor | None = self._owner._buffers[self._key]
        self._first = None if self._home is None else self._home.detach().clone()
        if self._home is not None:
            self._home.data = self._home.data.clone()  # an expanded view could not be written to

    @property
    def is_saved(self) -> bool:
        """Whether it is in the state dictionary."""
        return self._key not in self._owner._non_persistent_buffers_set

    @torch.no_grad()
    def reset(self) -> None:
        """Give it the value that it was built with."""
        if self._home is not None and self._first is not None:
            self._home.resize_(self._first.shape).copy_(self._first)
        self._owner._buffers[self._key] = self._home

    def refuse_new_shape(self) -> None:
        shapes = [None if one is None else tuple(one.shape) for one in (self._first, self._owner._buffers[self._key])]
        if shapes[0] != shapes[1]:
            raise InputError(
                f"model: buffer '{self.name}' went from shape {shapes[0]} to {shapes[1]} in training, so it cannot be "
                "averaged. Register it with its final shape, or with persistent=False if it is only a cache."
            )


class SentBuffer(Buffer):
    """A buffer that travels in a slot of the float32 vector, whatever its own type.

    One that nobody changes comes back exactly as it was built, even if float32 cannot hold it.
    """

    _home: Tensor
    _first: Tensor

    def __init__(self, network: nn.Module, name: str, slot: Tensor) -> None:
        super().__init__(network, name)
        self._slot = slot
        self.gather()
        self._first_as_sent = slot.clone()

    @torch.no_grad()
    def gather(self) -> None:
        """Copy from the network to the slot."""
        self.refuse_new_shape()
        self._slot.copy_(getattr(self._owner, self._key)).clamp_(-_INFINITY_AS_SENT, _INFINITY_AS_SENT)

    @torch.no_grad()
    def spread(self) -> None:
        """Copy from the slot to the network, always into the same tensor, which a CUDA graph may have recorded."""
        value = self._slot if self._home.is_floating_point() else self._slot.round()
        is_unchanged = (self._slot - self._first_as_sent).abs() <= _ROUNDING_OF_A_MEAN * self._first_as_sent.abs()
        self._home.copy_(torch.where(is_unchanged, self._first, value.to(self._home.dtype)))
        self._owner._buffers[self._key] = self._home
