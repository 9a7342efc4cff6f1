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
    """The camera's horizontal field of view spans this many degrees."""
    aspect: float = Field(3, ge=1, le=4)
    """A frame has this ratio of width to height. It is rounded so that the height is a whole number of the model's
    strides."""
    spacing_m: float = Field(8, ge=0.1, le=10_000)
    """A driving vehicle takes a frame each time it has covered this many metres. It takes at most one in a step of the
    traffic."""
    standing_period_s: float = Field(10, ge=0.1, le=86_400)
    """A standing vehicle takes a frame each time this many seconds have passed."""
    frames_kept: int = Field(512, ge=1, le=100_000)
    """A vehicle keeps up to this many frames."""
    keep: Literal["newest", "reservoir"] = "newest"
    """This chooses which frames a vehicle keeps: the latest, or an even sample of all that it has taken."""
    test_frames: int = Field(400, ge=1, le=100_000)
    """This many frames are drawn for evaluation, from trips that are set aside for it."""


class Zone(Span):
    """Weather and light in part of the map. Where zones overlap, the later one wins."""

    area: Area | None = None
    """The zone covers this area: the id of a polygon on the map, or its corners in metres. By default it covers the
    whole map."""
    weather: Weather | None = None
    """The zone has this weather while it lasts. By default the weather is as it is outside the zone."""
    light: Light | None = None
    """The zone has this light while it lasts. By default the light is as it is outside the zone."""
