"""What a partition returns is checked before it is used."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest

from fedcav.data.dataset import Dataset, LabelledImage
from fedcav.data.partition import Dirichlet, Iid, Partition, Route, Windows
from fedcav.errors import InputError

DATASET = Dataset(["car"], [LabelledImage(Path(), np.zeros((1, 6), np.float32))] * 4, [])


class Fixed(Partition):
    answer: Any

    def split(self, dataset, clients, rng):
        return self.answer


class Overlapping(Fixed):
    overlaps = True


def shards(partition):
    return [shard.tolist() for shard in partition.shards(DATASET, 2, np.random.default_rng(0))]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (None, "returned None, not a list"),
        ({0: [0], 1: [1]}, "not a list with a shard"),
        ([[0], [1], [2]], "3 shards for 2 clients"),
        ([[0, 1], [1, 2]], "image 1 to both client 0 and client 1"),
        ([[0, 0], [1]], "client 0 image 0 more than once"),
        ([[0], [4]], "client 1 the index 4, .* 0 to 3"),
        ([[0], [-1]], "client 1 the index -1"),
        ([[0.5], [1]], "client 0 .*not a list of integer"),
        ([[0], np.array([False, True, True, False])], "client 1 .*not a list of integer"),
        ([[0], None], "client 1 None"),
        ([0, 1], "client 0 0, not a list"),
        ([[[0], [1, 2]], [3]], "client 0 .*not a list of integer"),
    ],
)
def test_nonsense_is_refused_in_the_name_of_the_plug_in(answer, cause):
    with pytest.raises(InputError, match=rf"data\.partition: .*mine\.py:Fixed .*{cause}"):
        shards(Fixed(name="mine.py:Fixed", answer=answer))


def test_any_sequences_of_integers_will_do_and_overlap_may_be_declared():
    assert shards(Fixed(answer=(range(3), []))) == [[0, 1, 2], []]
    assert shards(Fixed(answer=np.array([[3, 1], [0, 2]], np.uint8))) == [[3, 1], [0, 2]]
    assert shards(Overlapping(answer=[[0, 1], [1]])) == [[0, 1], [1]]


@pytest.mark.parametrize("partition", [Iid(), Dirichlet(), Windows(window=2), Route()])
def test_built_in_partitions_pass_unchanged(partition):
    assert shards(partition) == [shard.tolist() for shard in partition.split(DATASET, 2, np.random.default_rng(0))]
