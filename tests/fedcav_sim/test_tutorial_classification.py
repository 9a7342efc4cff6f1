import re
from pathlib import Path

from classification_support import write_class_folders
from fedcav_sim.scenario.grid import plan_sweep
from support import ROOT, run_here


def test_the_tutorials_blocks_make_a_sweep_in_which_equal_finish_makes_more_rounds():
    tutorial = (ROOT / "docs" / "tutorials" / "classification.md").read_text("utf-8")
    Path("paper.yaml").write_text(re.findall(r"```yaml\n(.*?)```", tutorial, re.DOTALL)[0].replace("???", "cifar10"))
    write_class_folders(Path("cifar10"), (("train", 28), ("test", 4)), 32)
    assert len(plan_sweep("paper.yaml", None, None, ["small"]).cells) == 6

    def rounds(allocation):
        overrides = {"duration_s": 150, "traffic.horizon_s": 0, "federation.allocation": allocation}
        return run_here("paper.yaml", overrides, train=False).results["version"].max()

    assert rounds("equal_finish") > rounds("equal") > 5
    results = run_here("paper.yaml", {"duration_s": 150, "traffic.horizon_s": 0, "federation.rounds": 1}).results
    assert results["updates"].tolist() == [0, 8] and results["accuracy"].between(0, 1).all()
