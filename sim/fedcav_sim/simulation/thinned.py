"""Samples of a run's steps, kept within a budget."""


class Thinned[T]:
    """Samples of every `stride`-th step. The stride doubles whenever they outgrow the budget."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._size = 0
        self.stride = 1
        self.samples: list[tuple[int, T, int]] = []

    def add(self, step: int, sample: T, size: int) -> None:
        self.samples.append((step, sample, size))
        self._size += size
        if self._size > self._budget:
            self.stride *= 2
            self.samples = [kept for kept in self.samples if kept[0] % self.stride == 0]
            self._size = sum(size for _, _, size in self.samples)
