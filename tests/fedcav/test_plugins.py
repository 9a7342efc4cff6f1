"""A user's own classes: where they may live, and what a mistake in one looks like."""

import sys

import pytest

import fedcav_sim
from fedcav_sim.engine.selectors import Selector
from support import cli

FEW = """
from fedcav_sim.engine.selectors import Selector
from helper import Base, limit

class Few(Base):
    def select(self, candidates, count):
        return candidates.best(candidates.luck, limit() * self.times)
"""
HELPER = """
import sizes
from fedcav_sim.engine.selectors import Selector

class Base(Selector):
    times: int = 1

def limit():
    return sizes.MOST
"""


@pytest.fixture
def scenario(dataset):
    return {"data": {"source": str(dataset)}, "network": "ideal", "fleet": {"size": 4}, "federation": {"rounds": 2}}


def test_modules_beside_a_plug_in_are_imported_sent_to_workers_and_hashed(scenario, tmp_path):
    for name, text in {"few": FEW, "helper": HELPER}.items():
        (tmp_path / f"{name}.py").write_text(text)
    name, out, updates = f"{tmp_path}/few.py:Few", tmp_path / "out", []
    for most in (3, 1):
        (tmp_path / "sizes.py").write_text(f"MOST = {most}")
        done = fedcav_sim.sweep(scenario, {"federation.selection": name}, out=out, train=False, workers=1)
        assert (done.ran, done.failed) == (1, [])
        updates.append(len(fedcav_sim.load_results(done.cells[0].folder).attempts))
    assert updates == [6, 2]
    assert "helper" not in sys.modules and not (tmp_path / "__pycache__").exists()
    assert "1 run" in done._repr_html_() and "<table" in done._repr_html_()


def test_a_class_that_has_no_file_is_refused_with_the_way_to_give_it_one(scenario):
    class Mine(Selector):
        def select(self, candidates, count):
            return []

    for given in (Mine, Mine(), Mine(name="random")):
        with pytest.raises(fedcav_sim.InputError, match="%%writefile"):
            fedcav_sim.load_scenario(scenario, {"federation.selection": given})


def test_a_mistake_in_a_plug_in_is_one_line_that_names_its_place(dataset, tmp_path):
    (tmp_path / "few.py").write_text(FEW.replace("from helper import Base, limit", "").replace("Base", "Selector"))
    keys = [f"data.source={dataset}", "federation.selection=few.py:Few", "fleet.size=4"]
    done = cli("run", "kitti_fedavg", *keys, "--no-train", check=False, cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1] == f"Error: {tmp_path}/few.py, line 7: NameError: name 'limit' is not defined"
