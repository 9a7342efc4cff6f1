"""Image classification."""

from fedcav.tasks.classification.task import Classification

__all__ = ["Classification"]
