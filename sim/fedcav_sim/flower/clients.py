"""The ClientApp on each vehicle: its call, its state, and the time that the scenario charges for it."""

import math
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from fedcav.errors import InputError
from fedcav.flower import private_api
from fedcav.flower.user_code import describe_error, seeded
from fedcav.seeds import derive
from fedcav_sim.engine.clock import TICKS_PER_S
from fedcav_sim.engine.protocols.flower import FlowerApp
from fedcav_sim.fleet.compute import JobPlan
from fedcav_sim.flower.clock import AppClock
from fedcav_sim.flower.messages import copy_message, copy_records, metrics_of
from fedcav_sim.flower.session import Session


class Answer(NamedTuple):
    reply: Message
    job: JobPlan
    slept_s: float


def is_training(message_type: str) -> bool:
    return message_type.partition(".")[0] == "train"


class Clients:
    def __init__(
        self, app: ClientApp, settings: FlowerApp, session: Session, clock: AppClock, files: Collection[Path]
    ) -> None:
        """`files` are the app's own, in which an error is placed."""
        self._app, self._settings, self._session, self._clock, self._files = app, settings, session, clock, files
        self._states: dict[int, RecordDict] = {}
        self._calls: Counter[int] = Counter()

    def answer(self, vehicle: int, message: Message) -> Answer:
        """Call the app now. If it raises, the reply is an error and the vehicle's state stays as it was."""
        session, context, message_type = self._session, self._context(vehicle), message.metadata.message_type
        self._calls[vehicle] += 1
        session.app_log.client_calls += 1
        with (
            self._clock.on_a_client() as caller,
            seeded(derive(session.testbed.seed, "app", vehicle, self._calls[vehicle])),
        ):
            try:
                reply = self._app(message, context)
                if not isinstance(reply, Message) or reply.metadata.reply_to_message_id != message.metadata.message_id:
                    raise TypeError(f"the {message_type} function should return Message(..., reply_to=its message)")
                self._states[vehicle] = context.state
            except (Exception, SystemExit) as error:
                cause = describe_error(error, self._files)
                session.app_log.client_errors.append(cause)
                session.app_log.lines.append(f"{session.env.time_s:12.3f} s  ERROR  vehicle {vehicle}: {cause}")
                # The reply leaves the file out, or its size would depend on where the app is kept.
                reply = Message(private_api.client_app_error(describe_error(error, ())), reply_to=message)
        job = self._job(vehicle, message_type, self._examples(reply))
        return Answer(copy_message(reply), job, caller.slept / TICKS_PER_S)

    def _context(self, vehicle: int) -> Context:
        node_config = {"partition-id": vehicle, "num-partitions": self._session.testbed.world.vehicles}
        return Context(
            private_api.RUN_ID,
            private_api.FIRST_NODE + vehicle,
            {**node_config, **self._settings.node_config},
            copy_records(self._states.get(vehicle, RecordDict())),
            self._settings.whole_run_config,
        )

    def _examples(self, reply: Message) -> int:
        examples = metrics_of(reply).get(key := self._settings.examples_key, 1)
        if not 0 <= examples < math.inf:
            raise InputError(f"federation.mode.examples_key: a reply gave {key} = {examples}, which is no count")
        return math.ceil(examples)

    def _job(self, vehicle: int, message_type: str, examples: int) -> JobPlan:
        compute, time_s, fixed_s = self._session.testbed.compute, self._session.env.time_s, self._settings.compute_s
        job = compute.plan(vehicle, examples, None, time_s)
        cost = job.cost if is_training(message_type) else compute.forward_cost(vehicle, job, time_s)
        if (duration_s := fixed_s.get(message_type, fixed_s.get(message_type.partition(".")[0]))) is not None:
            device = compute.fleet.device(compute.names[vehicle])
            power_w = device.drawn_w * (device.compute_share or compute.fleet.compute_share)
            cost = cost._replace(duration_s=duration_s, power_w=power_w)
        return job._replace(cost=cost)
