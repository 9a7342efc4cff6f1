"""Which site's model a vehicle starts from, and into which its update goes."""

import pytest

from fedcav.runtime.backend import NoTraining
from support import CLEAR, MEGABYTE_MODEL, slow_box, standing, timeline


class Averages(NoTraining):
    """Notes each site's average: its vehicles, the models that they started from, and the model that it made."""

    def __init__(self):
        super().__init__(MEGABYTE_MODEL, 3)
        self.made = []

    def average(self, current, jobs):
        model = super().average(current, jobs)
        self.made.append(({job.spec.client: job.base for job in jobs}, model))
        return model


@pytest.mark.parametrize(("upload_to", "groups"), [("first", [{0, 2}, {1}]), ("current", [{0}, {1, 2}])])
def test_a_vehicle_that_changes_site_while_it_trains(dataset, upload_to, groups):
    crossing = standing(0, until_s=3) | dict.fromkeys(range(3, 100), (2000, 0))
    overrides = {
        "network": {"measured": None, "cell": "off", "rsu": {"sites": [[0, 10], [2000, 10]]}} | CLEAR,
        "fleet.profiles.box.step_overhead_s": 5,
        "federation.period_s": 40,
        "federation.mode": {"name": "hierarchical", "edge_rounds": 3, "upload_to": upload_to},
    }
    backend = Averages()
    timeline(slow_box(dataset), overrides, [standing(0), standing(2000), crossing], backend).advance(79)
    first, second = backend.made[:2], backend.made[2:]
    assert sorted((set(bases) for bases, _ in first), key=min) == groups
    made_with = {vehicle: model for bases, model in first for vehicle in bases}
    starts = {vehicle: base for bases, _ in second for vehicle, base in bases.items()}
    assert starts[0] is made_with[0]
    assert starts[1] is starts[2] is made_with[1]
