"""The commands and code of the manual and the README, run in quick forms."""

import json
import re
from pathlib import Path

import pytest

from fedcav_sim import InputError
from manual_support.blocks import PAGES, Block, blocks_of
from manual_support.quick_forms import make_agents_quick, make_quick, skip_training_in_sweeps
from manual_support.reader import Reader
from manual_support.stand_ins import Datasets, write_osm
from support import ROOT


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    return Datasets(tmp_path_factory.mktemp("datasets"))


@pytest.fixture(autouse=True)
def _readers_folder(no_collection):
    write_osm(Path("city.osm"))
    Path("examples").symlink_to(ROOT / "examples")
    Path("board").mkdir()
    Path("board/device.yaml").write_text("{tflops: 0.5, power_w: 10}")  # as `profile` would have written it


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)])
def test_the_examples_of_a_page_work(page, datasets, monkeypatch, request, record_property):
    blocks = blocks_of(page)
    code = "".join(block.text for block in blocks)
    if is_tutorial := page.startswith("docs/tutorials/"):
        make_quick(monkeypatch, most_cells=4, trials=2)
    else:
        make_quick(monkeypatch, most_cells=2, trials=1)
        request.getfixturevalue("bare_runs")
        if not re.search(r"sim.report|\.comparison|algorithm=\S*\.py:", code):  # which read scores, or need training
            skip_training_in_sweeps(monkeypatch)
    if re.search("stable_baselines3|make_vec", code):
        make_agents_quick(monkeypatch)
    reader = Reader(page, datasets)
    reader.follow(blocks)
    record_property("blocks", dict(reader.counts))
    if is_tutorial:
        summaries = [json.loads(file.read_text()) for file in Path().glob("**/summary.json")]
        assert any(summary.get("images_trained") for summary in summaries)


@pytest.mark.parametrize(
    ("language", "text", "error"),
    [
        ("sh", "fedcav-sim run urban_rush fleet.sise=3", InputError),
        ("sh", "fedcav-sim run urban_rush fleet.sise=3 --device cuda", InputError),
        ("sh", "fedcav-sim sweep urban_rush fleet.size=5,0,10", InputError),
        ("sh", "make manual", AssertionError),
        ("sh", "wget city.osm", AssertionError),
        ("yaml", "train: {epochs: 100000}", InputError),
        ("python", "import fedcav_sim\nfedcav_sim.run('urban_rush', trian=False)", TypeError),
        ("", "fedcav-sim list", AssertionError),
    ],
)
def test_a_wrong_example_is_caught(language, text, error, datasets, monkeypatch):
    make_quick(monkeypatch, most_cells=2, trials=1)
    with pytest.raises(error):
        Reader("page.md", datasets).follow([Block(language, text, 1)])
