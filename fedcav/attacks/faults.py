"""The key `fleet.faults`, which is a short form of four attacks."""

from typing import Literal

from pydantic import Field

from fedcav.attacks.base import Attack
from fedcav.attacks.label_flip import LabelFlip
from fedcav.attacks.noise import Noise
from fedcav.attacks.not_finite import NotFinite
from fedcav.attacks.scaling import MOST_FACTOR, Scaling
from fedcav.settings import Settings


class Faults(Settings):
    """Some vehicles are faulty for the whole run."""

    share: float = Field(0, ge=0, le=1)
    """This share of the fleet is faulty, rounded to whole vehicles."""
    kind: Literal["labels", "reversed", "noise", "nan"] = "labels"
    """This chooses what the faulty vehicles do wrong. `labels` gives wrong class labels. The others make the update
    reversed, noise of the same size, or not finite."""
    strength: float = Field(1, gt=0, le=MOST_FACTOR)
    """For `labels`, a label is wrong with this chance. For `reversed` and `noise`, it is the factor on the update's
    size."""

    def as_attack(self) -> Attack:
        """Return the attack that these vehicles make."""
        match self.kind:
            case "labels":
                return LabelFlip(name="label_flip", share=self.share, chance=min(1, self.strength))
            case "reversed":
                return Scaling(name="scaling", share=self.share, factor=-self.strength)
            case "noise":
                return Noise(name="noise", share=self.share, factor=self.strength)
            case "nan":
                return NotFinite(name="nan", share=self.share)
