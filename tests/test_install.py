"""The package as a user gets it. Its dependencies are borrowed from this environment, so nothing is downloaded."""

import os
import shutil
import subprocess
import sys

import pytest

from support import ROOT


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_shipped_scenario_runs_when_installed_beside_a_users_own_sim_module(tmp_path, origin):
    source, site, work = tmp_path / "source", tmp_path / "site", tmp_path / "work"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "runs", "__pycache__"))
    if origin == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source)
        (package,) = tmp_path.glob("*.whl")
    else:
        for arguments in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "test"],
        ):
            call("git", *arguments, cwd=source)
        package = f"git+{source.as_uri()}"
    call(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        site,
        package,
    )
    shutil.rmtree(source)
    work.mkdir()
    for name in ("sim.py", "torch.py"):
        (work / name).write_text("raise SystemExit('a module of the user was imported')")
    settings = [
        "duration_s=120",
        "train.imgsz=96",
        "train.max_images=8",
        "train.min_images=8",
        "data.camera.test_frames=30",
    ]
    call(site / "bin/fedcav-sim", "run", "urban_rush", *settings, cwd=work, env=os.environ | {"PYTHONPATH": str(site)})
    assert (work / "runs/urban_rush/weights/last.pt").is_file()
    assert str(site / "fedcav_sim/maps") in (work / "runs/urban_rush/scenario.yaml").read_text()


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_refuses_an_older_python_before_it_makes_anything(tmp_path):
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "older.py").write_text("import sys\nsys.version_info = (3, 14)\nexec(sys.argv[2])\n")
    done = subprocess.run(["make", f"PYTHON={sys.executable} older.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode and "needs Python 3.15" in done.stderr
    assert not (tmp_path / ".venv").exists()
