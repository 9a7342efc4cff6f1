"""The run folder, and statistics on it."""
