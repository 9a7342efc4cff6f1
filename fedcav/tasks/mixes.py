"""Test examples weighted to resemble each client's own examples, for a score of each client."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

LEAST_EXAMPLES = 30
"""A score on fewer test examples than this is mostly chance."""
_LEAST_SHARE_MATCHED = 0.5


@dataclass(frozen=True)
class ClientMixes:
    """Each client's mix of groups, such as classes or kinds of weather, as weights of the test examples."""

    test_groups: np.ndarray
    """The number of each test example's group."""
    shares: np.ndarray
    """Client × group: the share of the client's own examples. A row is short of 1 by those that no test example has."""

    @classmethod
    def of(cls, tests: Sequence[Hashable], clients: Iterable[Sequence[Hashable]]) -> Self:
        """Return the mixes, given the group of each test example, and that of each example of each client."""
        numbers = {group: number for number, group in enumerate(dict.fromkeys(tests))}
        shares = [[counts[group] / (counts.total() or 1) for group in numbers] for counts in map(Counter, clients)]
        return cls(np.array([numbers[group] for group in tests]), np.array(shares))

    def weights(self) -> Iterator[np.ndarray | None]:
        """Yield each client's weights of the test examples. They sum to 1, and give each group the client's share.

        A client gets None if most of its examples are in groups that no test example is in, or if its weights leave an
        effective sample size (Kish's) of less than `LEAST_EXAMPLES`.
        """
        sizes = np.bincount(self.test_groups)
        for shares in self.shares:
            matched = shares.sum()
            if matched >= _LEAST_SHARE_MATCHED and round(matched**2 / (shares**2 / sizes).sum(), 6) >= LEAST_EXAMPLES:
                yield (shares / matched / sizes)[self.test_groups]
            else:
                yield None
