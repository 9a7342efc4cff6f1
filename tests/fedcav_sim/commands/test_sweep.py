import json
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import pandas as pd
import pytest

import fedcav_sim
from fedcav.cache import cached
from fedcav.errors import InputError
from fedcav_sim.scenario.grid import plan_sweep
from support import cli, run_here


def test_a_sweep_runs_only_what_is_missing_and_never_reuses_a_stale_cell():
    Path("sites.csv").write_text("x,y\n300,300\n")
    grid = ["duration_s=100", "network.rsu.sites=sites.csv", "federation.mode=sync,async"]
    assert "2 cells: 2 run, 0 reused" in cli("sweep", "urban_rush", *grid, "fleet.size=5", "--no-train").stdout
    again = partial(fedcav_sim.sweep, "urban_rush", train=False, workers=1)
    assert again([*grid, "fleet.size=5,9"]).ran == 2
    runs = pd.read_csv("runs/urban_rush-sweep-no-train/runs.csv")
    assert runs[["federation.mode", "fleet.size", "vehicles"]].values.tolist() == [
        [mode, n, n] for mode in ("sync", "async") for n in (5, 9)
    ]
    Path("sites.csv").write_text("x,y\n300,301\n")
    assert again([*grid, "fleet.size=5"]).ran == 2


def test_every_cell_is_validated_before_any_starts():
    with pytest.raises(InputError, match="Did you mean 'async'"):
        fedcav_sim.sweep("urban_rush", {"federation.mode": ["sync", "asinc"]})
    with pytest.raises(InputError, match="9000 is more than"):
        fedcav_sim.sweep("urban_rush", {"duration_s": 100, "fleet.size": [5, 9000]}, workers=1)
    with pytest.raises(InputError, match="each once"):
        fedcav_sim.sweep("urban_rush", ["seed=0,0"])
    assert not Path("runs").exists()


def test_a_cell_that_fails_or_kills_its_worker_stops_no_other_and_shards_add_up():
    Path("mine.py").write_text(
        "import os, multiprocessing\n"
        "from fedcav_sim.engine.selectors import Selector\n"
        "class Mine(Selector):\n"
        "    divisor: int = 1\n"
        "    def select(self, candidates, count):\n"
        "        if self.divisor == 2 and 'Loky' in multiprocessing.current_process().name: os._exit(1)\n"
        "        return candidates.vehicles[: count // self.divisor]\n"
    )
    grid = ["duration_s=100", "federation.selection=mine.py:Mine", "federation.selection.divisor=0,1,2"]
    shard = fedcav_sim.sweep("urban_rush", grid, out="s", train=False, shard=(1, 2), workers=1)
    assert (shard.ran, shard.comparison, Path("s/runs.csv").exists()) == (1, None, False)
    done = cli("sweep", "urban_rush", *grid, "--out", "s", "--no-train", check=False)
    assert (done.returncode, "1 run, 1 reused, 1 failed" in done.stdout) == (1, True)
    assert f"divisor=0: {Path.cwd()}/mine.py, line 7: ZeroDivisionError" in done.stdout


def test_a_file_gives_a_base_variants_and_forms(tmp_path):
    (tmp_path / "study").mkdir()
    (tmp_path / "study/sites.csv").write_text("x,y\n300,300\n")
    (tmp_path / "study/s.yaml").write_text(
        "base: urban_rush\nfleet: {size: 7}\nsweep:\n  grid: {seed: [0, 1]}\n"
        "  variants: {plain: , own: {network.rsu.sites: sites.csv, train.batch: 4}}\n"
        "  forms: {small: {set: {seed: 5, train.batch: 2}}}\n"
    )

    def cells(*given, **options):
        found = [(keys, typed.validate()) for keys, typed in plan_sweep("study/s.yaml", *given, **options).cells]
        assert all((one.fleet.size, one.federation.deadline_s) == (7, 27) for _, one in found)
        return [(*keys.values(), one.seed, one.train.batch) for keys, one in found]

    assert cells() == [("plain", 0, 0, 8), ("plain", 1, 1, 8), ("own", 0, 0, 4), ("own", 1, 1, 4)]
    assert cells(forms=["small"]) == [("plain", 5, 2), ("own", 5, 4)]
    assert cells(["variant=own", "seed=3", "train.batch=6"]) == [("own", 3, 6)]
    for clash in ("train.batch=6,7", "train.batch=6"):
        with pytest.raises(InputError, match="both swept and set"):
            cells([clash])


def test_the_last_form_with_a_target_replaces_the_files(tmp_path):
    forms = "{easy: {target: 0.3}, hard: {target: 0.7}, brief: {set: {duration_s: 60}}}"
    (tmp_path / "s.yaml").write_text(f"base: urban_rush\nsweep: {{target_map50: 0.5, forms: {forms}}}\n")

    def targets(*chosen):
        settings = plan_sweep("s.yaml", forms=chosen).settings
        return settings.target, settings.target_map50

    assert targets() == targets("brief") == (None, 0.5)
    assert targets("hard", "easy", "brief") == (0.3, None)


def test_a_swept_option_survives_the_naming_of_its_component():
    plan = plan_sweep("urban_rush", ["federation.algorithm.mu=0.1,1"], {"prox": {"federation.algorithm": "fedprox"}})
    assert [typed.validate().federation.algorithm.mu for _, typed in plan.cells] == [0.1, 1]


def _fill(name, folder):
    (folder / "data").write_bytes(name.encode() * 400_000)
    with Path("builds").open("a") as builds:
        builds.write(name)
    time.sleep(0.1)


def test_processes_share_one_build_and_the_cache_keeps_to_its_limit(monkeypatch, tmp_path):
    monkeypatch.setenv("FEDCAV_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("FEDCAV_CACHE_GB", "0.001")
    entries = []
    for name in "ab":
        with ProcessPoolExecutor(3, get_context("fork")) as processes:
            calls = [processes.submit(cached, "kind", name, partial(_fill, name)) for _ in range(3)]
            entries += {call.result() for call in calls}
    assert Path("builds").read_text() == "ab"
    entries += [cached("kind", name, partial(_fill, name)) for name in "cde"]
    assert [entry.exists() for entry in entries] == [False, False, True, True, True]  # this process may still need them
    (entries[2] / "data").write_bytes(b"x" * 400_000)
    assert (cached("kind", "c", partial(_fill, "c")) / "data").read_bytes()[:1] == b"c"


def test_trackers_mirror_the_results(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    results = fedcav_sim.run("urban_rush", ["duration_s=100"], train=False, track=["tensorboard", "mlflow"])
    from mlflow import MlflowClient
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    client = MlflowClient(f"sqlite:///{Path('runs/mlflow.db').absolute()}")
    (run,) = client.search_runs([client.get_experiment_by_name("fedcav-sim").experiment_id])
    assert [one.value for one in client.get_metric_history(run.info.run_id, "up_bytes")] == results.results[
        "up_bytes"
    ].tolist()
    events = EventAccumulator(str(results.folder / "tensorboard"), {"tensors": 0}).Reload().Tensors("sim_time_s")
    assert [(one.step, one.tensor_proto.float_val[0]) for one in events] == list(
        enumerate(results.results["sim_time_s"])
    )


def test_a_dask_cluster_that_loses_a_worker_gives_the_local_results(dataset):
    from distributed import Client

    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    scenario = {"data.source": dataset, "network": "ideal", "fleet.size": 2, "federation.rounds": 3}
    scenario |= {"train": {"imgsz": 64, "max_images": 8}, "evaluation.every_s": 1e5}
    local = [run_here(scenario, {"seed": seed}).summary["weights_sha256"] for seed in range(3)]
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        start("scheduler", "--host", address)
        workers = [start("worker", address, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        with Client(address, timeout=120) as client:
            client.wait_for_workers(2, 120)

        def kill_one_mid_sweep():
            while sum(bool(path.stat().st_size) for path in Path("s").glob("*/.resume/journal.jsonl")) < 2:
                time.sleep(0.01)
            workers[0].kill()

        threading.Thread(target=kill_one_mid_sweep, daemon=True).start()
        done = fedcav_sim.sweep(scenario, {"seed": range(3)}, out="s", scheduler=address)
        assert (workers[0].wait(5), done.failed) == (-9, [])
        assert [
            json.loads((cell.folder / "summary.json").read_text())["weights_sha256"] for cell in done.cells
        ] == local
        assert fedcav_sim.run(scenario, scheduler=address).summary["weights_sha256"] == local[0]
