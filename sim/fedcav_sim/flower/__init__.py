"""Whole Flower apps on the simulated network and clock. Only `study` and `tables` import without Flower."""

import fedcav.flower  # noqa: F401  (it must come before any import of flwr)
