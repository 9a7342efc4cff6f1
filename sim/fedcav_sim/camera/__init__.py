"""Synthetic labelled frames: what a vehicle's forward camera sees of the trace around it."""
