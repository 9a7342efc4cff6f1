"""Learning from clients that have no labels."""
