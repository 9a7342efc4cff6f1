"""Measurements of the host machine. They enter a simulation only through a device profile that a user names."""
