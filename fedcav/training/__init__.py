"""Jobs, the workers that run them, and the order in which their results become versions."""
