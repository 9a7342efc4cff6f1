"""A middle tier passes on its sound updates alone, with their images and their loss."""

import pytest

from support import ROOT, run_here

ONE_EACH = {"name": "hierarchical", "tier": "makers", "makers": 4, "edge_rounds": 1}


@pytest.mark.parametrize("algorithm", ["fedavg", f"{ROOT}/examples/plugins/algorithm.py:LowLoss"])
def test_a_group_for_each_vehicle_is_the_flat_run_even_when_updates_are_rejected(dataset, algorithm):
    scenario = {
        "data": {"source": dataset, "partition": {"shares": [1, 2, 2, 3]}},
        "network": "ideal",
        "fleet": {"faults": {"share": 0.25, "kind": "nan"}},
        "train": {"imgsz": 64, "max_images": 12},
        "federation": {"rounds": 1, "algorithm": algorithm},
    }
    flat, tiered = (run_here(scenario, {"federation.mode": mode}) for mode in ("sync", ONE_EACH))
    assert tiered.summary["outcomes"] == {"aggregated": 3, "rejected": 1}
    assert list(tiered.results["updates"]) == [0, 3]
    assert tiered.summary["weights_sha256"] == flat.summary["weights_sha256"]
