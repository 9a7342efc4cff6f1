"""The Python API: one module for each command, and what they share."""
