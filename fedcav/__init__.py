"""Federated object detection. Nothing here knows of a clock, a road or a radio."""

__version__ = "0.1.0"
