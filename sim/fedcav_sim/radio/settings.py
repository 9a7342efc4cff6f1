"""The `network` section of a scenario, and its presets."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, model_validator

from fedcav.components import is_left_out
from fedcav.settings import InputPath, Settings
from fedcav_sim.radio.fading import AnyFading
from fedcav_sim.radio.shannon import AnyLinkModel
from fedcav_sim.radio.site_settings import SiteSettings
from fedcav_sim.traffic.settings import Area, Span

Share = Annotated[float, Field(ge=0, le=1)]
Decibels = Annotated[float, Field(ge=-100, le=100)]
Delay = Annotated[float, Field(ge=0, le=3600)]
Mbps = Annotated[float, Field(ge=1e-6, le=1e9)]
Watts = Annotated[float, Field(ge=0, le=1000)]


def _over(defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """`given` laid over `defaults`. Sites that name their own source do not inherit a preset's way of placing them."""
    merged = defaults | given
    sites = given.get("sites")
    if "sites" in defaults and isinstance(sites, dict) and not sites.keys() & {"place", "at", "file", "poi_type"}:
        merged["sites"] = defaults["sites"] | sites
    return merged


def _word(value: object) -> str:
    return str(value).strip().lower()


class LinkSettings(Settings):
    """What every kind of link has."""

    latency_s: Delay = 0
    """From a transfer's last bit to its arrival."""
    startup_s: Delay = 0
    """Before a transfer's first bit, and again after each outage: handshakes and slow start."""
    send_w: Watts = 0
    """Power that the vehicle's radio draws while it uploads."""
    receive_w: Watts = 0
    """Power that it draws while it downloads."""


class SitedSettings(LinkSettings):
    """A link through fixed sites. Short forms: `off`, or the name of a preset."""

    PRESETS: ClassVar[dict[str, dict[str, Any]]]

    enabled: bool = True
    """False removes this link."""
    sites: SiteSettings
    """Where its sites are."""
    propagation: Literal["uma", "umi", "rma"]
    """TR 38.901's urban macro, urban micro (street canyon) or rural macro model."""
    height_m: float = Field(ge=2, le=150)
    """Of the sites' antennas."""
    carrier_ghz: float = Field(ge=0.5, le=100)
    """Carrier frequency."""
    antenna_gain_db: Decibels
    """Of both ends together, less cable losses."""
    backhaul_mbps: Mbps | None = None
    """Most that one site passes to or from the server, each way. Default: no limit."""

    @classmethod
    def spelled_out(cls, data: Any) -> Any:
        if data is None or isinstance(data, str | bool):
            switch = {"none": False, "off": False, "false": False, "on": True, "true": True}.get(_word(data))
            return {} if data is None else {"preset": data} if switch is None else {"enabled": switch}
        return data

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        first = next(iter(cls.PRESETS.values()))
        return _over(cls.PRESETS.get(_word(data.get("preset")), first), data)


class CellSettings(SitedSettings):
    """Cellular sites, one cell each. Short forms: `off`, `lte` or `nr`."""

    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        "lte": {
            **{"carrier_ghz": 1.8, "blocks": 100, "block_hz": 180e3, "down_share": 1.0, "up_share": 1.0},
            **{"down_cap_bps_hz": 4.4, "up_cap_bps_hz": 2.0, "latency_s": 0.025, "startup_s": 0.2},
            **{"combining_gain_db": 4, "power_control_dbm": -86},
        },
        "nr": {
            **{"carrier_ghz": 3.5, "blocks": 273, "block_hz": 360e3, "down_share": 52 / 70, "up_share": 16 / 70},
            **{"down_cap_bps_hz": 5.9803, "up_cap_bps_hz": 2.9269, "latency_s": 0.01, "startup_s": 0.1},
            **{"combining_gain_db": 0, "power_control_dbm": None},
        },
    }

    preset: Literal["lte", "nr"] = "lte"
    """`lte`: 20 MHz each way at 1.8 GHz. `nr`: 100 MHz at 3.5 GHz, split in time as DDDSU."""
    antenna_gain_db: Decibels = 16
    """Of both ends together, less cable losses."""
    blocks: int = Field(ge=1, le=10_000)
    """Resource blocks in the band."""
    block_hz: float = Field(ge=1e3, le=1e8)
    """Width of one block."""
    down_share: float = Field(gt=0, le=1)
    """Of the time, for the downlink: 1 for FDD."""
    up_share: float = Field(gt=0, le=1)
    """Of the time, for the uplink: 1 for FDD."""
    down_cap_bps_hz: float = Field(gt=0, le=100)
    """Highest spectral efficiency of the downlink."""
    up_cap_bps_hz: float = Field(gt=0, le=100)
    """Highest spectral efficiency of the uplink."""
    site_power_dbm: Decibels = 46
    """Over the whole band."""
    vehicle_power_dbm: Decibels = 23
    """Over the blocks that the vehicle is given."""
    site_noise_figure_db: Decibels = 5
    """Of the site's receiver."""
    vehicle_noise_figure_db: Decibels = 7
    """Of the vehicle's receiver."""
    combining_gain_db: Decibels
    """From the site's several receive antennas."""
    power_control_dbm: float | None = Field(ge=-200, le=100)
    """P0: a vehicle puts at most P0 + slope × loss into each block. `null` for full power always."""
    power_control_slope: Share = 0.8
    """The share of the path loss that power control makes up for."""
    up_noise_rise_db: float = Field(6, ge=0, le=100)
    """How far other cells' users lift the uplink's noise when those cells are full."""
    base_load: Share = 0.21
    """Of each cell's blocks, taken by users who are not on the road."""
    load_per_vehicle: Share = 0.003
    """Taken by each motor vehicle in the cell, so that rush hour congests it."""
    max_load: float = Field(0.95, ge=0, le=0.99)
    """Most that the two above take together."""
    slice_share: Share = 0
    """Of each cell's blocks, reserved for learning whatever the load."""
    hysteresis_db: float = Field(3, ge=0, le=100)
    """A vehicle hands over when another cell is this much stronger."""
    handover_s: Delay = 0.05
    """How long a handover interrupts a transfer."""
    send_w: Watts = 3
    """Power that the vehicle's radio draws while it uploads."""
    receive_w: Watts = 1.5
    """Power that it draws while it downloads."""


class Dot11Settings(LinkSettings):
    """What the roadside and the vehicle-to-vehicle use of 802.11 have in common."""

    power_dbm: Decibels = 23
    """Of every sender."""
    noise_figure_db: Decibels = 9
    """Of every receiver."""
    margin_db: Decibels = 6
    """Kept in hand against fading when a rate step is chosen."""
    beacon_hz: float = Field(10, ge=0, le=1000)
    """Safety beacons from each motor vehicle in range. They take their airtime first."""
    beacon_bytes: int = Field(300, ge=1, le=2304)
    """Size of a beacon, which is sent at the third rate step."""
    max_beacon_share: Share = 0.8
    """Most airtime that beacons take, as congestion control would see to."""
    latency_s: Delay = 0.005
    """From a transfer's last bit to its arrival."""
    startup_s: Delay = 0.02
    """Before a transfer's first bit, and again after each outage: handshakes and slow start."""
    send_w: Watts = 2
    """Power that the vehicle's radio draws while it uploads."""
    receive_w: Watts = 1
    """Power that it draws while it downloads."""


class RsuSettings(Dot11Settings, SitedSettings):
    """Roadside units, each on a channel of its own. Short forms: `off`, `802.11p` or `wifi`."""

    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        "802.11p": {"carrier_ghz": 5.89, "association_s": 0.1},
        "wifi": {"carrier_ghz": 5.2, "association_s": 2.0, "beacon_hz": 0, "power_dbm": 20},
    }

    preset: Literal["802.11p", "wifi"] = "802.11p"
    """`802.11p`: 10 MHz, 3 to 27 Mbit/s. `wifi`: 802.11a, 20 MHz, 6 to 54 Mbit/s."""
    propagation: Literal["uma", "umi", "rma"] = "umi"
    """TR 38.901's urban macro, urban micro (street canyon) or rural macro model."""
    height_m: float = Field(10, ge=2, le=150)
    """Of the units' antennas."""
    antenna_gain_db: Decibels = 6
    """Of both ends together, less cable losses."""
    association_s: Delay
    """From coming into a unit's range to being able to use it."""
    hysteresis_db: float = Field(6, ge=0, le=100)
    """A vehicle moves to another unit when that one is this much stronger."""
    join_margin_db: float = Field(10, ge=0, le=100)
    """A vehicle leaves another link for a unit only when the signal is this far above the slowest rate step's need.
    It then stays for as long as it can. Without such a margin it would hop to and fro at the edge of coverage."""


class V2vSettings(Dot11Settings):
    """802.11p between vehicles, on a channel apart from the roadside units'."""

    propagation: Literal["urban", "highway"] = "urban"
    """TR 37.885's model."""
    carrier_ghz: float = Field(5.89, ge=0.5, le=100)
    """Carrier frequency."""
    antenna_gain_db: Decibels = 6
    """Of both ends together."""
    range_m: float = Field(300, ge=1, le=10_000)
    """Vehicles further apart have no link, and do not contend for the channel."""


class MeasuredSettings(LinkSettings):
    """Rates that the user brings. This turns cells and roadside units off, unless they are given too."""

    up: Mbps | InputPath
    """Mbit/s; or a Mahimahi trace; or a table of rates by time, or by position (a drive test)."""
    down: Mbps | InputPath | None = None
    """The same for downloads. Default: as `up`."""
    shared: bool = False
    """True makes all vehicles share the rate, each way; otherwise each has it to itself."""
    stagger: bool = True
    """Each vehicle replays a time series from its own starting point. The series repeats."""
    reach_m: float = Field(50, ge=1, le=100_000)
    """A drive test gives the median of its nearest five samples within this distance, and no link further away."""
    metered: bool = True
    """Count its bytes with the cellular ones."""


class DeadZone(Span):
    """A place with no radio at all, such as a tunnel."""

    area: Area
    """The id of a polygon on the map, or its corners in metres."""


class Outage(Span):
    """A site that is down."""

    site: str
    """Its name."""


_PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "urban": {
        "cell": {"sites": {"place": "grid", "spacing_m": 500}, "propagation": "uma", "height_m": 25},
        "rsu": {"sites": {"place": "busiest", "spacing_m": 300}},
        "v2v": {},
    },
    "highway": {
        "cell": {"sites": {"place": "along", "spacing_m": 1732}, "propagation": "rma", "height_m": 35},
        "rsu": {"sites": {"place": "along", "spacing_m": 1000}, "propagation": "rma"},
        "v2v": {"propagation": "highway"},
    },
    "rural": {
        "cell": {"sites": {"place": "busiest", "spacing_m": 5000}, "propagation": "rma", "height_m": 35},
        "rsu": {"sites": {"place": "busiest", "spacing_m": 2000}, "propagation": "rma"},
        "v2v": {"propagation": "highway"},
    },
}


class NetworkSettings(Settings):
    """The radio network."""

    preset: Literal["urban", "highway", "rural", "ideal"] = "urban"
    """Sets the defaults of `cell`, `rsu` and `v2v`. `ideal` makes transfers instant, and ignores the rest."""
    cell: CellSettings
    """Cellular sites."""
    rsu: RsuSettings
    """Roadside units."""
    v2v: V2vSettings
    """Links between vehicles, for protocols that send from one to another."""
    measured: MeasuredSettings | None = None
    """Measured or constant rates."""
    link: AnyLinkModel = None
    """`shannon`, or a link of your own. This turns cells and roadside units off, unless they are given too."""
    fading: AnyFading = None
    """Block fading on every link: `rayleigh`, `rician` or `nakagami`. Default: `none`."""
    policy: Literal["rsu_first", "cell_first", "fastest"] = "fastest"
    """Which link a vehicle uses when it has several. `fastest` compares upload rates as if the vehicle were alone."""
    line_of_sight: Literal["auto", "probability", "always"] = "auto"
    """`auto` uses the map's buildings if it has any, and otherwise the standard's probability."""
    shadowing: bool = True
    """Log-normal shadowing, fixed to the map."""
    on_outage: Literal["resume", "restart"] = "resume"
    """What a transfer does when its link comes back."""
    give_up_s: float = Field(120, ge=1, le=1e6)
    """A transfer is abandoned after this long without a link."""
    when_parked: bool = False
    """Whether the radio stays on between trips, where the vehicle stopped."""
    server_mbps: Mbps | None = None
    """Most that the server sends, and receives, in all. Default: no limit."""
    dead_zones: list[DeadZone] = []
    """Places with no radio."""
    outages: list[Outage] = []
    """Sites that are down for a time."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, data: Any) -> Any:
        data = {} if data is None else {"preset": data} if isinstance(data, str) else data
        if not isinstance(data, dict):
            return data
        merged = dict(data)
        for link, defaults in _PRESETS.get(_word(data.get("preset")), _PRESETS["urban"]).items():
            given = (data.get(link) or {}) if link == "v2v" else SitedSettings.spelled_out(data.get(link))
            if link != "v2v" and link not in data and (data.get("measured") or not is_left_out(data.get("link"))):
                given = {"enabled": False}
            merged[link] = _over(defaults, given) if isinstance(given, dict) else given
        return merged

    def model_post_init(self, _: Any) -> None:
        if self.fading and self.measured:
            raise ValueError("fading needs a signal to act on, and `measured` gives only rates. Leave one of them out")

    @property
    def is_ideal(self) -> bool:
        return self.preset == "ideal"
