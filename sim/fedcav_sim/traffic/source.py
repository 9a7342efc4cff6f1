"""From `traffic.source` to a trace and a map. SUMO runs once for each content of its inputs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
lazy from pyarrow import ArrowInvalid, parquet

from fedcav.cache import cached, file_sha256, source_sha256
from fedcav.errors import FedcavError, InputError
from fedcav.seeds import derive
from fedcav_sim.traffic import sumo
from fedcav_sim.traffic.bodies import Body, read_bodies
from fedcav_sim.traffic.config import SumoConfig, as_listed
from fedcav_sim.traffic.fcd import is_table, read_samples
from fedcav_sim.traffic.resample import build_trace
from fedcav_sim.traffic.settings import DemandSettings, Kind, TrafficSettings
from fedcav_sim.traffic.streets import Streets, read_streets
from fedcav_sim.traffic.trace import Trace
from fedcav_sim.traffic.xmlstream import root_tag
lazy from fedcav_sim.traffic.demand import Demand

_OPEN_ENDED_S = 86_400.0
_GENERATED_S = 3600.0


@dataclass(frozen=True)
class Simulation:
    """One run of SUMO."""

    config: SumoConfig
    seed: int
    duration_s: float | None

    @property
    def begin_s(self) -> float:
        return self.config.time_s("begin", 0)

    @property
    def step_s(self) -> float:
        """The whole number of SUMO's steps that is nearest to a second."""
        sumo_step_s = self.config.time_s("step-length", 1)
        return sumo_step_s * max(1, round(1 / sumo_step_s))

    def bodies(self) -> dict[str, Body]:
        return read_bodies(self.config.files("additional-files") + self.config.files("route-files"))

    @contextmanager
    def options(self) -> Iterator[tuple[dict[str, object], Path]]:
        """SUMO's options, to be run in the config's folder, and the passing folder that takes every output."""
        own_end_s = self.config.time_s("end", -1)
        ends_s = [self.begin_s + (self.duration_s or _OPEN_ENDED_S), *([own_end_s] if own_end_s >= 0 else [])]
        with TemporaryDirectory(prefix="fedcav-") as folder:
            # Detectors in additional files name outputs too. SUMO puts this prefix between an output's folder and
            # its name, so climbing to the root sends them all here, wherever they pointed.
            prefix = f"..{os.sep}" * 64 + str(Path(folder).relative_to(Path(folder).anchor)) + os.sep
            ours = {"end": min(ends_s), "seed": self.seed, "output-prefix": prefix, "no-step-log": "true"}
            yield {**self.config.options, **ours, "no-warnings": "true"}, Path(folder)


@dataclass(frozen=True)
class Traffic:
    trace: Trace
    streets: Streets
    input_hashes: dict[str, str]
    simulation: Simulation | None
    """None for a recorded trace."""


def source_kind(path: Path) -> str:
    """`config`, `network`, `trace` or `osm`, judged by content."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder. Name the SUMO config, network or trace in it.")
    if path.suffix.lower() in (".pbf", ".bz2", ".zip", ".xz"):
        raise InputError(
            f"{path}: only plain or gzipped XML is read. Unpack it, or for a .pbf: osmium cat FILE -o map.osm"
        )
    if is_table(path):
        return "trace"
    tag = root_tag(path)
    kinds = {
        "configuration": "config",
        "sumoConfiguration": "config",
        "net": "network",
        "fcd-export": "trace",
        "osm": "osm",
    }
    if tag not in kinds:
        raise InputError(f"{path}: starts with <{tag}>, so it is no SUMO config, network or FCD trace")
    return kinds[tag]


def load_traffic(settings: TrafficSettings, duration_s: float | None, seed: int) -> Traffic:
    """The traffic's first `duration_s`, or all of it."""
    source = settings.source
    assert source is not None
    kind = source_kind(source)
    if kind == "osm":
        raise InputError(f"{source}: import an OpenStreetMap file first: fedcav-sim new DIR --from {source}")
    hashes = {file.name: file_sha256(file) for file in (source, settings.network, *settings.shapes) if file}
    simulation, is_generated = None, False
    if kind == "trace":
        streets = read_streets(settings.network, settings.shapes)
        trace = _recorded(source, hashes[source.name], streets)
        _refuse_if_off_the_map(trace, streets)
    elif settings.network:
        raise InputError(f"traffic.network: is for recorded traces, and {source.name} brings its own network")
    else:
        config = (
            SumoConfig.read(source) if kind == "config" else SumoConfig(source, {"net-file": as_listed(source.name)})
        )
        streets = read_streets(config.files("net-file")[0], config.files("additional-files") + settings.shapes)
        simulation = Simulation(config, derive(seed, "traffic") % 2**31, duration_s)
        if is_generated := config.is_bare:
            simulation = _with_demand(simulation, settings)
        inputs = simulation.config.input_hashes()
        hashes |= {Path(name).name: digest for name, digest in inputs.items()}
        trace = _simulated(simulation, list(inputs.values()), streets)
    if settings.demand != DemandSettings() and not is_generated:
        raise InputError(f"traffic.demand: does not apply, since {source.name} has its own trips. Name a bare network.")
    trace = trace.until(duration_s) if duration_s else trace
    if not len(trace.trips):
        raise InputError(f"{source}: no vehicle drives in the first {duration_s:g} s")
    if trace.trips["kind"].min() > Kind.TRUCK:
        raise InputError(f"traffic.source: the first {trace.duration_s:g} s of {source.name} hold no car, bus or truck")
    return Traffic(trace, streets, hashes, simulation)


def _refuse_if_off_the_map(trace: Trace, streets: Streets) -> None:
    if streets.junctions:
        corners_m = np.array([(junction.x_m, junction.y_m) for junction in streets.junctions])
        middle_m = np.median(trace.trips["from_m"], axis=0)
        if (away_m := np.linalg.norm(middle_m - middle_m.clip(corners_m.min(axis=0), corners_m.max(axis=0)))) > 1000:
            raise InputError(
                f"traffic.network: lies {away_m / 1000:,.0f} km from the trace. Do they share coordinates?"
            )


def _with_demand(simulation: Simulation, settings: TrafficSettings) -> Simulation:
    config, duration_s = simulation.config, simulation.duration_s or _GENERATED_S
    network = config.files("net-file")[0]

    def build(folder: Path) -> None:
        Demand(network, simulation.seed).write(folder / "demand.rou.xml", settings.demand, duration_s)

    inputs = [file_sha256(network), settings.demand.model_dump(), duration_s, simulation.seed, source_sha256(__file__)]
    routes = cached("demand", inputs, build) / "demand.rou.xml"
    options = {
        "time-to-teleport": "120",
        **config.options,
        "route-files": as_listed(routes),
        "ignore-route-errors": "true",
    }
    options |= {"begin": "0", "end": str(duration_s)}
    return replace(simulation, config=SumoConfig(config.origin, options))


def _recorded(path: Path, digest: str, streets: Streets) -> Trace:
    def build(folder: Path) -> None:
        trace = build_trace(read_samples(path), path, folder, {}, streets.projection)
        trace.save(folder)

    return Trace.load(cached("traces", [digest, streets.projection, source_sha256(__file__)], build))


def _simulated(simulation: Simulation, input_hashes: list[str], streets: Streets) -> Trace:
    origin = simulation.config.origin

    def build(folder: Path) -> None:
        with simulation.options() as (options, outputs):
            options |= {
                "fcd-output": "vehicles.parquet",
                "person-fcd-output": "persons.xml",
                "fcd-output.attributes": "x,y,angle,speed,type",
                "fcd-output.skip-empty": "true",
                "device.fcd.begin": simulation.begin_s,
                "device.fcd.period": simulation.step_s,
                "person-device.fcd.period": simulation.step_s,
                "precision": 6,
            }
            sumo.run("sumo", options, origin.parent, origin)
            files = [outputs / "vehicles.parquet", outputs / "persons.xml"]
            try:
                samples = parquet.read_metadata(files[0]).num_rows
            except ArrowInvalid:  # SUMO reports no failed write
                raise FedcavError(
                    f"SUMO's output in {outputs.parent} is cut off. If that disk is full, set TMPDIR."
                ) from None
            if not samples:
                raise InputError(f"{origin}: no vehicle drives from {simulation.begin_s:g} s to {options['end']:g} s")
            parts = chain.from_iterable(map(read_samples, files))
            build_trace(parts, origin, folder, simulation.bodies(), streets.projection, simulation.begin_s).save(folder)

    code = [sumo.sumo_version(), source_sha256(__file__)]
    inputs = [simulation.config.options, input_hashes, simulation.seed, simulation.duration_s, code]
    return Trace.load(cached("traces", inputs, build))
