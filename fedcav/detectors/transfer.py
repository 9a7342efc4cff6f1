"""A new detector takes a checkpoint's tensors by name and shape, and some of its layers are frozen."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from fedcav.data.vocabulary import class_name
from fedcav.detectors.checkpoints import Checkpoint
from fedcav.detectors.detector import Detector
from fedcav.errors import InputError
from fedcav.layout import Part

_LEAST_SHARE_OF_BACKBONE = 0.5  # of its kernels; between families, a third can match by chance
_OTHER_SHAPE = "their shapes differ"


@torch.no_grad()
def transfer(
    checkpoint: Checkpoint, label: str, detector: Detector, model: str, classes: list[str]
) -> tuple[set[str], list[str]]:
    """Load a checkpoint. Returns the names of the tensors that it supplied, whole or in part, and notes on the rest."""
    theirs = {detector.own_name(name): tensor for name, tensor in checkpoint.tensors.items() if not _is_counter(name)}
    ours = _tensors(detector)
    rows = _shared_rows(checkpoint.classes, classes)
    loaded: set[str] = set()
    supplied: set[str] = set()
    left: dict[str, list[str]] = defaultdict(list)
    example = ""
    for name, (tensor, aliases) in ours.items():
        found = [theirs.pop(alias) for alias in aliases if alias in theirs]
        if not all(one.isfinite().all() or torch.equal(one, tensor) for one in found):
            raise InputError(f"model.weights: in {label}, tensor '{name}' holds inf or NaN")
        if not all(torch.equal(found[0], other) for other in found[1:]):
            raise InputError(f"model.weights: {model} shares '{name}' between layers, but {label} has one for each")
        if not found:
            left["the checkpoint lacks them"].append(name)
        elif rows is not None and detector.part_of(name) == "classifier" and _has_rows(found[0], tensor, checkpoint):
            tensor[list(rows)] = found[0][list(rows.values())].to(tensor.dtype)
            if rows:
                supplied.add(name)
            if missing := [own for row, own in enumerate(classes) if row not in rows]:
                left[f"the checkpoint has no class {', '.join(missing)} (any others went by name)"].append(name)
            else:
                loaded.add(name)
        elif found[0].shape != tensor.shape:
            left[_OTHER_SHAPE].append(name)
            example = example or f"'{name}' is {_shape(found[0])} there and {_shape(tensor)} here"
        else:
            tensor.copy_(found[0])
            loaded.add(name)

    sizes = {name: tensor.numel() for name, (tensor, _) in ours.items()}
    if loaded and _has_statistics(ours) and not _has_statistics(checkpoint.tensors):
        raise InputError(
            f"model.weights: {label} has no BatchNorm statistics, so it was fused for inference: its convolutions "
            "have absorbed them, which cannot be undone. Use the checkpoint as training saved it."
        )
    kernels = [name for name, (tensor, _) in ours.items() if tensor.ndim > 1]
    backbone = [name for name in kernels if detector.part_of(name) == "backbone"] or kernels
    share = len(loaded.intersection(backbone)) / len(backbone)
    if share < _LEAST_SHARE_OF_BACKBONE:
        example = example or f"it has '{next(iter(checkpoint.tensors))}' where '{backbone[0]}' is needed"
        raise InputError(
            f"model.weights: {label} is not of {model}: {share:.0%} of the backbone's kernels match by name and shape. "
            f"For one, {example}. Set model.name and its options to those of the checkpoint."
        )
    notes = [
        f"First weights: {len(loaded):,} of {len(ours):,} tensors "
        f"({sum(sizes[name] for name in loaded) / sum(sizes.values()):.1%} of the values) come from {label}."
    ]
    for cause, names in left.items():
        detail = f" ({example})" if cause == _OTHER_SHAPE else ""
        notes.append(f"Not transferred, since {cause}{detail}: {_listed(names, ours)}.")
    if theirs:
        notes.append(f"In {label} but not in {model}: {_listed(theirs, [*ours, *theirs])}.")
    return loaded | supplied, notes


def freeze(detector: Detector, what: int | list[Part]) -> tuple[list[str], str]:
    """Freeze so many layers, or these parts. Returns the names of the frozen parameters, and a note."""
    trained = {name: tensor for name, tensor in detector.module.named_parameters() if tensor.requires_grad}
    buffers = dict(detector.module.named_buffers())
    if isinstance(what, int):
        within = {id(tensor) for layer in detector.layers[:what] for tensor in (*layer.parameters(), *layer.buffers())}
        chosen = [name for name, tensor in (trained | buffers).items() if id(tensor) in within]
    else:
        chosen = [name for name in trained | buffers if detector.part_of(name) in what]
    frozen = [name for name in chosen if name in trained]
    if len(frozen) == len(trained):
        raise InputError(f"model.freeze: leaves nothing to train. The model has {len(detector.layers)} layers.")
    for name in frozen:
        trained[name].requires_grad_(False)
    detector.frozen_buffers = {*detector.frozen_buffers, *(name for name in chosen if name in buffers)}
    values, all_values = (sum(trained[name].numel() for name in names) for names in (frozen, trained))
    return (
        frozen,
        f"{values:,} of {all_values:,} parameters are frozen. Each vehicle is taken to hold them from the start.",
    )


def random_values_note(names: list[str], detector: Detector, rebuilt: Detector) -> list[str]:
    """A note on which of these frozen parameters are random, if any is: those that came out otherwise in `rebuilt`.

    So what a model's own `build` loads is not called random, nor is a constant such as BatchNorm's first scale.
    """
    ours, again = (dict(one.module.named_parameters()) for one in (detector, rebuilt))
    random = [name for name in names if name in again and not torch.equal(ours[name], again[name])]
    constants = {name for name in names if ours[name].ndim < 2}.difference(random)
    return [f"Frozen at random values: {_listed(random, ours.keys() - constants)}."] if random else []


def _tensors(detector: Detector) -> dict[str, tuple[Tensor, list[str]]]:
    """Each one once, with every name that it goes by. BatchNorm's counters are left out."""
    found: dict[int, tuple[Tensor, list[str]]] = {}
    for name, tensor in detector.module.state_dict(keep_vars=True).items():
        if isinstance(tensor, Tensor) and not _is_counter(name):
            found.setdefault(id(tensor), (tensor, []))[1].append(name)
    return {names[0]: (tensor, names) for tensor, names in found.values()}


def _is_counter(name: str) -> bool:
    return name.endswith("num_batches_tracked")


def _shared_rows(theirs: list[str] | None, ours: list[str]) -> dict[int, int] | None:
    """Their row for each of our classes that they have; None if there is nothing to reorder."""
    if theirs is None or theirs == ours:
        return None
    row_of = {spelling(name): row for spelling in (class_name, str) for row, name in enumerate(theirs)}
    found = {row: row_of.get(name, row_of.get(class_name(name))) for row, name in enumerate(ours)}
    return {row: other for row, other in found.items() if other is not None}


def _has_rows(theirs: Tensor, ours: Tensor, checkpoint: Checkpoint) -> bool:
    return theirs.shape == (len(checkpoint.classes or ()), *ours.shape[1:])


def _has_statistics(names: Iterable[str]) -> bool:
    return any(name.endswith("running_var") for name in names)


def _shape(tensor: Tensor) -> str:
    return "×".join(map(str, tensor.shape)) or "a scalar"


def _listed(names: Iterable[str], among: Iterable[str]) -> str:
    """Where every tensor of a module is meant, `module.*` stands for them."""
    names = list(names)
    mixed = {prefix for name in set(among) - set(names) for prefix in _prefixes(name)}
    short = (next((f"{prefix}.*" for prefix in _prefixes(name) if prefix not in mixed), name) for name in names)
    return ", ".join(dict.fromkeys(short))


def _prefixes(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts))]
