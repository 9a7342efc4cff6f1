"""Whatever a plug-in returns is checked where it enters, and the error names the plug-in."""

import pytest

from fedcav.errors import FedcavError, InputError
from support import run_here

BASES = {
    "federation.selection": "from fedcav_sim.engine.selectors import Selector as Base",
    "federation.mode": "from fedcav_sim.engine.protocols.base import Protocol as Base",
    "federation.codec": "from fedcav.codecs import Codec as Base",
    "federation.algorithm": "from fedcav.algorithms import Algorithm as Base",
    "data.partition": "from fedcav.data.partition import Partition as Base",
}
SELECT = "def select(self, candidates, count): "
RUN = "def run(self, engine):\n        yield engine.wait(0)\n        "
DECODED = "def decoded(self, change, *_): return change\n    "
AGGREGATE = "def aggregate(self, current, *_): return current\n    "


def run_with(dataset, tmp_path, key, body, train=False):
    (tmp_path / "mine.py").write_text(f"import sys\n{BASES[key]}\nclass Mine(Base):\n    {body}\n")
    scenario = {"data": {"source": dataset}, "network": "ideal", "fleet": {"size": 2}, "federation": {"rounds": 1}}
    return run_here(scenario, {key: f"{tmp_path}/mine.py:Mine", "train.imgsz": 64}, train=train)


@pytest.mark.parametrize(
    ("key", "body", "cause"),
    [
        ("federation.selection", SELECT + "return None", "not None"),
        ("federation.selection", SELECT + "return [0.5]", "at most 2 different vehicles"),
        ("federation.selection", SELECT + "return candidates.luck > 0", "at most 2 different vehicles"),
        ("federation.selection", SELECT + "return {0: 5}", "Work or None, not 5"),
        ("federation.mode", "def run(self, engine): return None", "should yield the events"),
        ("federation.mode", RUN + "yield None", "only events"),
        ("federation.mode", RUN + "yield engine.wait(-1)", "0 s or more"),
        ("federation.mode", RUN + "engine.aggregate([engine.dispatch(0)])", "have arrived"),
        ("federation.mode", RUN + "engine.aggregate(None)", "have arrived"),
        ("federation.mode", RUN + "a = engine.dispatch(0); yield a.ended; engine.aggregate([a, a])", "only once"),
        ("federation.mode", RUN + "engine.dispatch(0); engine.dispatch(0)", "that is free"),
        ("federation.mode", RUN + "engine.dispatch(-1)", "that is free"),
        ("federation.mode", RUN + "engine.dispatch(0).discard('surplus')", "that has arrived"),
        ("federation.mode", RUN + "engine.dispatch(0).abort('too slow')", "not 'too slow'"),
        ("federation.mode", RUN + "engine.dispatch(0).abort('aggregated')", "other than AGGREGATED"),
        ("federation.mode", RUN + "engine.publish([])", "not all 0"),
        ("federation.mode", RUN + "engine.publish([(engine.backend.latest, -1)])", "0 or more"),
        ("federation.mode", RUN + "yield engine.air.next_step()", "will never happen"),
        ("federation.codec", DECODED + "def change_bytes(self, layout): return -5", "not -5"),
        ("federation.codec", DECODED + "def change_bytes(self, layout): return None", "not None"),
        ("data.partition", "def split(self, *_): return [[0, 1], [1, 2]]", ""),
        ("federation.algorithm", AGGREGATE + "def extra_bytes(self, card): return 0, -1", "0 or more"),
    ],
)
def test_nonsense_on_the_timeline(dataset, tmp_path, key, body, cause):
    with pytest.raises(InputError, match=rf"{key}: .*mine\.py:Mine.*{cause}"):
        run_with(dataset, tmp_path, key, body)


@pytest.mark.parametrize(
    ("key", "body"),
    [
        ("federation.codec", "def decoded(self, *_): return None\n    def change_bytes(self, layout): return 1"),
        ("federation.algorithm", "def aggregate(self, *_): return None"),
    ],
)
def test_nonsense_in_training(dataset, tmp_path, key, body):
    with pytest.raises(FedcavError, match=r"mine\.py:Mine"):
        run_with(dataset, tmp_path, key, body, train=True)


@pytest.mark.parametrize(
    ("key", "body"),
    [
        ("federation.selection", "sys.exit()"),
        ("federation.selection", SELECT + "sys.exit(0)"),
        ("federation.mode", RUN + "sys.exit()"),
        ("data.partition", "def split(self, *_): sys.exit()"),
        ("federation.algorithm", AGGREGATE + "def train(self, job): sys.exit(0)"),
    ],
)
def test_a_plug_in_cannot_end_the_program(dataset, tmp_path, key, body):
    with pytest.raises(InputError, match=r"mine\.py.*(SystemExit|must not end the program)"):
        run_with(dataset, tmp_path, key, body, train="train" in body)
