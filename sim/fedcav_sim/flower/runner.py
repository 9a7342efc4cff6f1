"""One run of a Flower app, from its import to the return of its ServerApp."""

import logging
import sys
from contextlib import ExitStack

from flwr.app import Context, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

from fedcav.errors import InputError
from fedcav.flower.private_api import LEGACY, RUN_ID, SERVER_NODE, has_main, patched_flower
from fedcav.flower.user_code import describe_error, load_torch_for, seeded
from fedcav.seeds import derive
from fedcav_sim.engine.protocols.flower import FlowerApp
from fedcav_sim.flower.clients import Clients
from fedcav_sim.flower.clock import AppClock
from fedcav_sim.flower.grid import SimulatedGrid
from fedcav_sim.flower.importing import AppModules
from fedcav_sim.flower.messages import scalars
from fedcav_sim.flower.router import Router
from fedcav_sim.flower.session import Session


class AppRunner:
    """Loads a Flower app and calls its ServerApp, recording its metrics and its log."""

    def __init__(self, settings: FlowerApp, session: Session) -> None:
        self._settings = settings
        self._session = session
        self._grid: SimulatedGrid | None = None
        self._clock = AppClock(lambda: session.env.now, self._sleep)
        self._modules = AppModules(settings.entries, self._clock.module)
        self._context = Context(RUN_ID, SERVER_NODE, {}, RecordDict(), settings.whole_run_config)
        self._state_seen: dict[str, tuple[MetricRecord, str]] = {}

    def run(self, calls_app: bool) -> None:
        """Load both apps, and call the ServerApp. Without `calls_app`, let the traffic run to its end instead."""
        session = self._session
        with patched_flower(self._clock.sleep, self._note_round), self._modules.installed(), ExitStack() as stack:
            handler = _LogHandler(session)
            logging.getLogger("flwr").addHandler(handler)
            stack.callback(logging.getLogger("flwr").removeHandler, handler)
            server, client = self._load()
            if not calls_app:
                return session.advance(session.env.event())
            router = Router(session, Clients(client, self._settings, session, self._clock, self._modules.files))
            self._grid = SimulatedGrid(session, router, self._settings.poll_s, self._read_state)
            stack.callback(self._refuse_if_every_client_failed)
            stack.callback(router.close)
            stack.callback(self._read_state)
            if torch := sys.modules.get("torch"):
                stack.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(session.testbed.compute.train.threads)
            try:
                with seeded(derive(session.testbed.seed, "app", "server")):
                    server(self._grid, self._context)
            except (Exception, SystemExit) as error:
                if not isinstance(error, SystemExit) or error.code:
                    cause = f"at {session.env.time_s:g} s: {describe_error(error, self._modules.files)}"
                    raise InputError(f"federation.mode: the ServerApp failed {cause}") from error

    def _load(self) -> tuple[ServerApp, ClientApp]:
        server_entry, client_entry = self._settings.entries
        load_torch_for([*server_entry.files, *client_entry.files])
        with seeded(derive(self._session.testbed.seed, "app", "import")):
            server = self._modules.load(server_entry, ServerApp)
            client = self._modules.load(client_entry, ClientApp)
        if not has_main(server):
            name = f"'{server_entry.attribute}' of {server_entry.module}"
            raise InputError(f"federation.mode: the ServerApp {name} has no @app.main() function. {LEGACY}")
        return server, client

    def _sleep(self, seconds: float) -> None:
        if self._grid:  # a sleep while the app is imported comes before the run
            self._grid.sleep(seconds)

    def _note_round(self, source: str, server_round: int, metrics: MetricRecord) -> None:
        self._session.note_metrics({f"{source}.round": server_round} | scalars(metrics, f"{source}."))

    def _read_state(self) -> None:
        """Record each metric record in the ServerApp's state that is new, or has changed."""
        for name, record in self._context.state.metric_records.items():
            values = scalars(record, f"{name}.")
            before, text = self._state_seen.get(name, (None, ""))
            if record is not before or repr(values) != text:  # as text, in which NaN equals NaN
                self._state_seen[name] = record, repr(values)
                self._session.note_metrics(values)

    def _refuse_if_every_client_failed(self) -> None:
        app_log = self._session.app_log
        if (errors := app_log.client_errors) and len(errors) == app_log.client_calls:
            raise InputError(f"federation.mode: every call of the ClientApp failed: {errors[0]}") from None


class _LogHandler(logging.Handler):
    """Copies Flower's log into the run's app.log."""

    def __init__(self, session: Session) -> None:
        super().__init__(logging.INFO)
        self._session = session

    def emit(self, record: logging.LogRecord) -> None:
        self._session.log(record.levelname, record.getMessage())
