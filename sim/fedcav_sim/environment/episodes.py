"""The maker of a scenario's episodes. It keeps what they share, so that a reset is cheap."""

import gc
import multiprocessing
from itertools import count
from pathlib import Path

from fedcav.runtime.pool import Inline, Pool
from fedcav_sim.commands import resume as resuming
from fedcav_sim.commands.run import Options, arithmetic_of, carry_out, devices_of, gpu_threads
from fedcav_sim.engine.selectors.recorded import Choice, choices_text
from fedcav_sim.environment.episode import Episode
from fedcav_sim.results import folder as run_folder
from fedcav_sim.results.folder import Results
from fedcav_sim.scenario.loader import RawScenario, ScenarioSource
from fedcav_sim.scenario.overrides import Overrides, as_mapping
from fedcav_sim.scenario.settings import Scenario
from fedcav_sim.simulation.inputs import ScenarioInputs
from fedcav_sim.simulation.pretraining import pretrained_config

CHOICES = "choices.jsonl"
_SELECTION = "federation.selection"
_EPISODES_PER_COLLECTION = 32
_started = count(1)


class Episodes:
    """A scenario's inputs and workers.

    Attributes:
        scenario: The settings, with the scenario's own seeds.
        vehicles: The size of the fleet under those seeds.
    """

    def __init__(self, source: ScenarioSource, overrides: Overrides | None, options: Options) -> None:
        self._raw = RawScenario(source, overrides)
        self._source = self._raw.file.absolute() if self._raw.file else source
        self._overrides = as_mapping(overrides)
        self._options = options
        self.scenario = self._raw.validate()
        if self.scenario.runs_app:
            raise self._raw.error_for([("federation.mode", "a Flower app makes the server's choices itself")])
        options.refuse_if_unable(self.scenario)
        # A worker of a vector environment may not start processes.
        is_worker = multiprocessing.current_process().daemon
        self._pool = Inline() if is_worker else options.open_pool(self.scenario.train.threads)
        self._devices = devices_of(options.device, self._pool) if options.train else ["cpu"]
        self._gpu_pool: Pool | None = None
        self._inputs = ScenarioInputs(self.scenario, self._pool, self._devices[0])
        try:
            self._inputs.load(self._raw, examples=options.train)
        finally:
            self._pool.close()  # it starts again when it is next used
        self.vehicles = self._inputs.vehicles

    def start(self, seed: int, traffic_seed: int) -> Episode:
        """A new episode with these seeds."""
        if next(_started) % _EPISODES_PER_COLLECTION == 0:
            gc.collect()  # an old episode is a cycle of few objects but large arrays, which Python would long overlook
        inputs = self._inputs = self._inputs.reseeded(seed, traffic_seed)
        if not self._options.train:
            return Episode(inputs, None)
        inputs.data.make_examples()
        if inputs.scenario.model.pretrain:
            arithmetic = arithmetic_of(self._devices, inputs.scenario, self._pool)
            inputs.config = pretrained_config(inputs, self._pool, arithmetic)
        if self._devices[0].startswith("cuda") and not self._gpu_pool:
            self._gpu_pool = gpu_threads(inputs, self._pool, self._devices, self._options.workers)
        return Episode(inputs, self._gpu_pool or self._pool)

    def save(self, seeded: Scenario, choices: list[Choice], out: str | Path | None, options: Options) -> Results:
        """Write a run's folder by running the scenario again, with the seeds of `seeded` and these choices."""
        if (selection := seeded.federation.selection).runs_trials:
            raise self._raw.error_for([(_SELECTION, f"a saved episode cannot repeat the trials of '{selection.name}'")])
        options.refuse_if_unable(seeded)
        folder = run_folder.create(out, self._raw.name)
        (folder / resuming.WORKING).mkdir()  # an unfinished run's folder may hold files
        run_folder.write_text(folder / CHOICES, choices_text(choices))
        overrides = {key: value for key, value in self._overrides.items() if not key.startswith(_SELECTION)}
        overrides |= {"seed": seeded.seed, "traffic.seed": seeded.traffic.seed}
        overrides[_SELECTION] = {"name": "recorded", "file": str(folder.absolute() / CHOICES)}
        return carry_out(RawScenario(self._source, overrides), folder, options, self._pool, lambda _: None)

    def close(self) -> None:
        """End the workers."""
        self._pool.close()
        if self._gpu_pool:
            self._gpu_pool.close()
            self._gpu_pool = None
