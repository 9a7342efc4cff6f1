"""The `data.camera` and `zones` sections of a scenario."""

from typing import Literal, get_args

from pydantic import Field

from fedcav.settings import Settings
from fedcav_sim.traffic.settings import Area, Kind, Span

CLASSES = [kind.name.lower() for kind in Kind if kind is not Kind.OTHER]
Weather = Literal["clear", "overcast", "rain", "fog", "snow"]
Light = Literal["day", "dusk", "night"]
WEATHERS: tuple[Weather, ...] = get_args(Weather)
LIGHTS: tuple[Light, ...] = get_args(Light)


class CameraSettings(Settings):
    """The forward camera of every vehicle. The `route` partition collects and keeps images as it does."""

    fov_deg: float = Field(56, ge=20, le=120)
    """Horizontal field of view."""
    aspect: float = Field(3, ge=1, le=4)
    """Width over height, rounded so that the height is a whole number of the model's strides."""
    spacing_m: float = Field(8, ge=0.1, le=10_000)
    """A driving vehicle takes a frame each time it has covered this distance, at most one a step."""
    standing_period_s: float = Field(10, ge=0.1, le=86_400)
    """A standing one takes a frame this often."""
    frames_kept: int = Field(512, ge=1, le=100_000)
    """A vehicle keeps up to this many frames."""
    keep: Literal["newest", "reservoir"] = "newest"
    """Which ones: the latest, or an even sample of all that it has taken."""
    test_frames: int = Field(400, ge=1, le=100_000)
    """Frames drawn for evaluation, from the trips that are set aside."""


class Zone(Span):
    """Weather and light in part of the map. Where zones overlap, the later one wins."""

    area: Area | None = None
    """The id of a polygon on the map, or its corners in metres. Default: everywhere."""
    weather: Weather | None = None
    """Default: as outside the zone."""
    light: Light | None = None
    """Default: as outside the zone."""
