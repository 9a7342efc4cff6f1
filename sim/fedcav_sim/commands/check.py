"""`fedcav-sim check`: every mistake at once, or a look at coverage, fleet and data before any training."""

from base64 import b64encode
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from markupsafe import Markup
from matplotlib import rc_context

from fedcav.plugins import refusing_exit
from fedcav.runtime.pool import Pool
from fedcav_sim.commands.progress import OnProgress, Status
from fedcav_sim.engine.records import Outcome
from fedcav_sim.engine.testbed import Testbed
from fedcav_sim.flower.inputs import AppInputs, inputs_of
from fedcav_sim.flower.simulation import AppSimulation
from fedcav_sim.radio.link import NO_SITE
from fedcav_sim.reporting.coverage import STYLE, coverage_figure
from fedcav_sim.results import folder as folders
from fedcav_sim.results.phrases import clock, counted, losses, quantity
from fedcav_sim.results.typeset import for_notebook
from fedcav_sim.scenario.loader import RawScenario, ScenarioSource
from fedcav_sim.scenario.overrides import Overrides
from fedcav_sim.simulation.inputs import ScenarioInputs
from fedcav_sim.simulation.rehearsal import rehearse
from fedcav_sim.simulation.simulation import Simulation
from fedcav_sim.simulation.survey import survey

_SPREADS = "Times are medians, with the 10th to 90th percentile in brackets."
_STAND_IN = "This timeline reads training results, so these figures are for random selection, in plain rounds for fda."
_RATE_SAMPLES = 200


@dataclass(frozen=True)
class Preview:
    """What `check` found. Printing it gives what the command prints, and a notebook shows the pictures too."""

    findings: dict[str, str]
    """What the command prints, as a sentence or two under each heading."""
    driving_share: float
    """The share of the fleet's time that is spent driving."""
    finishing_share: float | None
    """The share of the ended attempts that are aggregated. Training does not change it."""
    pictures: list[Path]
    """The picture files that were written."""

    def __str__(self) -> str:
        lines = [f"  {topic:<10}{text}" for topic, text in self.findings.items()]
        return "\n".join(
            ["The scenario is valid.", "", *lines, "", _SPREADS, *(f"Picture: {path}" for path in self.pictures)]
        )

    def _repr_html_(self) -> str:
        pictures = (b64encode(path.read_bytes()).decode() for path in self.pictures)
        images = (Markup('<img src="data:image/png;base64,{}">').format(png) for png in pictures)
        return for_notebook(Markup("<pre>{}</pre>").format(self), *images)


class _Contacts:
    """Watches how long vehicles stay with one site, and samples the rates that they would get alone."""

    def __init__(self, vehicles: int) -> None:
        self._site = np.full(vehicles, NO_SITE)
        self._since_s = np.zeros(vehicles)
        self.contacts: list[tuple[int, float]] = []
        self.covered_steps = 0
        self.up_bps: list[float] = []

    def __call__(self, testbed: Testbed) -> None:
        network = testbed.air.network
        world = testbed.world
        assert network is not None and world.trace is not None
        self.close(testbed.env.time_s, network.site != self._site)
        self._site = network.site.copy()
        self.covered_steps += int((world.driving & (network.site != NO_SITE)).sum())
        if world.step % (1 + world.trace.steps // _RATE_SAMPLES) == 0:
            self.up_bps += network.lone_rates_bps(np.flatnonzero(network.site != NO_SITE), upward=True).tolist()

    def close(self, time_s: float, changed: np.ndarray | bool = True) -> None:
        ended = changed & (self._site != NO_SITE)
        self.contacts += zip(self._site[ended].tolist(), (time_s - self._since_s[ended]).tolist(), strict=True)
        self._since_s[changed] = time_s


@refusing_exit()
def check(
    scenario: ScenarioSource,
    overrides: Overrides | None = None,
    *,
    out: str | Path | None = None,
    on_progress: OnProgress | None = None,
) -> Preview:
    """Read every input and simulate the timeline. Pictures go into `out`, or a fresh folder under `runs/`.

    Raises:
        InputError: Listing every mistake found.
    """
    raw = RawScenario(scenario, overrides)
    report = on_progress or (lambda _: None)
    settings = raw.validate()
    folders.refuse_if_taken(out)
    with closing(Pool(1)) as pool:
        inputs = inputs_of(settings, pool)
        report(Status("preparing traffic, data and radio"))
        inputs.load(raw, examples=True)
    report(Status("simulating the timeline"))
    watched: list[_Contacts] = []

    def make(inputs: ScenarioInputs) -> Simulation:
        simulation = (
            AppSimulation(inputs, calls_app=False)
            if isinstance(inputs, AppInputs)
            else Simulation(inputs, replay=False)
        )
        watched.append(_Contacts(inputs.vehicles))
        if simulation.testbed.air.network:
            simulation.watchers.append(watched[-1])
        return simulation

    simulation = rehearse(inputs, make)
    testbed = simulation.testbed
    attempts = testbed.log.attempts
    contacts = watched[-1]
    contacts.close(simulation.time_s)

    world = testbed.world
    driving_share = float(world.steps_driven.mean() / (world.step + 1)) if world.trace else 1.0
    findings = _traffic(inputs, driving_share) | _radio(inputs, testbed, contacts)
    if jobs_s := [attempt.train_s for attempt in attempts if attempt.upload_s or attempt.up_bytes]:
        findings["Training"] = f"{_spread(jobs_s)} on a vehicle"
    outcomes = testbed.log.outcomes
    ended = losses(outcomes)[1]
    kept = outcomes.pop(Outcome.AGGREGATED, 0)
    under_way = outcomes.pop(Outcome.RUN_ENDED, 0)
    if attempts:
        lost = [f"{count:,} {cause}" for cause, count in outcomes.items()]
        findings["Attempts"] = f"{kept:,} of {ended:,} finish" + (f" ({kept / ended:.0%})" if ended else "")
        findings["Attempts"] += f"; lost: {', '.join(lost)}" if lost else ""
        findings["Attempts"] += f"; {under_way:,} more under way at the end" if under_way else ""
        images = testbed.log.images_aggregated
        findings["Work"] = f"{counted(images, 'image')} to train on, for {counted(testbed.server.version, 'version')}"
    folder = folders.create(out, f"{raw.name}-check")
    if settings.runs_app:
        findings.pop("Upload", None)
        findings["Apps"] = "both load; only a run tells which messages they send"
    else:
        findings["Data"] = inputs.data.preview(folder)
    if said := [_STAND_IN] * (simulation.inputs is not inputs) + simulation.notes():
        findings["Note"] = " ".join(said)
    if network := testbed.air.network:
        with rc_context(STYLE):  # type: ignore[arg-type]
            static_map = survey(network.environment.trace, network.environment.streets, network)
            coverage_figure(static_map, width_in=8).savefig(folder / "coverage.png", dpi=140)
    return Preview(findings, driving_share, kept / ended if ended else None, sorted(folder.iterdir()))


def _spread(values_s: list[float] | np.ndarray, weights: list[float] | None = None) -> str:
    low, middle, high = np.percentile(values_s, [10, 50, 90], method="inverted_cdf", weights=weights)
    return f"{middle:,.1f} s ({low:,.1f} to {high:,.1f})"


def _traffic(inputs: ScenarioInputs, driving_share: float) -> dict[str, str]:
    if not (inputs.traffic and inputs.fleet):
        return {"Fleet": f"{counted(inputs.vehicles, 'vehicle')}, with no traffic"}
    trace = inputs.traffic.trace
    buildings = counted(len(inputs.traffic.streets.buildings), "building")
    possible = counted(inputs.fleet.available, "possible vehicle")
    trips = f"{counted(len(trace.trips), 'trip')} in {clock(trace.duration_s)}"
    if (run_s := inputs.scenario.duration_s) and run_s + trace.step_s < trace.duration_s:
        trips += f", of which the run takes the first {clock(run_s)}"
    return {
        "Traffic": f"{trips}; {buildings}",
        "Fleet": f"{inputs.vehicles:,} of {possible}, driving {driving_share:.0%} of the time",
    }


def _radio(inputs: ScenarioInputs, testbed: Testbed, contacts: _Contacts) -> dict[str, str]:
    if (network := testbed.air.network) is None:
        return {"Network": "ideal: every transfer is instant"}
    findings = {
        "Coverage": f"{contacts.covered_steps / max(1, testbed.world.steps_driven.sum()):.0%} of the time spent driving"
    }
    site_links = network.site_links
    for link in network.links:
        lasted_s = [seconds for site, seconds in contacts.contacts if site_links[site] is link]
        use = f"contacts, weighted by length, last {_spread(lasted_s, lasted_s)}" if lasted_s else "never used"
        findings[{"rsu": "RSUs", "cell": "Cells", "link": "Link"}.get(link.name, "Measured")] = (
            f"{counted(len(link.sites.names), 'site')}; {use}"
        )
    if rates_bps := [rate_bps for rate_bps in contacts.up_bps if rate_bps > 0]:
        deadline_s = inputs.scenario.federation.deadline_s
        up_bytes = testbed.server.payload(progress=1).up_bytes
        upload_s = 8 * up_bytes / np.array(rates_bps)
        findings["Upload"] = f"{quantity(up_bytes, 'B')}, alone on its site, takes {_spread(upload_s)}; " + (
            f"the deadline is {deadline_s:g} s" if deadline_s else "there is no deadline"
        )
    return findings
