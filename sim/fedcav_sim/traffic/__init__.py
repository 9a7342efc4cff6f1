"""Maps, SUMO, traces, and the fleet that is laid over a trace."""
