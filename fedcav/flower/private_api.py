"""Every use of Flower's private parts. A new release of Flower needs only this file checked."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn
from unittest.mock import patch

from flwr.app import Error, Message, MetricRecord, RecordDict
from flwr.common.constant import SUPERLINK_NODE_ID, ErrorCode
from flwr.common.serde import message_to_proto
from flwr.server.workflow import default_workflows
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import Result, strategy, strategy_utils
from flwr.supercore.logger import console_handler
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

RUN_ID = 1
SERVER_NODE = SUPERLINK_NODE_ID
FIRST_NODE = 1000
"""The node id of client 0. Flower keeps the lowest ids for itself."""
LEGACY = (
    "Flower's legacy API (server_fn, flwr.server.strategy, its workflows) waits on threads of the host's clock, so it "
    "cannot be simulated."
)

type OnMetrics = Callable[[str, int, MetricRecord], None]
"""A callback that takes the source (`train`, `evaluate` or `server`), the round and its metrics."""


class LocalGrid(Grid):
    """A base for grids that live in this process. It has the methods that do not depend on how messages travel."""

    _run = Run.create_empty(RUN_ID)

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self, content: RecordDict, message_type: str, dst_node_id: int, group_id: str, ttl: float | None = None
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)


class _ReportedMetrics(dict[int, MetricRecord]):
    """A strategy's metrics by round, which reports each entry as it is added."""

    def __init__(self, source: str, report: OnMetrics) -> None:
        self._report = partial(report, source)

    def __setitem__(self, server_round: int, metrics: MetricRecord) -> None:
        super().__setitem__(server_round, metrics)
        self._report(server_round, metrics)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # apps pickle their results


@contextmanager
def patched_flower(sleep: Callable[[float], None], on_metrics: OnMetrics = lambda *_: None) -> Iterator[None]:
    """Patch Flower, for the whole process, to run without its SuperLink and to print only warnings.

    Args:
        sleep: Called where a strategy would sleep until there are enough nodes.
        on_metrics: Called whenever `Strategy.start` adds to its result.
    """

    def result() -> Result:
        return Result(
            train_metrics_clientapp=_ReportedMetrics("train", on_metrics),
            evaluate_metrics_clientapp=_ReportedMetrics("evaluate", on_metrics),
            evaluate_metrics_serverapp=_ReportedMetrics("server", on_metrics),
        )

    with (
        patch.multiple(TaskIdentity, _run_id=RUN_ID, _task_id=1, _node_id=SERVER_NODE),
        patch.object(strategy_utils, "sleep", sleep),
        patch.object(strategy, "Result", result),
        patch.object(default_workflows, "start_update_client_manager_thread", _refuse_legacy),
        patch.object(console_handler, "level", logging.WARNING),
    ):
        yield


def _refuse_legacy(*_: object) -> NoReturn:
    raise NotImplementedError(LEGACY)


def set_id(message: Message, message_id: str) -> None:
    """Give a message its id, for which Flower has no setter."""
    vars(message.metadata)["_message_id"] = message_id


def size_bytes(message: Message) -> int:
    """Return the size of a message in Flower's protobuf encoding."""
    return int(message_to_proto(message).ByteSize())


def has_main(app: ServerApp) -> bool:
    """Return whether the app has a main function. One without it uses the legacy API."""
    return app._main is not None


def client_app_error(reason: str) -> Error:
    """Return the error of a reply whose ClientApp raised an exception."""
    return Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, reason)


def node_unavailable_error(reason: str) -> Error:
    """Return the error that stands in for a reply that was lost."""
    return Error(ErrorCode.NODE_UNAVAILABLE, reason)
