"""The run folder, its tables and its report."""
