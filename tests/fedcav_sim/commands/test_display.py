"""What `run` ends with in the terminal."""

from pathlib import Path

import pytest

from fedcav_sim.cli.display import print_summary
from report_support import write_run


@pytest.mark.parametrize(("images", "words"), [(0, "The run took"), (1200, "1,200 images trained in")])
def test_only_a_run_that_trained_counts_its_images(capsys, images, words):
    results = write_run(Path("run"))
    results.summary.update(images_trained=images, wall_time_s=75)
    print_summary(results)
    assert capsys.readouterr().out.splitlines()[-2] == f"{words} 1 min 15 s on this machine."
