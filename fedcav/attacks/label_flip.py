"""Label flipping: an attacker trains on wrong classes, the same in every job."""

from pydantic import Field

from fedcav.attacks.scaling import MOST_FACTOR, Scaling
from fedcav.data.examples import Examples
from fedcav.tasks import Task


class LabelFlip(Scaling):
    """Gives objects or images another class, at random."""

    needs_images = True

    chance: float = Field(1, gt=0, le=1)
    """Each of an attacker's labels is wrong with this chance."""
    factor: float = Field(1, ge=-MOST_FACTOR, le=MOST_FACTOR)
    """An attacker multiplies the change that it sends by this factor."""

    def poisoned(self, examples: Examples, task: Task, seed: int) -> Examples:
        return task.mislabelled(examples, self.chance, seed)
