"""A stored result is reused only if nothing that made it has changed, and none is lost on the way to the disk."""

import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import fedcav_sim
from fedcav import cache, versions
from fedcav.errors import InputError
from fedcav.runtime.pool import Inline
from fedcav_sim.commands import run as runner
from fedcav_sim.commands import sweep as sweeper
from fedcav_sim.results import folder as run_folder
from support import ROOT, cli, run_here, standing, write_tracks

GATED = """
import pathlib, time
from fedcav_sim.engine.selectors import Selector

class Gated(Selector):
    def select(self, candidates, count):
        pathlib.Path("begun").touch()
        while not pathlib.Path("open").exists():
            time.sleep(0.02)
        return candidates.vehicles[:count]
"""


@pytest.fixture
def tiny(dataset):
    return {
        "data": {"source": str(dataset)},
        "network": "ideal",
        "fleet": {"size": 2},
        "train": {"imgsz": 64, "max_images": 2},
        "federation": {"rounds": 1},
    }


@pytest.fixture
def in_this_process(monkeypatch):
    """Jobs run in a thread, which spares a worker's start and lets them see what a test has patched."""
    monkeypatch.setattr(runner.Options, "open_pool", lambda *_: Inline())


def stop(scenario, out, monkeypatch, **options):
    """Leave a run as a kill just before its end would."""
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(run_folder, "save", lambda *_: 1 / 0)
        run_here(scenario, out=out, **options)


def test_two_inputs_of_one_name_are_told_apart(in_this_process):
    for kind in ("cars", "buses"):
        Path(kind).mkdir()
        Path(kind, "trips.rou.xml").write_text(
            f'<routes><flow id="{kind}" end="40" number="4"><route edges="road"/></flow></routes>'
        )
    lane = '<lane id="road_0" index="0" speed="10" length="200" shape="0,0 200,0"/>'
    ends = '<junction id="a" type="dead_end" x="0" y="0" incLanes="" intLanes=""/>'
    ends += '<junction id="b" type="dead_end" x="200" y="0" incLanes="road_0" intLanes=""/>'
    place = '<location netOffset="0,0" convBoundary="0,0,200,0" origBoundary="0,0,200,0" projParameter="!"/>'
    Path("a.net.xml").write_text(
        f'<net version="1.20">{place}<edge id="road" from="a" to="b">{lane}</edge>{ends}</net>'
    )
    routes = '<route-files value="cars/trips.rou.xml,buses/trips.rou.xml"/>'
    Path("a.sumocfg").write_text(f'<configuration><net-file value="a.net.xml"/>{routes}</configuration>')
    scenario = {"traffic.source": "a.sumocfg", "duration_s": 40, "fleet.size": 1, "network": "ideal"}
    first = fedcav_sim.sweep(scenario, out="s", train=False)
    names = fedcav_sim.load_results(first.cells[0].folder).summary["input_sha256"].keys()
    assert names == {"a.sumocfg", "a.net.xml", "cars/trips.rou.xml", "buses/trips.rou.xml"}
    for kind in ("cars", "buses"):
        routes = Path(kind, "trips.rou.xml")
        routes.write_text(routes.read_text().replace('number="4"', 'number="5"'))
        again = fedcav_sim.sweep(scenario, out="s", train=False)
        assert (again.ran, again.failed) == (1, [])
        assert f"the hash of {kind}/trips.rou.xml: was" in again.notes[0]
    assert fedcav_sim.sweep(scenario, out="s", train=False).ran == 0


def test_a_file_that_a_plug_in_is_given_and_a_library_that_it_imports_are_recorded(tiny):
    Path("mine.py").write_text(
        "import pathlib, jinja2\nfrom fedcav_sim.engine.selectors import Selector\n"
        "class Mine(Selector):\n    table: pathlib.Path\n"
        "    def select(self, candidates, count):\n        return candidates.vehicles[:count]\n"
    )
    Path("table.csv").write_text("1")
    selection = {"name": "mine.py:Mine", "table": "table.csv"}
    summary = run_here(tiny, {"federation.selection": selection}, train=False).summary
    assert summary["input_sha256"].keys() == {"mine.py", "table.csv", "dataset"}
    assert summary["libraries"]["Jinja2"] == importlib.metadata.version("jinja2")


def test_an_edit_to_our_source_retires_cells_and_resumes_and_a_mere_copy_does_not(tiny, monkeypatch, in_this_process):
    Path("tiny.yaml").write_text(json.dumps(tiny))
    fedcav_sim.sweep("tiny.yaml", out="s", train=False)
    stop("tiny.yaml", "stopped", monkeypatch, train=False)
    for package in ("fedcav", "sim/fedcav_sim"):
        shutil.copytree(ROOT / package, Path("copy", Path(package).name))
    copy = {"env": os.environ | {"PYTHONPATH": str(Path("copy").absolute())}}
    command = ("sweep", "tiny.yaml", "--out", "s", "--no-train", "--workers", "1")
    assert "0 run, 1 reused" in cli(*command, **copy).stdout
    with Path("copy/fedcav_sim/engine/protocols/sync.py").open("a") as source:
        source.write("EDITED = True\n")
    printed = cli(*command, **copy).stdout
    assert "1 run, 0 reused" in printed and "the source of fedcav-sim: was" in printed
    assert (
        "the source of fedcav-sim: was" in cli("run", "stopped", "--resume", "--no-train", check=False, **copy).stderr
    )


def test_another_device_or_resolved_precision_retires_cells_and_resumes(tiny, monkeypatch, in_this_process):
    import torch

    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    first = fedcav_sim.sweep(tiny, out="s", device="cpu")
    summary = fedcav_sim.load_results(first.cells[0].folder).summary
    assert (summary["device"], summary["precision"]) == ("cpu", "fp32")
    assert fedcav_sim.sweep(tiny, out="s", device="cpu").ran == 0
    stop(tiny, "stopped", monkeypatch)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": True})
    monkeypatch.setattr(sweeper, "carry_out", lambda *_: 1 / 0)  # that it is tried is enough
    for device, change in (("cpu", "the precision: was fp32, is bf16"), ("meta", "the device: was cpu, is meta")):
        for folder in ("stopped", first.cells[0].folder):
            with pytest.raises(InputError, match=change):
                fedcav_sim.run(folder, resume=True, device=device)
        again = fedcav_sim.sweep(tiny, out="s", device=device, shard=(0, 2))
        assert (again.ran, change in again.notes[0]) == (1, True)


def test_a_run_that_trains_on_the_cpu_leaves_torch_to_its_workers(tiny):
    program = (
        f"import sys, fedcav_sim; fedcav_sim.sweep({tiny!r}, workers=2, device='cpu'); print('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "False\n"


def test_the_key_of_a_cache_entry_covers_imported_source_and_libraries(monkeypatch):
    sources = {
        "__init__.py": "",
        "maker/__init__.py": "",
        "maker/build.py": "lazy from own.near import thing",
        "near.py": "from own.other import far",
        "other/__init__.py": "",
        "other/far.py": "",
        "other/unused.py": "",
    }
    for name, text in sources.items():
        Path("own", name).parent.mkdir(parents=True, exist_ok=True)
        Path("own", name).write_text(text)

    def key():
        return cache.source_sha256.__wrapped__(str(Path("own/maker/build.py").absolute()))

    first = key()
    Path("own/other/unused.py").write_text("x = 1")
    assert key() == first
    Path("own/other/far.py").write_text("x = 1")
    assert (second := key()) != first
    monkeypatch.setitem(versions.library_versions(), "pillow", "0")
    assert key() != second


def test_the_draft_of_a_killed_builder_is_cleared_from_the_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("FEDCAV_CACHE", str(tmp_path))
    (draft := tmp_path / "frames" / f"{'a' * 32}.draft").mkdir(parents=True)
    cache.cached("other", 1, lambda folder: (cache.trim(), (folder / "data").touch()))  # its own draft stays
    assert not draft.exists()


def test_a_sweep_goes_on_in_a_copy_that_has_lost_its_empty_folders(tiny, in_this_process):
    fedcav_sim.sweep(tiny, out="s", train=False)
    Path("s/.sweep").rmdir()
    assert fedcav_sim.sweep(tiny, out="s", train=False).ran == 0


def test_a_target_that_no_run_can_reach_is_refused_before_any_cell_runs(tiny, in_this_process):
    with pytest.raises(InputError, match="at most 1, not 50"):
        fedcav_sim.sweep(tiny, out="s", train=False, target=50)
    assert not Path("s").exists()


def test_seeds_whose_trips_are_generated_are_replicates():
    scenario = {"traffic.source": "highway", "duration_s": 30, "fleet.size": 1, "network": "ideal"}
    folders = [run_here(scenario, {"seed": seed}, train=False).folder for seed in (0, 1)]
    assert fedcav_sim.report(*folders).comparison.keys == []


def test_every_result_is_on_the_disk_before_the_working_files_go(tiny, monkeypatch):
    synced = set()

    def note(descriptor):
        if Path("run/.resume").is_dir():
            synced.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", note)
    folder = run_here(tiny, out="run").folder
    assert (folder / "weights/last.pt").is_file()
    assert [path for path in (Path(), folder, *folder.rglob("*")) if path.stat().st_ino not in synced] == []


def test_a_run_ends_where_open_files_cannot_be_moved_or_removed_as_on_windows(monkeypatch, dataset):
    def refusing(call):
        def guarded(path, *rest, **options):
            place = Path(path).resolve()
            if any(Path(file.path).is_relative_to(place) for file in psutil.Process().open_files()):
                raise PermissionError(13, "in use", str(path))
            return call(path, *rest, **options)

        return guarded

    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    monkeypatch.delattr(os, "symlink")
    scenario = {"traffic.source": write_tracks([standing(0, until_s=9)] * 3), "data.source": dataset, "fleet.size": 1}
    assert list(run_here(scenario, {"network": "ideal"}, "run", train=False).folder.glob(".*")) == []


def start_gated_sweep(scenario):
    """A sweep in a process of its own, whose first cell has begun and waits for a file named `open`."""
    Path("gated.py").write_text(GATED)
    scenario |= {"federation": {"rounds": 1, "selection": "gated.py:Gated"}}
    Path("gated.yaml").write_text(json.dumps(scenario))
    arguments = ["sweep", "gated.yaml", "seed=0,1", "--out", "s", "--no-train", "--workers", "1"]
    process = subprocess.Popen([sys.executable, "-m", "fedcav_sim", *arguments], stdout=subprocess.PIPE, text=True)
    while not Path("begun").exists():
        assert process.poll() is None
        time.sleep(0.02)
    return process


def test_two_sweeps_into_one_folder_share_the_cells(tiny, in_this_process, monkeypatch):
    def open_the_gate_and_run(*arguments):
        ours.append(arguments[1].name)
        Path("open").touch()
        return runner.carry_out(*arguments)

    ours = []
    monkeypatch.setattr(sweeper, "carry_out", open_the_gate_and_run)
    with start_gated_sweep(tiny) as other:
        try:
            done = fedcav_sim.sweep("gated.yaml", ["seed=0,1"], out="s", train=False)
        finally:
            Path("open").touch()
        assert "1 run, 1 reused, 0 failed" in other.communicate()[0]
    assert (done.ran, done.failed, ours) == (1, [], [done.cells[1].folder.name])
    assert done.comparison.runs["status"].tolist() == ["done", "done"]
    assert list(Path("s/.sweep").iterdir()) == []


def test_a_killed_sweep_leaves_no_folder_and_the_next_clears_its_locks(tiny, in_this_process):
    with start_gated_sweep(tiny) as killed:
        workers = psutil.Process(killed.pid).children(recursive=True)
        killed.kill()
        for worker in workers:
            with suppress(psutil.NoSuchProcess):
                worker.kill()
    assert not any(path.is_dir() for path in Path("s/.sweep").iterdir())
    Path("open").touch()
    assert fedcav_sim.sweep("gated.yaml", ["seed=0,1"], out="s", train=False).failed == []
    assert [path.as_posix() for path in Path("s").rglob(".*")] == ["s/.sweep"]
    assert list(Path("s/.sweep").iterdir()) == []


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
def test_under_a_limit_on_addresses_a_run_ends_with_its_report(tiny):
    import resource

    Path("tiny.yaml").write_text(json.dumps(tiny))
    run_here(tiny, train=False)  # measures the model, which takes seconds
    shutil.copytree(cache.cache_folder() / "models", "cache/models")
    limited = {
        "env": os.environ | {"FEDCAV_CACHE": "cache"},
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (16 * 2**30,) * 2),
    }
    cli("run", "tiny.yaml", "--no-train", "--out", "run", **limited)
    assert 'id="no-charts"' in Path("run/report.html").read_text()
    assert list(Path("run").glob(".*")) == []
    shutil.copytree(cache.cache_folder() / "vega", "cache/vega", dirs_exist_ok=True)  # as a login node leaves it
    refused = cli("report", "run", "--figures", check=False, **limited)
    assert (refused.returncode, "ulimit -v" in refused.stderr, "Traceback" in refused.stderr) == (1, True, False)
    assert 'id="no-charts"' not in Path("run/report.html").read_text()
