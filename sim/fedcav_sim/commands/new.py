"""`fedcav-sim new`: from any map to a scenario that runs."""

import json
import math
import os
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from fedcav.errors import InputError, suggest
from fedcav_sim.commands.progress import OnProgress, Status
from fedcav_sim.results import folder as folders
from fedcav_sim.scenario.loader import load_scenario
from fedcav_sim.scenario.schema import scenario_schema
from fedcav_sim.scenario.settings import Scenario
from fedcav_sim.scenario.shipped import shipped_maps
from fedcav_sim.traffic.demand import Demand
from fedcav_sim.traffic.fleet import DEFAULT_FLEET_SIZE, Fleet, build_fleet, ids_to_set_aside
from fedcav_sim.traffic.osm import BUILDINGS_FILE, NETWORK_FILE, import_osm
from fedcav_sim.traffic.settings import Kind
from fedcav_sim.traffic.source import Traffic, load_traffic, source_kind
from fedcav_sim.traffic.sumo_config import SumoConfig
from fedcav_sim.traffic.trace import GRIDLOCK_STANDING_SHARE
from fedcav_sim.traffic.watchdog import scratch_folder

GRID_NOTE = (
    "'grid' here means the streets of downtown, with vehicles that come and go. "
    "For a closed fleet at one speed, write traffic: {source: grid, speed_mps: 15}."
)
_BUILT_IN = {"downtown": "downtown", "grid": "downtown", "highway": "highway", "rural": "rural"}
_NO_CYCLISTS = {"car": 0.75, "bus": 0.05, "truck": 0.2}
_DEMAND_TRIES = 5
_TEMPLATE = """\
# yaml-language-server: $schema=scenario.schema.json
# Paths are relative to this file. Any key can be overridden: fedcav-sim run scenario.yaml fleet.size=10
seed: 0
duration_s: {duration_s:g}
traffic:
{traffic}
fleet:
  size: {size:<19} # this traffic gives up to {available} vehicles
network:
  preset: {preset:<17} # urban, highway, rural or ideal; it places cells and roadside units
  # rsu: {{sites: {{place: greedy, count: 6}}}}
data:
  source: camera            # synthetic frames drawn from the traffic, or the path of a dataset
model:
  name: yolov8n
train:
  imgsz: 192                # long side of a frame
  charged_imgsz: 640        # the vehicles pay for training at this size
federation:
  mode: sync                # `fedcav-sim list` shows the modes, algorithms, selectors and codecs
  clients_per_round: 4
  deadline_s: 60            # an attempt that takes longer is lost
  period_s: 60              # a round starts at most this often
"""


def new(
    folder: str | Path,
    source: str | Path = "downtown",
    *,
    fleet: int | None = None,
    duration_s: float = 1800,
    profile: str | None = None,
    mix: Mapping[str, float] | None = None,
    on_progress: OnProgress | None = None,
) -> Path:
    """Write `scenario.yaml` into a new or empty folder, and return its path.

    Args:
        source: A SUMO config or network, an OpenStreetMap extract, an FCD trace, or `downtown`, `highway` or
            `rural`. `grid` is another name for `downtown`, and not the closed fleet of `traffic.source: grid`.
        fleet: The number of connected vehicles. Generated demand is made dense enough for them.
        duration_s: The simulated time that the scenario lasts.
        profile: How generated demand varies over time: `steady` or `rush`.
        mix: The shares of `car`, `bus`, `truck` and `cyclist` in generated demand.
    """
    folder = Path(folder)
    size = fleet or DEFAULT_FLEET_SIZE
    report = on_progress or (lambda _: None)
    demand = {key: value for key, value in {"profile": profile, "mix": mix and dict(mix)}.items() if value}
    load_scenario({"duration_s": duration_s, "fleet": {"size": fleet}, "traffic": {"demand": demand}})
    folders.refuse_if_taken(folder)
    with scratch_folder() as draft:  # so the user's folder is not touched until everything has worked
        report(Status("reading the map"))
        settings: dict[str, Any] = _bring_map(str(source), draft)
        if (network := _bare_network(settings["source"])) is not None:
            settings["demand"] = _demand(network, demand, size, str(source))
        elif demand:
            raise InputError(f"{source}: has its own traffic, so a profile or mix does not apply")
        report(Status("simulating the traffic"))
        scenario, traffic = _enough_traffic(settings, duration_s, size)
        if "demand" in settings and (standing := traffic.trace.standing_share()) > GRIDLOCK_STANDING_SHARE:
            raise InputError(
                f"{source}: the traffic for {size} vehicles jams this map: they end up "
                f"standing {standing:.0%} of the time. Ask for a smaller --fleet, or use a larger map."
            )
        built = _fleet(traffic, scenario.seed, fleet)
        text = _TEMPLATE.format(
            duration_s=min(duration_s, traffic.trace.duration_s) if traffic.sumo_run is None else duration_s,
            traffic=_traffic_lines(settings, scenario, folder.resolve(), draft),
            size=len(built.chains),
            available=built.available,
            preset=str(source) if str(source) in ("highway", "rural") else _preset(traffic),
        )
        folders.write_text(draft / "scenario.schema.json", json.dumps(scenario_schema(), indent=1))
        folders.write_text(draft / "scenario.yaml", text)
        _copy_into(folder, sorted(draft.iterdir()))
    return folder / "scenario.yaml"


def _copy_into(folder: Path, files: list[Path]) -> None:
    """Copy all of the files or none. Whatever else the folder has gained meanwhile stays as it is."""
    folders.make_folder(folder)
    with ExitStack() as undo:
        for file in files:
            copy = folder / file.name
            try:
                with copy.open("xb") as target:
                    undo.callback(copy.unlink)
                    target.write(file.read_bytes())
            except FileExistsError:
                raise InputError(f"{copy}: already exists, and nothing is ever overwritten.") from None
        undo.pop_all()


def _bring_map(source: str, folder: Path) -> dict[str, Any]:
    """Put the map into `folder`, and return the `traffic` section. The user's own SUMO files stay where they are."""
    path = Path(source).expanduser()
    if source in _BUILT_IN and not path.is_file():
        config = SumoConfig.read(shipped_maps()[_BUILT_IN[source]])
        shutil.copyfile(config.files("net-file")[0], folder / NETWORK_FILE)
        shutil.copyfile(config.files("additional-files")[0], folder / BUILDINGS_FILE)
    elif source == "ring" and not path.is_file():
        raise InputError(
            "ring: a closed fleet needs no map. In any scenario write traffic: {source: ring, speed_mps: 15}, "
            "or try: fedcav-sim run urban_rush traffic.source=ring"
        )
    elif not path.exists():
        raise InputError(f"{source}: no such file. {suggest(source, [*_BUILT_IN, *map(str, path.parent.glob('*.*'))])}")
    elif source_kind(path) == "osm":
        import_osm(path, folder)
    else:
        return {"source": path.resolve()}
    return {"source": folder / NETWORK_FILE, "shapes": [folder / BUILDINGS_FILE]}


def _bare_network(source: Path) -> Path | None:
    if source_kind(source) == "config" and (config := SumoConfig.read(source)).is_bare:
        return config.files("net-file")[0]
    return source if source_kind(source) == "network" else None


def _demand(network: Path, given: dict[str, Any], size: int, source: str) -> dict[str, Any]:
    """Return `traffic.demand`. By Little's law, a fleet is the departure rate times a trip and the gap after it."""
    roads = Demand(network, 0)
    for_fleet = 1.2 * size * 3600 / (roads.mean_trip_s + 40)
    usual = {"mix": _NO_CYCLISTS} if source in ("highway", "rural") else {}
    per_hour = max(min(roads.usual_vehicles_per_hour, 20 * for_fleet), for_fleet)
    return {"vehicles_per_hour": _tens(per_hour)} | usual | given


def _fleet(traffic: Traffic, seed: int, size: int | None = None) -> Fleet:
    return build_fleet(traffic.trace, seed, size, set_aside=ids_to_set_aside(traffic.trace, seed))


def _enough_traffic(settings: dict[str, Any], duration_s: float, size: int) -> tuple[Scenario, Traffic]:
    """Raise generated demand until it leaves a tenth to spare, for other seeds; lower it if it jams and need not."""
    for tries_left in reversed(range(_DEMAND_TRIES)):
        scenario = load_scenario({"duration_s": duration_s, "traffic": settings})
        traffic = load_traffic(scenario.traffic, scenario.traffic_s, scenario.seed)
        shortfall = 1.1 * size / _fleet(traffic, scenario.seed).available
        is_jammed = traffic.trace.standing_share() > GRIDLOCK_STANDING_SHARE
        if (shortfall <= 1) != is_jammed or "demand" not in settings or not tries_left:
            break
        factor = 0.6 if is_jammed else min(4, 1.1 * shortfall)
        settings["demand"]["vehicles_per_hour"] = _tens(settings["demand"]["vehicles_per_hour"] * factor)
    return scenario, traffic


def _tens(value: float) -> int:
    return 10 * math.ceil(value / 10)


def _preset(traffic: Traffic) -> str:
    rows = traffic.trace.rows[:: 1 + len(traffic.trace.rows) // 100_000]
    speeds_mps = rows["speed_mps"][traffic.trace.trips["kind"][rows["trip"]] <= Kind.TRUCK]
    usual_mps = float(np.median(speeds_mps)) if len(speeds_mps) else 0
    return "highway" if usual_mps > 23 else "rural" if usual_mps > 16 else "urban"


def _traffic_lines(settings: dict[str, Any], scenario: Scenario, folder: Path, draft: Path) -> str:
    def written(path: Path) -> str:
        near = path.name if path.parent == draft else os.path.relpath(path, folder)
        return json.dumps(near if near.count("..") <= 2 else str(path), ensure_ascii=False)  # YAML quotes as JSON does

    lines = [f"  source: {written(settings['source'])}"]
    if "shapes" in settings:
        lines.append(f"  shapes: {written(settings['shapes'][0])}")
    elif source_kind(settings["source"]) == "trace":
        lines.append("  # network: city.net.xml   # gives the camera roads, and the sites junctions")
    if "shapes" not in settings and source_kind(settings["source"]) != "config":
        lines.append("  # shapes: city.poly.xml   # buildings block the radio and the camera's view")
    if "demand" in settings:
        demand = scenario.traffic.demand
        lines += [
            "  demand:                   # trips are generated, because the map has none",
            f"    vehicles_per_hour: {demand.vehicles_per_hour:g}",
            f"    profile: {demand.profile:<14} # steady or rush",
            f"    mix: {{{', '.join(f'{kind}: {share:g}' for kind, share in demand.mix.items())}}}",
        ]
    return "\n".join(lines)
