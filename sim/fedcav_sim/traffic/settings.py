"""The `traffic` section of a scenario."""

from abc import abstractmethod
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SerializeAsAny, ValidationInfo, field_serializer, field_validator

from fedcav.components import Component, one_of
from fedcav.plugins import files_of
from fedcav.settings import InputPath, Settings, folder_of, locate

MAX_DURATION_S = 7 * 86_400
MAX_COORDINATE_M = 1e8
MAX_FLEET_SPEED_MPS = 70
CLOSED_SOURCES = ("ring", "grid")
"""The values of `traffic.source` that make a closed fleet."""
_USUAL_FLEET_SPEED_MPS = 15.0


class Kind(IntEnum):
    """What a road user is. The first five are the camera's classes, and the first three can join the fleet."""

    CAR = 0
    BUS = 1
    TRUCK = 2
    CYCLIST = 3
    PEDESTRIAN = 4
    OTHER = 5


Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE_M, le=MAX_COORDINATE_M)]
Seconds = Annotated[float, Field(ge=0, le=MAX_DURATION_S)]
Area = str | Annotated[list[tuple[Coordinate, Coordinate]], Field(min_length=3)]
"""The id of a polygon on the map, or a polygon's corners in the map's metres."""


class Span(Settings):
    """Something that holds for a stretch of the run."""

    start_s: Seconds = 0
    """It begins this many seconds after the start of the run."""
    end_s: Seconds | None = None
    """It ends this many seconds after the start of the run. By default it lasts to the end of the run."""

    def model_post_init(self, _: object) -> None:
        if self.end_s is not None and self.end_s <= self.start_s:
            raise ValueError(f"end_s ({self.end_s:g}) should be after start_s ({self.start_s:g})")

    def holds_at(self, time_s: float) -> bool:
        return self.start_s <= time_s and (self.end_s is None or time_s < self.end_s)


class DemandSettings(Settings):
    """Trips made up for a network that has none."""

    vehicles_per_hour: float | None = Field(None, gt=0, le=500_000)
    """On average this many vehicles depart in an hour, cyclists included. For a map of your own, the default is enough
    for about five on each kilometre of lane."""
    pedestrians_per_hour: float | None = Field(None, ge=0, le=500_000)
    """This many pedestrians set out in an hour, if the network has pavements. For a map of your own, the default is as
    many as vehicles."""
    profile: Literal["steady", "rush"] = "steady"
    """This chooses how the rate of departures varies. `rush` swells from 0.6 of the mean rate to 1.4 halfway through
    the traffic, and ebbs again."""
    mix: dict[Literal["car", "bus", "truck", "cyclist"], Annotated[float, Field(ge=0, le=1e9)]] = {
        "car": 0.6,
        "bus": 0.1,
        "truck": 0.15,
        "cyclist": 0.15,
    }
    """This map gives the share of the departures that each kind of road user has."""
    roaming: float = Field(1, ge=0, le=1)
    """This share of a vehicle's trips go anywhere on the map. The others stay within its home district."""

    @field_validator("mix")
    @classmethod
    def _has_motor_vehicles(cls, mix: dict[str, float]) -> dict[str, float]:
        if not any(share for kind, share in mix.items() if kind != "cyclist"):
            raise ValueError("needs some cars, buses or trucks")
        return mix


class RoadEvent(Span):
    """A change to one road, which SUMO applies as the run goes on."""

    road: str
    """The event changes the network's edge that has this id."""
    closed: bool = False
    """If true, the road is closed to all vehicles. Those that would use it take another route, or wait if there is
    none."""
    speed_mps: float | None = Field(None, gt=0, le=200)
    """The road gets this speed limit, in metres a second."""

    def model_post_init(self, context: object) -> None:
        super().model_post_init(context)
        if self.closed == (self.speed_mps is not None):
            raise ValueError("give either 'closed: true' or speed_mps")


class Hook(Component):
    """The base class of a plug-in that steers the traffic while the run goes on.

    A scenario names a subclass as `traffic.hook: my_file.py:MyHook`, and its fields are its options. Each run works on
    a copy, so it may keep state in attributes whose names start with an underscore.
    """

    @abstractmethod
    def step(self, live: Any) -> None:
        """Look at the fleet and change the traffic. It is called once for each step of the trace, about a second.

        Args:
            live: A `LiveView`. `live.sumo` is the TraCI API, and so is `import traci`. `live.time_s` is the
                time since the start of the run, and `live.version` the global model's version. `live.vehicles` lists
                the fleet's vehicles on the road, each with its `vehicle` number, `sumo_id`, `activity` and `site`.

        Returns:
            Nothing. What it changes through `live.sumo` holds from the next step.
        """


class Script(Hook):
    """A whole TraCI script, with its own loop over `traci.simulationStep`. Short form: its file."""

    file: InputPath
    """This TraCI script is run as `__main__`."""
    args: list[str] = []
    """The script gets these arguments on its command line, after its own name."""

    @property
    def source_files(self) -> list[Path]:
        return files_of(self.file)

    def step(self, live: Any) -> None:
        """Do nothing, since the script takes a turn before each of SUMO's own steps."""


def _script_by_its_file(value: Any) -> Any:
    if isinstance(value, str | Path) and str(value).endswith(".py"):
        return {"name": "script", "file": value}
    return {"name": "script"} | value if isinstance(value, dict) and "file" in value else value


AnyHook = Annotated[SerializeAsAny[Hook], one_of(Hook, {"script": Script}), BeforeValidator(_script_by_its_file)]


class TraceColumns(Settings):
    """The headings of a trace table's columns, where they are not guessed. With no header, their numbers from 1."""

    id: str | None = None
    """The column with this heading names the vehicle."""
    time: str | None = None
    """The column with this heading gives the time. It holds seconds, Unix time, a time of day, or a date and time."""
    time_ms: str | None = None
    """The column with this heading gives the time in milliseconds, in place of `time`."""
    date: str | None = None
    """The column with this heading gives the date, if `time` is only a time of day."""
    x: str | None = None
    """The column with this heading gives the position in metres east."""
    y: str | None = None
    """The column with this heading gives the position in metres north."""
    lon: str | None = None
    """The column with this heading gives the longitude in degrees east, in place of `x`."""
    lat: str | None = None
    """The column with this heading gives the latitude in degrees north, in place of `y`."""
    angle: str | None = None
    """The column with this heading gives the direction of travel, in degrees clockwise from north."""
    speed: str | None = None
    """The column with this heading gives the speed in metres a second."""
    type: str | None = None
    """The column with this heading names the vehicle's type, such as `city_bus`."""


class TrafficSettings(Settings):
    """Where the vehicles come from."""

    source: str | Path | None = None
    """The traffic comes from this SUMO config, bare network, FCD trace or GPS log. `ring` and `grid` give a closed
    fleet, which drives all the time. The default is the shipped map `downtown`, if the run needs traffic."""
    speed_mps: float | None = Field(None, ge=0, le=MAX_FLEET_SPEED_MPS)
    """Every vehicle of a closed fleet drives at this speed, in metres a second. The default is 15."""
    ring_length_m: float = Field(2000, ge=200, le=100_000)
    """A lap of the `ring` is this many metres long."""
    ring_one_way: bool = False
    """If true, all vehicles on the `ring` drive anticlockwise. Otherwise the seed draws each vehicle's direction."""
    grid_blocks: int = Field(4, ge=1, le=50)
    """The `grid` has this many blocks along each side."""
    grid_block_m: float = Field(200, ge=50, le=10_000)
    """The junctions of the `grid` are this many metres apart."""
    network: InputPath | None = None
    """A recorded trace was driven on this SUMO network, which gives the roads and junctions."""
    columns: TraceColumns = Field(default_factory=TraceColumns)
    """This section names those columns of a recorded table whose headings are not guessed."""
    max_gap_s: Seconds | None = None
    """A gap of up to this many seconds in a vehicle's recorded positions is bridged, and a longer one ends its trip.
    The default is 60 s or 3.5 sampling periods, whichever is longer. In SUMO's FCD output no gap is bridged by
    default."""
    ids: Literal["vehicles", "trips"] | None = None
    """This says whether a recorded trace's ids stand for trips or vehicles. Trips are chained into vehicles. The
    default is `trips` in SUMO's FCD output, and `vehicles` in any other table."""
    shapes: Annotated[list[InputPath], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)] = []
    """These SUMO polygon files add buildings, districts and points of interest to those that a config names."""
    demand: DemandSettings = Field(default_factory=DemandSettings)
    """This section describes the trips that are generated for a bare network."""
    horizon_s: float = Field(1800, ge=0, le=MAX_DURATION_S)
    """A shorter run takes its demand, fleet, sites and test frames from this many seconds of traffic, so it is the
    start of a run of that length. A longer one takes them from its own duration."""
    seed: int | None = Field(None, ge=0, lt=2**63)
    """This seed sets SUMO's traffic alone, so that the traffic stays as it is while `seed` varies the rest. The default
    is `seed`."""
    survey_seed: Annotated[int, Field(ge=0, lt=2**63)] | Literal["own"] = 0
    """Sites are placed, and the test and server frames are taken, in the traffic of this seed. They are thus the same
    for every `seed`. With `own` they follow `seed`."""
    events: list[RoadEvent] = []
    """This list gives roads that close or change their speed limit. They make the run live."""
    hook: AnyHook | None = None
    """This code of yours sees the learning and steers the traffic. Give `my_file.py:MyHook`, or the file of a whole
    TraCI script. It makes the run live."""
    live: bool = False
    """If true, SUMO is stepped along with the run even when there is no event or hook."""

    @field_validator("source", mode="plain", json_schema_input_type=str | None)
    @classmethod
    def _closed_or_path(cls, source: object, info: ValidationInfo) -> str | Path | None:
        if source is None:
            return None
        if not isinstance(source, str | Path):
            raise ValueError("should be a path, a shipped map's name, 'ring' or 'grid'")
        path = Path(source)
        word = str(source).strip().lower()
        return word if word in CLOSED_SOURCES and not (folder_of(path, info) / path).is_file() else locate(path, info)

    @field_serializer("source", when_used="json-unless-none")
    def _as_text(self, source: str | Path) -> str:
        return str(source)

    def model_post_init(self, _: object) -> None:
        if self.is_closed and self.speed_mps is None:
            self.speed_mps = _USUAL_FLEET_SPEED_MPS

    @property
    def is_closed(self) -> bool:
        """Whether the traffic is a closed fleet."""
        return self.source in CLOSED_SOURCES

    @property
    def is_live(self) -> bool:
        return self.live or bool(self.events) or self.hook is not None
