"""The timeline, in SimPy: vehicles, transfers, attempts, protocols and selection."""
