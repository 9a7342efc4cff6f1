"""Traffic that SUMO computes. It runs once for each content of its inputs."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

lazy from pyarrow import ArrowInvalid, parquet

from fedcav.cache import cached, file_sha256, source_sha256
from fedcav.errors import FedcavError, InputError
from fedcav_sim.traffic import sumo
from fedcav_sim.traffic.bodies import Body, read_bodies
from fedcav_sim.traffic.config import SumoConfig, as_listed
from fedcav_sim.traffic.dropped import TALLY_OPTIONS, Survey, Tally, notes_on_survey, notes_on_tally
from fedcav_sim.traffic.fcd import read_samples
from fedcav_sim.traffic.resample import build_trace
from fedcav_sim.traffic.settings import TrafficSettings
from fedcav_sim.traffic.streets import Streets
from fedcav_sim.traffic.trace import Trace
from fedcav_sim.traffic.watchdog import scratch_folder
lazy from fedcav_sim.traffic.demand import Demand

_OPEN_ENDED_S = 86_400.0
_GENERATED_S = 3600.0
_NOTES_FILE = "notes.json"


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

    @property
    def end_s(self) -> float:
        own_end_s = self.config.time_s("end", -1)
        end_s = self.begin_s + (self.duration_s or _OPEN_ENDED_S)
        return min(end_s, own_end_s) if own_end_s >= 0 else end_s

    @cached_property
    def _survey(self) -> Survey:
        return Survey.of(self.config, self.begin_s, self.end_s)

    def bodies(self) -> dict[str, Body]:
        return read_bodies(self.config.files("additional-files") + self.config.files("route-files"))

    @contextmanager
    def options(self) -> Iterator[tuple[dict[str, object], Path]]:
        """SUMO's options, to be run in the config's folder, and the passing folder that takes every output."""
        ours = {"end": self.end_s, "seed": self.seed, "no-step-log": "true", "no-warnings": "true", **TALLY_OPTIONS}
        if not self._survey.is_sorted:
            ours["route-steps"] = 0  # load every route at the start, so that their order does not matter
        if "mesosim" in self.config.options:
            ours["meso-interpolate-pos"] = "true"  # or else a vehicle jumps from one stretch of road to the next
        with scratch_folder() as folder:
            # Detectors in additional files name outputs too. SUMO puts this prefix between an output's folder and
            # its name, so climbing to the root sends them all here, wherever they pointed.
            prefix = f"..{os.sep}" * 64 + str(folder.relative_to(folder.anchor)) + os.sep
            yield {**self.config.options, **ours, "output-prefix": prefix}, folder

    def notes(self, tally: Tally, options: Mapping[str, object]) -> list[str]:
        """Sentences on the demand that did not drive in a run with these options."""
        is_cut_by_us = self.duration_s is None and self.end_s != self.config.time_s("end", -1)
        return [
            *notes_on_survey(self._survey, self.config, is_cut_by_us),
            *notes_on_tally(tally, self._survey, {name: str(value) for name, value in options.items()}),
        ]


def with_demand(simulation: Simulation, settings: TrafficSettings) -> Simulation:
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
    return replace(simulation, config=replace(config, options=options))


def simulated_trace(simulation: Simulation, input_hashes: list[str], streets: Streets) -> tuple[Trace, list[str]]:
    """The trace, and sentences on any demand that SUMO left out."""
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
                tally = Tally.read(outputs)
            except ArrowInvalid, InputError:  # SUMO reports no failed write
                raise FedcavError(
                    f"SUMO's output in {outputs.parent} is cut off. If that disk is full, set TMPDIR."
                ) from None
            notes = simulation.notes(tally, options) + _notes_on_early_end(simulation, tally)
            if not samples:
                span = f"from {simulation.begin_s:g} s to {simulation.end_s:g} s"
                raise InputError(" ".join([f"{origin}: no vehicle drives {span}.", *notes]))
            (folder / _NOTES_FILE).write_text(json.dumps(notes))
            parts = chain.from_iterable(map(read_samples, files))
            build_trace(parts, origin, folder, simulation.bodies(), streets.projection, simulation.begin_s).save(folder)

    code = [sumo.sumo_version(), source_sha256(__file__)]
    inputs = [simulation.config.options, input_hashes, simulation.seed, simulation.duration_s, code]
    entry = cached("traces", inputs, build)
    return Trace.load(entry), [*simulation.config.notes, *json.loads((entry / _NOTES_FILE).read_text())]


def _notes_on_early_end(simulation: Simulation, tally: Tally) -> list[str]:
    """A sentence if SUMO stopped early as its config asks. Any other early end is an error."""
    if tally.end_s >= simulation.end_s - simulation.step_s:
        return []
    stopped = f"SUMO stopped at {tally.end_s:g} s and not at {simulation.end_s:g} s"
    if (limit := simulation.config.options.get("max-num-teleports")) is None:
        raise FedcavError(f"{simulation.config.origin}: {stopped}. Nothing was kept.")
    return [f"{stopped}, because its teleports passed max-num-teleports ({limit})."]
