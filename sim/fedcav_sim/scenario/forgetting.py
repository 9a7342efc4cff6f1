"""The `forgetting` section of a scenario."""

from typing import Annotated

from pydantic import AfterValidator, Field

from fedcav.settings import Settings, section
from fedcav_sim.fleet.settings import MAX_FLEET

Vehicles = Annotated[list[Annotated[int, Field(ge=0, lt=MAX_FLEET)]], AfterValidator(lambda given: sorted(set(given)))]


class FedEraserSettings(Settings):
    """Approximate forgetting, by FedEraser. It builds on the run without this section, which is made first."""

    vehicles: Vehicles = []
    """FedEraser erases the vehicles with these numbers."""
    every: int = Field(2, ge=1, le=10_000_000)
    """The updates of one version in this many are calibrated, and the others are left out."""
    share: float = Field(0.5, gt=0, le=1)
    """A calibration does this share of its job's work."""


class ForgettingSettings(Settings):
    """Whose updates have no weight, and what the run keeps so that vehicles can be forgotten afterwards."""

    vehicles: Vehicles = []
    """The updates of the vehicles with these numbers have no weight. The timeline is that of the run with them."""
    keep_every: int | None = Field(None, ge=1, le=10_000_000)
    """A restart point is kept each time this many versions have been made, and so are the norms of all updates. By
    default nothing is kept, so exact forgetting replays the whole run and FedEraser cannot be used."""
    federaser: FedEraserSettings = section()
    """This section has some vehicles forgotten approximately, by FedEraser."""

    @property
    def all_vehicles(self) -> list[int]:
        """Those that are forgotten by either method."""
        return sorted({*self.vehicles, *self.federaser.vehicles})
