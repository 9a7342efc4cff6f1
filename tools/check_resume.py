"""Kill a run at 20 random moments, sync and async, and compare its end with an uninterrupted one's.

python tools/check_resume.py [KEY=VALUE ...]
"""

import json
import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

KILLS = 20
SHORT = ["duration_s=600", "train={imgsz: 96, max_images: 16, min_images: 16}", "data.camera.test_frames=20"]


def start(folder: Path, mode: str) -> subprocess.Popen[bytes]:
    command = [
        sys.executable,
        "-m",
        "fedcav_sim",
        "run",
        "urban_rush",
        *SHORT,
        f"federation.mode={mode}",
        *sys.argv[1:],
    ]
    options = ["--out", str(folder), "--resume", "--workers", "1"]
    return subprocess.Popen(command + options, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def records(folder: Path) -> int:
    journal = folder / ".resume/journal.jsonl"
    return journal.read_text().count("\n") if journal.exists() else 0


def outputs(folder: Path) -> list[object]:
    weights = json.loads((folder / "summary.json").read_text())["weights_sha256"]
    return [weights, *((folder / name).read_bytes() for name in ("attempts.csv", "results.csv"))]


def check(mode: str, whole: Path, killed: Path) -> bool:
    """A quarter of the kills fall while it starts, and the rest a random time after it has begun to work."""
    assert start(whole, mode).wait() == 0
    rng, reached, unrecorded_s = random.Random(mode), [], [0.0]
    for _ in range(KILLS):
        process, before, early = start(killed, mode), records(killed), rng.random() < 0.25
        while not early and records(killed) == before and process.poll() is None:
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 3 if early else 0.8))
        assert process.poll() is None, "the run ended before it could be killed; make it longer"
        process.kill()
        process.wait()
        reached.append(records(killed))
        if not early:
            unrecorded_s.append(time.time() - (killed / ".resume/journal.jsonl").stat().st_mtime)
    assert start(killed, mode).wait() == 0
    same = outputs(killed) == outputs(whole)
    verdict = "the same" if same else "DIFFERENT"
    print(f"{mode}: {verdict}; killed at records {reached}; at most {max(unrecorded_s):.1f} s unrecorded")
    return same


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        results = [check(mode, Path(scratch, mode), Path(scratch, f"{mode}-killed")) for mode in ("sync", "async")]
    sys.exit(not all(results))
