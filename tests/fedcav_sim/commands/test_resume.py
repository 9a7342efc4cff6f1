import json
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

import fedcav_sim
from fedcav.errors import InputError
from fedcav_sim.commands.resume import latest_unfinished
from support import cli, run_here

SHORT = ["duration_s=200", "train={imgsz: 96, max_images: 8, min_images: 8}", "data.camera.test_frames=20"]
SHORT += ["federation.period_s=40", "evaluation.every_s=100"]


def same_outputs(first, second):
    def outputs(folder):
        files = [Path(folder, name).read_bytes() for name in ("attempts.csv", "results.csv")]
        return files, json.loads(Path(folder, "summary.json").read_text())["weights_sha256"]

    return outputs(first) == outputs(second)


def stop_after_records(arguments, count, how):
    command = [sys.executable, "-m", "fedcav_sim", "run", "urban_rush", *arguments]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        journal = Path("runs/urban_rush/.resume/journal.jsonl")
        while process.poll() is None and not (journal.exists() and journal.read_text().count("\n") >= count):
            time.sleep(0.02)
        process.send_signal(how)
        errors = process.communicate()[1]
    assert (process.returncode != 0, "Traceback" in errors) == (True, False)


@pytest.mark.parametrize(("mode", "how"), [("sync", signal.SIGKILL), ("async", signal.SIGINT)])
def test_a_stopped_run_ends_as_if_it_had_not_been(mode, how):
    overrides = [*SHORT, f"federation.mode={mode}"]
    run_here("urban_rush", overrides, "whole")
    stop_after_records([*overrides, "--workers", "1"], 6, how)
    with pytest.raises(InputError, match="Add --resume"):
        fedcav_sim.run("urban_rush", overrides, out="runs/urban_rush")
    with pytest.raises(InputError, match=r"train\.epochs: was 1, is 2"):
        fedcav_sim.run("urban_rush", [*overrides, "train.epochs=2"], resume=True)
    with pytest.raises(InputError, match="--no-train: was False"):
        fedcav_sim.run("runs/urban_rush", resume=True, train=False)
    cli("run", *(["urban_rush", *overrides] if mode == "sync" else ["runs/urban_rush"]), "--resume", "--workers", "1")
    assert same_outputs("whole", "runs/urban_rush")
    assert not list(Path("runs/urban_rush").glob(".*"))


def test_a_full_disk_loses_nothing_and_a_damaged_checkpoint_is_named(monkeypatch):
    run_here("urban_rush", SHORT, "whole")
    write, written = Path.write_bytes, []

    def filling(path, content):
        written.append(len(content))
        write(path, content[: None if sum(written) < 1e8 else 100])
        if sum(written) >= 1e8:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space left on device: .*full"):
        patch.setattr(Path, "write_bytes", filling)
        run_here("urban_rush", SHORT, "full")
    with Path("full/.resume/journal.jsonl").open("a") as journal:
        journal.write('[[99, {"is_sou')
    oldest = min((path for path in Path("full/.resume").glob("*-0.safetensors")), key=lambda path: path.stat().st_mtime)
    sound = oldest.read_bytes()
    oldest.write_bytes(sound[:-8] + bytes(8))
    with pytest.raises(InputError, match=f"{oldest.name}: is damaged"):
        run_here("urban_rush", SHORT, "full")
    oldest.write_bytes(sound)
    run_here("urban_rush", SHORT, "full")
    assert same_outputs("whole", "full")


def test_a_changed_input_is_named_and_a_finished_run_is_only_read():
    Path("sites.csv").write_text("x,y\n300,300\n")
    overrides = {"duration_s": 100, "network.rsu.sites": "sites.csv"}
    first = fedcav_sim.run("urban_rush", overrides, out="run", train=False, resume=True)
    assert fedcav_sim.run("urban_rush", overrides, out="run", train=False, resume=True).summary == first.summary
    Path("sites.csv").write_text("x,y\n300,301\n")
    with pytest.raises(InputError, match=r"the hash of sites\.csv"):
        fedcav_sim.run("run", train=False, resume=True)
    with pytest.raises(InputError, match="no unfinished run"):
        fedcav_sim.run("urban_rush", resume=True)


def test_a_folder_named_by_a_number_is_not_taken_for_a_run_of_every_scenario():
    Path("runs/7/.resume").mkdir(parents=True)
    with pytest.raises(InputError, match="no unfinished run of metro"):
        latest_unfinished("metro")
    Path("runs/metro-2/.resume").mkdir(parents=True)
    assert latest_unfinished("metro") == Path("runs/metro-2")
