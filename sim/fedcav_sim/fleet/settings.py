"""The `fleet` section of a scenario."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from fedcav.attacks import AnyAttack, Attack
from fedcav.attacks.faults import Faults
from fedcav.errors import suggest
from fedcav.settings import Settings, section
from fedcav_sim.fleet.devices import DEVICES, Device
from fedcav_sim.fleet.work import Work

MAX_FLEET = 100_000


def _as_mix(value: Any) -> Any:
    return {value: 1} if isinstance(value, str) else value


class FleetSettings(Settings):
    """The connected vehicles."""

    size: int | None = Field(None, ge=1, le=MAX_FLEET)
    """This many vehicles are connected and can take part. The default is 40, or all that the traffic gives if that is
    fewer."""
    trip_share: float | None = Field(None, gt=0, le=1)
    """This share of the traffic's ids is connected, each as one vehicle. It takes the place of `size`."""
    devices: Annotated[dict[str, Annotated[float, Field(ge=0, le=1e9)]], BeforeValidator(_as_mix)] = {
        "orin_nano": 0.4,
        "orin_nx": 0.3,
        "agx_orin": 0.3,
    }
    """This map gives the chance that a vehicle has each device. One name gives all vehicles that device. `fedcav-sim
    list` shows the built-in ones."""
    profiles: dict[str, Device] = {}
    """This map defines devices of your own, by name."""
    compute_share: float = Field(0.5, ge=0.001, le=1)
    """This share of each device is left for training after the driving task."""
    energy_budget_j: float | None = Field(None, gt=0, le=1e15)
    """Each vehicle may spend this many joules on training and radio in the whole run. By default there is no limit."""
    work: dict[str, Work] = {}
    """This map gives some vehicles other local work. Each entry is for a device, by its name, or for one vehicle, by
    its number from 0."""
    fit: bool = False
    """If true, each job shrinks until it fits its device's memory and trains within half of the deadline."""
    faults: Faults = section()
    """This section makes some vehicles faulty."""
    attack: AnyAttack = None
    """Some vehicles poison the model with this attack, such as `backdoor` or `{name: scaling, vehicles: [3, 7]}`. The
    default is `none`."""

    def model_post_init(self, _: Any) -> None:
        if self.size is not None and self.trip_share is not None:
            raise ValueError("give size or trip_share, not both")
        if self.attack and self.faults.share:
            raise ValueError("give faults or attack, not both")
        for name in self.devices:
            if name not in self.profiles and name not in DEVICES:
                raise ValueError(f"devices: '{name}' is unknown. {suggest(name, [*DEVICES, *self.profiles])}")
        for name in self.work:
            if name not in self.devices and not name.isdecimal():
                raise ValueError(
                    f"work: '{name}' is no vehicle's number, nor in devices. {suggest(name, self.devices)}"
                )
        if not any(self.devices.values()):
            raise ValueError("devices: at least one chance must be above zero")

    @property
    def misbehaviour(self) -> Attack:
        """The attack, or else the one that `faults` stands for, which by default no vehicle makes."""
        return self.attack or self.faults.as_attack()

    def device(self, name: str) -> Device:
        return self.profiles.get(name) or Device.model_validate(DEVICES[name])
