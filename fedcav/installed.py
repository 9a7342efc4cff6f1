"""Whether this install can train. The light one has no PyTorch, and simulates timelines alone."""

from importlib.util import find_spec

from fedcav.errors import InputError

TRAINING_LIBRARIES = ("torch", "torchvision", "ultralytics")
_INSTALL = "pip install 'fedcav-sim[train]'"


def can_train() -> bool:
    """Return whether all of `TRAINING_LIBRARIES` are installed. None is imported for this."""
    return all(map(find_spec, TRAINING_LIBRARIES))


def needs_training_libraries(subject: str, way_round: str = "") -> str:
    """Return the message for a `subject` that this install cannot do. `way_round` is what the user may do instead."""
    remedy = f"{way_round}, or run" if way_round else "Run"
    return f"{subject} needs PyTorch and Ultralytics, which this install lacks. {remedy}: {_INSTALL}"


def require_training_libraries(subject: str, way_round: str = "") -> None:
    """Raise an `InputError` with that message, unless this install can train."""
    if not can_train():
        raise InputError(needs_training_libraries(subject, way_round))
