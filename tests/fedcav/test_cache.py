"""What killed processes leave in the cache is removed, and what living ones use is not."""

import subprocess
import sys

import pytest

from fedcav import cache

BUILDER = """
import sys
from fedcav.cache import cached

def build(folder):
    (folder / "half").touch()
    print(flush=True)
    sys.stdin.read()

cached("frames", 1, build)
"""


@pytest.fixture
def builder(monkeypatch, tmp_path):
    """Another process, halfway through building an entry in a cache that already holds one."""
    monkeypatch.setenv("FEDCAV_CACHE", str(tmp_path / "cache"))
    cache.cached("traces", 1, lambda folder: (folder / "data").touch())
    with subprocess.Popen([sys.executable, "-c", BUILDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process


def leftovers_after_a_hit():
    cache._clear_leftovers.cache_clear()  # as in a new process
    cache.cached("traces", 1, lambda _: pytest.fail("the entry was built again"))
    return sorted(path.suffix for path in (cache.cache_folder() / "frames").iterdir() if path.suffix != ".lock")


def test_a_killed_builder_is_cleared_up_after_even_if_nothing_more_is_built(builder):
    builder.kill()
    builder.wait()
    assert leftovers_after_a_hit() == []


def test_a_living_builder_keeps_its_draft_and_finishes(builder):
    assert leftovers_after_a_hit() == [".draft", ".lease"]
    builder.communicate()
    assert (cache.cached("frames", 1, lambda _: pytest.fail("the entry was lost")) / "half").exists()
