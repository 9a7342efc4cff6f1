"""What a reader must be told before quoting a run."""

from collections.abc import Iterator, Sequence

from fedcav.runtime.backend import NoTraining
from fedcav_sim.engine.run_log import RunLog
from fedcav_sim.engine.testbed import Testbed
from fedcav_sim.scenario.settings import Scenario
from fedcav_sim.scenario.unused import unused_keys
from fedcav_sim.simulation.inputs import ScenarioInputs
from fedcav_sim.simulation.privacy import privacy_notes
from fedcav_sim.traffic.settings import Span
from fedcav_sim.traffic.trace import GRIDLOCK_STANDING_SHARE

_MOST_ATTACKERS_LISTED = 20
_CONTROLS = {
    "centralized": "This is a control: one model trains on the mobile run's images, and keeps its times and costs.",
    "ideal": "This is a control: the network is ideal, and the run stops at the mobile run's count of updates.",
    "matched": "This is a control: it repeats the mobile run's attempts, each on a vehicle that is chosen anew.",
}


def notes(inputs: ScenarioInputs, testbed: Testbed, mobile: RunLog | None) -> list[str]:
    """Whatever made the run other than its settings suggest."""
    return [
        *(inputs.traffic.notes if inputs.traffic else ()),
        *unused_keys(inputs.scenario),
        *inputs.data.notes,
        *testbed.data.notes(),
        *_of_the_method(inputs, testbed),
        *_of_the_attack(inputs.scenario, testbed),
        *privacy_notes(inputs.scenario, testbed),
        *inputs.trained_card.notes,
        *_of_the_jobs(inputs.scenario, testbed, mobile),
        *_of_the_end(inputs, testbed),
        *_of_the_course(inputs, testbed),
    ]


def estimated_devices(scenario: Scenario) -> list[str]:
    """Those in use whose throughput was never timed."""
    federation = scenario.federation
    names = [name for name, chance in scenario.fleet.devices.items() if chance]
    names += [federation.server_device] if scenario.semi or federation.algorithm.needs_server_model else []
    return sorted({name for name in names if scenario.fleet.device(name).basis == "estimated"})


def _of_the_method(inputs: ScenarioInputs, testbed: Testbed) -> Iterator[str]:
    scenario = inputs.scenario
    federation = inputs.scenario.federation
    algorithm = federation.algorithm
    optimizer = scenario.train.optimizer
    is_personal = not all(map(inputs.config.algorithm.shares, inputs.card.tensors))
    if algorithm.name == "fedbn" and scenario.control != "centralized" and not is_personal:
        yield "The model trains no BatchNorm layer, so FedBN is FedAvg here."
    if charged := scenario.train.charged_model:
        yield f"{scenario.model.name} trains in place of {charged}, whose FLOPs, memory and bytes the vehicles pay for."
    if (pretrain := scenario.model.pretrain) and not isinstance(testbed.server.backend, NoTraining):
        conditions = "".join(f", {name} {' or '.join(values)}" for name, values in pretrain.where.items())
        frames = len(getattr(inputs.dataset, "pretraining", ())) or pretrain.frames
        yield f"Version 0 was pretrained centrally for {pretrain.epochs} epochs on {frames:,} frames{conditions}."
    if scenario.evaluation.examples == "validation":
        yield "The scores are on the validation set, not the test set."
    if scenario.control != "none":
        yield _CONTROLS[scenario.control]
    if forgotten := scenario.forgetting.vehicles:
        yield f"These vehicles are forgotten, so their updates have no weight: {', '.join(map(str, forgotten))}."
    if erased := scenario.forgetting.federaser.vehicles:
        yield f"These vehicles are forgotten approximately, by FedEraser: {', '.join(map(str, erased))}."
    if federation.absences or federation.dropout:
        yield "This is a control: some absences or dropouts are scripted."
    if scenario.semi and scenario.semi.client_labels == "none":
        sent = "hold no training" if federation.algorithm.learns_without_labels else "are not used"
        yield f"This is a control: only the server trains. Updates that count as aggregated {sent}."
    if federation.selection.is_oracle:
        yield f"Selection '{federation.selection.name}' is an oracle: it reads the future."
    if is_personal and algorithm.keeps_state:
        yield "Clients keep part of the model, so each score is the mean over the four heard last."
    if federation.mode.name == "gossip":
        yield "The model that is scored is the mean of all the peers', which none of them holds."
    usual = scenario.model.train_settings({}).optimizer
    if optimizer == algorithm.train_defaults.get("optimizer") != usual:
        yield (
            f"Algorithm '{algorithm.name}' trains with {optimizer} by default, and most others with {usual}. "
            "To compare them, give all one train.optimizer."
        )


def _of_the_attack(scenario: Scenario, testbed: Testbed) -> Iterator[str]:
    if not (attack := scenario.fleet.attack) or scenario.pools_images:
        return
    name = attack.name.rpartition(":")[2]
    if not (attackers := list(testbed.attackers)):
        yield f"This is a control: no vehicle makes the attack '{name}'."
        return
    listed = ", ".join(map(str, attackers[:_MOST_ATTACKERS_LISTED])) + ", ..." * (
        len(attackers) > _MOST_ATTACKERS_LISTED
    )
    yield (
        f"The attack '{name}' is made by {len(attackers):,} of the vehicles ({listed}), from which came "
        f"{testbed.log.times_heard[attackers].sum():,} of the {testbed.log.updates:,} updates."
    )


def _of_the_jobs(scenario: Scenario, testbed: Testbed, mobile: RunLog | None) -> Iterator[str]:
    if resized := sum(record.imgsz not in (0, scenario.train.imgsz) for record in testbed.log.attempts):
        yield f"{resized:,} jobs had another resolution than train.imgsz; attempts.csv gives each one's."
    for name in scenario.fleet.devices:
        if (device := scenario.fleet.device(name)).power_w is None:
            yield f"Device '{name}' has no measured power, so its energy assumes {device.drawn_w:g} W."
    if mobile:
        ours, theirs = (
            f"{log.evaluations[-1].updates:,} updates of {log.images_aggregated:,} images"
            for log in (testbed.log, mobile)
        )
        yield f"It aggregated {ours}, and the mobile run {theirs}."


def _of_the_end(inputs: ScenarioInputs, testbed: Testbed) -> Iterator[str]:
    scenario = inputs.scenario
    ended = f"The run ended at {testbed.env.time_s:g} s"
    versions = testbed.server.version
    rounds = scenario.federation.rounds
    if testbed.server.reached_target:
        yield f"{ended}, when it reached evaluation.stop_map50."
    elif testbed.server.most_updates:
        yield f"{ended}."
    elif rounds and versions < rounds:
        yield f"{ended}, after {versions} of its {rounds} rounds."
    elif not (rounds or scenario.runs_app) and scenario.duration_s and testbed.env.time_s < scenario.duration_s:
        cause = (
            "the traffic ends there"
            if testbed.env.time_s == inputs.duration_s
            else "no vehicle could take part any more"
        )
        yield f"{ended}, not {scenario.duration_s:g} s: {cause}."


def _of_the_course(inputs: ScenarioInputs, testbed: Testbed) -> Iterator[str]:
    scenario = inputs.scenario
    traffic = inputs.traffic
    can_jam = traffic and traffic.sumo_run and not scenario.traffic.is_closed
    if traffic and can_jam and (standing := traffic.trace.standing_share()) > GRIDLOCK_STANDING_SHARE:
        yield f"The traffic is jammed: in its last quarter, vehicles stand still {standing:.0%} of the time."
    changes = scenario.zones == "evening" or any(zone.start_s or zone.end_s for zone in scenario.zones or ())
    if scenario.uses_camera and traffic and changes and testbed.env.time_s < 0.9 * traffic.trace.duration_s:
        yield (
            f"The evaluation frames span {traffic.trace.duration_s:g} s of traffic and the run only "
            f"{testbed.env.time_s:.0f} s, so they may show light and weather that it never met. "
            "A shorter traffic.horizon_s and duration_s bring them together."
        )
    spans: dict[str, Sequence[Span]] = {
        "zones": scenario.zones if isinstance(scenario.zones, list) else [],
        "network.dead_zones": scenario.network.dead_zones,
        "network.outages": scenario.network.outages,
        "traffic.events": scenario.traffic.events,
    }
    if late := [
        f"{key}.{index}"
        for key, listed in spans.items()
        for index, span in enumerate(listed)
        if span.start_s >= testbed.env.time_s
    ]:
        yield f"The run ended before the start of {', '.join(late)}. Times count from the run's start."
    if scenario.runs_app:
        return
    if not testbed.log.attempts:
        yield "No vehicle was asked: none had both a link and train.min_images images."
    elif not (testbed.server.version and testbed.log.outcomes.get("aggregated")):
        yield "No update was aggregated, so the model is as it began."
