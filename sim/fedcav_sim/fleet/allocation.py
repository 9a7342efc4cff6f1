"""The radio and processor resources that a vehicle is given for one attempt."""

from pydantic import Field

from fedcav.settings import Settings

LEAST_BAND_SHARE = 1e-6
LEAST_FREQUENCY_SHARE = 0.01


class Allocation(Settings):
    """A vehicle's band, power, processor frequency and time of upload. What is left out stays as it is."""

    band_share: float | None = Field(None, ge=LEAST_BAND_SHARE, le=1)
    """The vehicle's upload has this share of its site's uplink. Shares that add up to more than 1 are scaled down."""
    power_dbm: float | None = Field(None, ge=-100, le=100)
    """The vehicle uploads at this transmit power, in dBm. It cannot exceed the link's own power."""
    frequency_share: float | None = Field(None, ge=LEAST_FREQUENCY_SHARE, le=1)
    """The processor runs at this share of its top frequency. Training time follows the inverse of the share, and power
    follows its cube."""
    upload_after_s: float | None = Field(None, ge=0, le=1e9)
    """The upload begins no sooner than this many seconds after the dispatch."""

    def then(self, other: Allocation | None) -> Allocation:
        """With whatever `other` sets laid over it."""
        return self.model_copy(update={key: value for key, value in other if value is not None}) if other else self
