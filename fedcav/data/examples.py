"""What every source of data hands to a job, whatever the task."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol


class Examples(Protocol):
    """A sequence of examples that is cheap to send to a worker, which loads or draws each one when it needs it.

    An example is a tuple whose first item is the network's input, such as a `Frame`. Examples that cost
    next to nothing to read are a list, or set `is_stored`; others are made ahead of their job when a worker is idle.
    """

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


@dataclass(frozen=True)
class AlteredExamples:
    """Other examples, each passed through `alter` when it is read."""

    examples: Examples
    alter: Callable[[Any], Any]

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> Any:
        return self.alter(self.examples[index])
