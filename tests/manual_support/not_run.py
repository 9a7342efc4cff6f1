"""The examples that the tests only parse and check, each with the reason."""

import re

NOT_RUN = {
    r"^(pip|uv|make|sudo|apt-get|git) |-m venv|/activate": "It installs or builds the project, which needs a network.",
    r"^sphinx-build ": "test_site.py builds the site.",
    r"^python (tools/|examples/learn_selection)": "It repeats a measurement at full size, and has no quick form.",
    r"dask|--scheduler": "It needs a cluster.",
    r"--device (cuda|\d)": "It needs a GPU.",
    r"--gui": "It needs a display.",
    r"weights(=|: )(published|yolo)": "It downloads published weights.",
    r"fedcav.sim.profile": "It times the host, and what it fits depends on the host's load.",
}


def reason_not_to_run(example):
    return next((reason for pattern, reason in NOT_RUN.items() if re.search(pattern, example)), None)
