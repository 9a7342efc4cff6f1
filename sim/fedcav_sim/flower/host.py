"""One run of an app: it is loaded, given a grid and a context, and watched for its metrics and its log."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from flwr.app import Context, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

from fedcav.errors import InputError
from fedcav.flower import private_api
from fedcav.flower.user_code import describe_error, seeded
from fedcav.seeds import derive
from fedcav_sim.engine.protocols.flower import FlowerApp
from fedcav_sim.flower.clients import Clients
from fedcav_sim.flower.clock import AppClock
from fedcav_sim.flower.grid import SimulatedGrid
from fedcav_sim.flower.importing import AppModules
from fedcav_sim.flower.messages import scalars
from fedcav_sim.flower.post import Post
from fedcav_sim.flower.session import Session


class Host:
    def __init__(self, settings: FlowerApp, session: Session) -> None:
        self._settings, self._session = settings, session
        self._grid: SimulatedGrid | None = None
        self._clock = AppClock(lambda: session.env.now, self._sleep)
        self._modules = AppModules(settings.entries, self._clock.module)
        self._context = Context(
            private_api.RUN_ID, private_api.SERVER_NODE, {}, RecordDict(), settings.whole_run_config
        )
        self._state_seen: dict[str, tuple[MetricRecord, str]] = {}

    def run(self) -> None:
        session, files = self._session, self._modules.files
        with self._loaded() as (server, client), ExitStack() as stack:
            post = Post(session, Clients(client, self._settings, session, self._clock, files))
            self._grid = SimulatedGrid(session, post, self._settings.poll_s, self._read_state)
            stack.callback(self._refuse_if_every_client_failed)
            stack.callback(post.close)
            stack.callback(self._read_state)
            if torch := sys.modules.get("torch"):
                stack.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(session.testbed.compute.train.threads)
            try:
                with seeded(derive(session.testbed.seed, "app", "server")):
                    server(self._grid, self._context)
            except (Exception, SystemExit) as error:
                if not (isinstance(error, SystemExit) and not error.code):
                    cause = describe_error(error, files)
                    raise InputError(
                        f"federation.mode: the ServerApp failed at {session.env.time_s:g} s: {cause}"
                    ) from error

    def check(self) -> None:
        """Load both apps, call neither, and let the traffic run to its end."""
        with self._loaded():
            self._session.advance(self._session.env.event())

    @contextmanager
    def _loaded(self) -> Iterator[tuple[ServerApp, ClientApp]]:
        logger, handler = logging.getLogger("flwr"), _Log(self._session)
        with ExitStack() as stack:
            stack.enter_context(private_api.patched_flower(self._clock.sleep, self._note_round))
            stack.enter_context(self._modules.installed())
            logger.addHandler(handler)
            stack.callback(logger.removeHandler, handler)
            server_entry, client_entry = self._settings.entries
            with seeded(derive(self._session.testbed.seed, "app", "import")):
                server, client = (
                    self._modules.load(server_entry, ServerApp),
                    self._modules.load(client_entry, ClientApp),
                )
            if not private_api.has_main(server):
                raise InputError(
                    f"federation.mode: the ServerApp '{server_entry.attribute}' of {server_entry.module} has no "
                    f"@app.main() function. {private_api.LEGACY}"
                )
            yield server, client

    def _sleep(self, seconds: float) -> None:
        if self._grid:  # a sleep while the app is imported comes before the run
            self._grid.sleep(seconds)

    def _note_round(self, source: str, server_round: int, metrics: MetricRecord) -> None:
        self._session.note_metrics({f"{source}.round": server_round} | scalars(metrics, f"{source}."))

    def _read_state(self) -> None:
        """Each metric record in the ServerApp's state that is new, or has changed."""
        for name, record in self._context.state.metric_records.items():
            values, (before, text) = scalars(record, f"{name}."), self._state_seen.get(name, (None, ""))
            if record is not before or repr(values) != text:  # as text, in which NaN equals NaN
                self._state_seen[name] = record, repr(values)
                self._session.note_metrics(values)

    def _refuse_if_every_client_failed(self) -> None:
        app_log = self._session.app_log
        if (errors := app_log.client_errors) and len(errors) == app_log.client_calls:
            raise InputError(f"federation.mode: every call of the ClientApp failed: {errors[0]}") from None


class _Log(logging.Handler):
    def __init__(self, session: Session) -> None:
        super().__init__(logging.INFO)
        self._session = session

    def emit(self, record: logging.LogRecord) -> None:
        self._session.app_log.lines.append(
            f"{self._session.env.time_s:12.3f} s  {record.levelname}  {record.getMessage()}"
        )
