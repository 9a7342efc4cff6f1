"""Where training jobs run: the backend, its workers, and the files that let a run resume."""
