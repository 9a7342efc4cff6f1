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
    """A transfer arrives this many seconds after its last bit is sent."""
    startup_s: Delay = 0
    """A transfer spends this many seconds on handshakes and slow start before its first bit, and again after each
    outage."""
    send_w: Watts = 0
    """The vehicle's radio draws this many watts while it uploads."""
    receive_w: Watts = 0
    """The vehicle's radio draws this many watts while it downloads."""


class SitedSettings(LinkSettings):
    """A link through fixed sites. Short forms: `off`, or the name of a preset."""

    PRESETS: ClassVar[dict[str, dict[str, Any]]]

    enabled: bool = True
    """If false, the network does not have the link."""
    sites: SiteSettings
    """This section says where the link's sites are."""
    propagation: Literal["uma", "umi", "rma"]
    """Path loss follows this model of TR 38.901: urban macro, urban micro (street canyon) or rural macro."""
    height_m: float = Field(ge=2, le=150)
    """The sites' antennas are this many metres above the ground."""
    carrier_ghz: float = Field(ge=0.5, le=100)
    """The link uses this carrier frequency, in GHz."""
    antenna_gain_db: Decibels
    """The antennas of both ends together gain this many dB, less cable losses."""
    backhaul_mbps: Mbps | None = None
    """One site passes at most this many Mbit/s to the server, and as many from it. By default there is no limit."""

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
    """This technology sets the defaults of the other keys. `lte` has 20 MHz each way at 1.8 GHz. `nr` has 100 MHz at
    3.5 GHz, split in time as DDDSU."""
    antenna_gain_db: Decibels = 16
    """The antennas of both ends together gain this many dB, less cable losses."""
    blocks: int = Field(ge=1, le=10_000)
    """The band is divided into this many resource blocks."""
    block_hz: float = Field(ge=1e3, le=1e8)
    """One resource block is this many hertz wide."""
    down_share: float = Field(gt=0, le=1)
    """The downlink has the band for this share of the time. It is 1 if each direction has its own band (FDD)."""
    up_share: float = Field(gt=0, le=1)
    """The uplink has the band for this share of the time. It is 1 if each direction has its own band (FDD)."""
    down_cap_bps_hz: float = Field(gt=0, le=100)
    """The downlink carries at most this many bit/s per hertz, however good the signal is."""
    up_cap_bps_hz: float = Field(gt=0, le=100)
    """The uplink carries at most this many bit/s per hertz, however good the signal is."""
    site_power_dbm: Decibels = 46
    """A site transmits at this power, in dBm, over the whole band."""
    vehicle_power_dbm: Decibels = 23
    """A vehicle transmits at up to this power, in dBm, over the blocks that it is given."""
    site_noise_figure_db: Decibels = 5
    """The site's receiver has this noise figure, in dB."""
    vehicle_noise_figure_db: Decibels = 7
    """The vehicle's receiver has this noise figure, in dB."""
    combining_gain_db: Decibels
    """The site gains this many dB by combining its several receive antennas."""
    power_control_dbm: float | None = Field(ge=-200, le=100)
    """This power, in dBm, is P0 of the uplink's power control. A vehicle puts at most P0 + slope × path loss into each
    block. With `null` it always uses full power."""
    power_control_slope: Share = 0.8
    """Power control makes up for this share of the path loss."""
    up_noise_rise_db: float = Field(6, ge=0, le=100)
    """The users of other cells lift the uplink's noise by this many dB when those cells are full."""
    base_load: Share = 0.21
    """Users who are not on the road take this share of each cell's blocks."""
    load_per_vehicle: Share = 0.003
    """Each motor vehicle in a cell takes this share of its blocks, so that rush hour congests it."""
    max_load: float = Field(0.95, ge=0, le=0.99)
    """`base_load` and `load_per_vehicle` together take at most this share of a cell's blocks."""
    slice_share: Share = 0
    """This share of each cell's blocks is reserved for learning, whatever the load."""
    hysteresis_db: float = Field(3, ge=0, le=100)
    """A vehicle hands over when another cell is this many dB stronger."""
    handover_s: Delay = 0.05
    """A handover interrupts a transfer for this many seconds."""
    send_w: Watts = 3
    """The vehicle's radio draws this many watts while it uploads."""
    receive_w: Watts = 1.5
    """The vehicle's radio draws this many watts while it downloads."""


class Dot11Settings(LinkSettings):
    """What the roadside and the vehicle-to-vehicle use of 802.11 have in common."""

    power_dbm: Decibels = 23
    """Every sender transmits at this power, in dBm."""
    noise_figure_db: Decibels = 9
    """Every receiver has this noise figure, in dB."""
    margin_db: Decibels = 6
    """A sender keeps this many dB in hand against fading when it chooses a rate step."""
    beacon_hz: float = Field(10, ge=0, le=1000)
    """Each motor vehicle in range sends this many safety beacons a second. They take their airtime first."""
    beacon_bytes: int = Field(300, ge=1, le=2304)
    """A safety beacon has this many bytes. It is sent at the third rate step."""
    max_beacon_share: Share = 0.8
    """Beacons take at most this share of the airtime, as congestion control would ensure."""
    latency_s: Delay = 0.005
    """A transfer arrives this many seconds after its last bit is sent."""
    startup_s: Delay = 0.02
    """A transfer spends this many seconds on handshakes and slow start before its first bit, and again after each
    outage."""
    send_w: Watts = 2
    """The vehicle's radio draws this many watts while it uploads."""
    receive_w: Watts = 1
    """The vehicle's radio draws this many watts while it downloads."""


class RsuSettings(Dot11Settings, SitedSettings):
    """Roadside units, each on a channel of its own. Short forms: `off`, `802.11p` or `wifi`."""

    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        "802.11p": {"carrier_ghz": 5.89, "association_s": 0.1},
        "wifi": {"carrier_ghz": 5.2, "association_s": 2.0, "beacon_hz": 0, "power_dbm": 20},
    }

    preset: Literal["802.11p", "wifi"] = "802.11p"
    """This technology sets the defaults of the other keys. `802.11p` has 10 MHz and 3 to 27 Mbit/s. `wifi` is 802.11a,
    with 20 MHz and 6 to 54 Mbit/s."""
    propagation: Literal["uma", "umi", "rma"] = "umi"
    """Path loss follows this model of TR 38.901: urban macro, urban micro (street canyon) or rural macro."""
    height_m: float = Field(10, ge=2, le=150)
    """The units' antennas are this many metres above the ground."""
    antenna_gain_db: Decibels = 6
    """The antennas of both ends together gain this many dB, less cable losses."""
    association_s: Delay
    """A vehicle can use a unit this many seconds after it comes into range."""
    hysteresis_db: float = Field(6, ge=0, le=100)
    """A vehicle moves to another unit when that one is this many dB stronger."""
    join_margin_db: float = Field(10, ge=0, le=100)
    """A vehicle leaves another link for a unit only when the signal is this many dB above what the slowest rate step
    needs. It then stays for as long as it can. Without such a margin it would hop to and fro at the edge of
    coverage."""


class V2vSettings(Dot11Settings):
    """802.11p between vehicles, on a channel apart from the roadside units'."""

    propagation: Literal["urban", "highway"] = "urban"
    """Path loss follows this model of TR 37.885."""
    carrier_ghz: float = Field(5.89, ge=0.5, le=100)
    """The link uses this carrier frequency, in GHz."""
    antenna_gain_db: Decibels = 6
    """The antennas of both ends together gain this many dB."""
    range_m: float = Field(300, ge=1, le=10_000)
    """Vehicles that are more than this many metres apart have no link, and do not contend for the channel."""


class MeasuredSettings(LinkSettings):
    """Rates that the user brings. This turns cells and roadside units off, unless they are given too."""

    up: Mbps | InputPath
    """Uploads have this rate: a number of Mbit/s, or a file. The file is a Mahimahi trace, or a table of rates by time
    or by position (a drive test)."""
    down: Mbps | InputPath | None = None
    """Downloads have this rate, in Mbit/s or as a file like that of `up`. The default is the same as `up`."""
    shared: bool = False
    """If true, all vehicles share the rate in each direction. Otherwise each has it to itself."""
    stagger: bool = True
    """If true, each vehicle replays a time series from its own starting point. The series repeats."""
    reach_m: float = Field(50, ge=1, le=100_000)
    """A drive test gives the median of its nearest five samples within this many metres. Further away there is no
    link."""
    metered: bool = True
    """If true, the link's bytes are counted with the cellular ones."""


class DeadZone(Span):
    """A place with no radio at all, such as a tunnel."""

    area: Area
    """There is no radio in this area: the id of a polygon on the map, or its corners in metres."""


class Outage(Span):
    """A site that is down."""

    site: str
    """The site with this name is down."""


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
    """This preset sets the defaults of `cell`, `rsu` and `v2v`. `ideal` makes transfers instant, and ignores the
    rest."""
    cell: CellSettings
    """This section describes the cellular network."""
    rsu: RsuSettings
    """This section describes the roadside units."""
    v2v: V2vSettings
    """This section describes the links between vehicles, for protocols that send from one to another."""
    measured: MeasuredSettings | None = None
    """This section gives the vehicles a link with measured or constant rates."""
    link: AnyLinkModel = None
    """This names a link model: `shannon`, or one of your own. It turns cells and roadside units off, unless they are
    given too."""
    fading: AnyFading = None
    """Every link has this block fading. The default is `none`."""
    policy: Literal["rsu_first", "cell_first", "fastest"] = "fastest"
    """This chooses which link a vehicle uses when it has several. `fastest` compares upload rates as if the vehicle
    were alone."""
    line_of_sight: Literal["auto", "probability", "always"] = "auto"
    """This decides when a link has line of sight. `auto` uses the map's buildings if it has any, and otherwise the
    standard's probability."""
    shadowing: bool = True
    """If true, signals have log-normal shadowing, which is fixed to the map."""
    on_outage: Literal["resume", "restart"] = "resume"
    """This says whether a transfer goes on or starts again when its link comes back."""
    give_up_s: float = Field(120, ge=1, le=1e6)
    """A transfer is abandoned after this many seconds without a link."""
    when_parked: bool = False
    """If true, the radio stays on between trips, at the place where the vehicle stopped."""
    server_mbps: Mbps | None = None
    """The server sends at most this many Mbit/s in all, and receives at most as many. By default there is no limit."""
    dead_zones: list[DeadZone] = []
    """This list gives places that have no radio."""
    outages: list[Outage] = []
    """This list gives sites that are down for a time."""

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
