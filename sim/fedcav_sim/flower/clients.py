"""The ClientApp on each vehicle: its call, its state, and the time that the scenario charges for it."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from fedcav.errors import InputError
from fedcav.flower.private_api import FIRST_NODE, RUN_ID, client_app_error
from fedcav.flower.user_code import describe_error, seeded
from fedcav.seeds import derive
from fedcav_sim.engine.protocols.flower import FlowerApp
from fedcav_sim.fleet.compute import JobPlan
from fedcav_sim.flower.clock import AppClock
from fedcav_sim.flower.messages import copy_message, copy_records, metrics_of
from fedcav_sim.flower.session import Session


def is_training(message_type: str) -> bool:
    """Return whether a type of message, such as `train.head` or `query`, asks for training."""
    return message_type.partition(".")[0] == "train"


@dataclass(eq=False)
class Clients:
    """The ClientApp of every vehicle. It keeps each one's `context.state`, and works out what each call costs."""

    app: ClientApp
    settings: FlowerApp
    session: Session
    clock: AppClock
    files: Collection[Path]
    """The app's own files, in which the place of an error is looked for."""
    states: dict[int, RecordDict] = field(default_factory=dict)
    calls: Counter[int] = field(default_factory=Counter)

    def answer(self, vehicle: int, message: Message) -> tuple[Message, JobPlan, int]:
        """Call the app now. Return its reply, the job that the vehicle is charged, and the ticks that the app slept.

        If the app raises, the reply is an error and the vehicle's state stays as it was.
        """
        testbed = self.session.testbed
        message_type = message.metadata.message_type
        node_config = {"partition-id": vehicle, "num-partitions": testbed.world.vehicles} | self.settings.node_config
        state = copy_records(self.states.get(vehicle, RecordDict()))
        context = Context(RUN_ID, FIRST_NODE + vehicle, node_config, state, self.settings.whole_run_config)
        self.calls[vehicle] += 1
        self.session.app_log.client_calls += 1
        with self.clock.on_a_client() as caller, seeded(derive(testbed.seed, "app", vehicle, self.calls[vehicle])):
            try:
                reply = self.app(message, context)
                if not isinstance(reply, Message) or reply.metadata.reply_to_message_id != message.metadata.message_id:
                    raise TypeError(f"the {message_type} function should return Message(..., reply_to=its message)")
                self.states[vehicle] = context.state
            except (Exception, SystemExit) as error:
                cause = describe_error(error, self.files)
                self.session.app_log.client_errors.append(cause)
                self.session.log("ERROR", f"vehicle {vehicle}: {cause}")
                # The reply leaves the file out, or its size would depend on where the app is kept.
                reply = Message(client_app_error(describe_error(error, ())), reply_to=message)
        return copy_message(reply), self._job(vehicle, message_type, self._examples(reply)), caller.slept

    def _examples(self, reply: Message) -> int:
        examples = metrics_of(reply).get(key := self.settings.examples_key, 1)
        if not 0 <= examples < math.inf:
            raise InputError(f"federation.mode.examples_key: a reply gave {key} = {examples}, which is no count")
        return math.ceil(examples)

    def _job(self, vehicle: int, message_type: str, examples: int) -> JobPlan:
        compute = self.session.testbed.compute
        time_s = self.session.env.time_s
        fixed_s = self.settings.compute_s
        job = compute.plan(vehicle, examples, None, time_s)
        cost = job.cost if is_training(message_type) else compute.forward_cost(vehicle, job, time_s)
        if (duration_s := fixed_s.get(message_type, fixed_s.get(message_type.partition(".")[0]))) is not None:
            device = compute.fleet.device(compute.names[vehicle])
            power_w = device.drawn_w * (device.compute_share or compute.fleet.compute_share)
            cost = cost._replace(duration_s=duration_s, power_w=power_w)
        return job._replace(cost=cost)
