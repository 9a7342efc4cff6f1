"""Whole Flower apps on the simulated network and clock. Flower itself is imported only when an app is run."""

import fedcav.flower  # noqa: F401  (it must come before any import of flwr)
