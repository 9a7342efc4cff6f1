"""Object detection: the built-in task."""

from fedcav.tasks.detection.task import Detection

__all__ = ["Detection"]
