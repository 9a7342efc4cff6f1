"""The radio and processor resources that a vehicle is given for one attempt."""

from pydantic import Field

from fedcav.settings import Settings

LEAST_BAND_SHARE = 1e-6
LEAST_FREQUENCY_SHARE = 0.01


class Allocation(Settings):
    """A vehicle's band, power, processor frequency and time of upload. What is left out stays as it is."""

    band_share: float | None = Field(None, ge=LEAST_BAND_SHARE, le=1)
    """The share of its site's uplink that its upload has. Shares that add up to more than 1 are scaled down."""
    power_dbm: float | None = Field(None, ge=-100, le=100)
    """The transmit power of its upload. The link's own power is the most that it can have."""
    frequency_share: float | None = Field(None, ge=LEAST_FREQUENCY_SHARE, le=1)
    """Of its processor's top frequency. Training time follows the inverse of this, and power its cube."""
    upload_after_s: float | None = Field(None, ge=0, le=1e9)
    """Its upload begins no sooner than this long after its dispatch."""

    def then(self, other: Allocation | None) -> Allocation:
        """With whatever `other` sets laid over it."""
        return self.model_copy(update={key: value for key, value in other if value is not None}) if other else self
