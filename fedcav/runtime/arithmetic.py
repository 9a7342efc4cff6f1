"""The kind of device and the precision that training would use on this machine."""

from collections.abc import Sequence

lazy import torch

from fedcav.errors import InputError
lazy from fedcav.training.step import resolve_precision


def resolve_arithmetic(devices: Sequence[str], precision: str) -> dict[str, str]:
    """`device` and `precision`, as a run's summary gives them. It imports torch, so a worker calls it."""
    try:
        found = [torch.device(name) for name in devices]
    except RuntimeError as error:
        raise InputError(f"device '{devices[0]}' cannot be used: {str(error).splitlines()[0]}") from None
    precisions = {resolve_precision(precision, device) for device in found}
    return {"device": found[0].type, "precision": ",".join(sorted(precisions))}
