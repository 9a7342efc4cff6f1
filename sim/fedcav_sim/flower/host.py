"""One run of an app: it is loaded, given a grid and a context, and watched for its metrics and its log."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from flwr.app import Context, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

from fedcav.errors import InputError
from fedcav.flower import hooks
from fedcav.flower.guest import described, seeded
from fedcav.seeds import derive
from fedcav_sim.engine.protocols.flower import FlowerApp
from fedcav_sim.flower.clients import Clients
from fedcav_sim.flower.clock import AppClock
from fedcav_sim.flower.grid import SimulatedGrid
from fedcav_sim.flower.importing import AppModules
from fedcav_sim.flower.messages import scalars
from fedcav_sim.flower.post import Post
from fedcav_sim.flower.simulation import AppSimulation


class Host:
    def __init__(self, settings: FlowerApp, engine: AppSimulation) -> None:
        self._settings, self._engine = settings, engine
        self._grid: SimulatedGrid | None = None
        self._clock = AppClock(lambda: engine.now, self._sleep)
        self._modules = AppModules(settings.entries, self._clock.module)
        self._context = Context(hooks.RUN_ID, hooks.SERVER_NODE, {}, RecordDict(), settings.whole_run_config)
        self._state_seen: dict[str, tuple[MetricRecord, str]] = {}

    def run(self) -> None:
        engine, files = self._engine, self._modules.files
        with self._loaded() as (server, client), ExitStack() as stack:
            post = Post(engine, Clients(client, self._settings, engine, self._clock, files))
            self._grid = SimulatedGrid(engine, post, self._settings.poll_s, self._read_state)
            stack.callback(self._refuse_if_every_client_failed)
            stack.callback(post.close)
            stack.callback(self._read_state)
            if torch := sys.modules.get("torch"):
                stack.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(engine.train.threads)
            try:
                with seeded(derive(engine.seed, "app", "server")):
                    server(self._grid, self._context)
            except (Exception, SystemExit) as error:
                if not (isinstance(error, SystemExit) and not error.code):
                    cause = described(error, files)
                    raise InputError(
                        f"federation.mode: the ServerApp failed at {engine.time_s:g} s: {cause}"
                    ) from error

    def check(self) -> None:
        """Load both apps, call neither, and let the traffic run to its end."""
        with self._loaded():
            self._engine.advance(self._engine.env.event())

    @contextmanager
    def _loaded(self) -> Iterator[tuple[ServerApp, ClientApp]]:
        logger, handler = logging.getLogger("flwr"), _Log(self._engine)
        with ExitStack() as stack:
            stack.enter_context(hooks.hosting(self._clock.sleep, self._note_round))
            stack.enter_context(self._modules.installed())
            logger.addHandler(handler)
            stack.callback(logger.removeHandler, handler)
            server_entry, client_entry = self._settings.entries
            with seeded(derive(self._engine.seed, "app", "import")):
                server, client = (
                    self._modules.load(server_entry, ServerApp),
                    self._modules.load(client_entry, ClientApp),
                )
            if not hooks.has_main(server):
                raise InputError(
                    f"federation.mode: the ServerApp '{server_entry.attribute}' of {server_entry.module} has no "
                    f"@app.main() function. {hooks.LEGACY}"
                )
            yield server, client

    def _sleep(self, seconds: float) -> None:
        if self._grid:  # a sleep while the app is imported comes before the run
            self._grid.sleep(seconds)

    def _note_round(self, source: str, server_round: int, metrics: MetricRecord) -> None:
        self._engine.note_metrics({f"{source}.round": server_round} | scalars(metrics, f"{source}."))

    def _read_state(self) -> None:
        """Each metric record in the ServerApp's state that is new, or has changed."""
        for name, record in self._context.state.metric_records.items():
            values, (before, text) = scalars(record, f"{name}."), self._state_seen.get(name, (None, ""))
            if record is not before or repr(values) != text:  # as text, in which NaN equals NaN
                self._state_seen[name] = record, repr(values)
                self._engine.note_metrics(values)

    def _refuse_if_every_client_failed(self) -> None:
        findings = self._engine.findings
        if (errors := findings.client_errors) and len(errors) == findings.client_calls:
            raise InputError(f"federation.mode: every call of the ClientApp failed: {errors[0]}") from None


class _Log(logging.Handler):
    def __init__(self, engine: AppSimulation) -> None:
        super().__init__(logging.INFO)
        self._engine = engine

    def emit(self, record: logging.LogRecord) -> None:
        self._engine.findings.log.append(f"{self._engine.time_s:12.3f} s  {record.levelname}  {record.getMessage()}")
