"""The lineage that trains. It turns what a timeline asks for into tasks, and the timeline carries on at once.

Only the jobs that are handed in are ever run, those that do not depend on each other run side by side, and aggregation
keeps the caller's order. So the weights do not depend on the number of workers.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import fsum
from pathlib import Path

from fedcav.algorithms import Algorithm
from fedcav.algorithms.fedavg import FedAvg
from fedcav.data.frames import Frames, StoredFrames
from fedcav.detectors.base import ModelCard
from fedcav.runtime import jobs as worker
from fedcav.runtime.backend import Job, TrainingBackend
from fedcav.runtime.journal import JobResult
from fedcav.runtime.merging import Arrival, Merge
from fedcav.runtime.pool import Pool
from fedcav.runtime.schedule import Call, ModelRef, Schedule, Task
from fedcav.training.metrics import Score
from fedcav.training.specs import SERVER, TrainingConfig

KEPT_UPDATES_BYTES = 4e9
"""An open round's updates stay on disk, for a resume, up to this. Later ones are deleted as they are read."""
_PERSONAL_MODELS_SCORED = 4


class RealTraining(TrainingBackend):
    def __init__(
        self,
        config: TrainingConfig,
        card: ModelCard,
        clients: int,
        test_frames: StoredFrames,
        pool: Pool,
        folder: Path,
        server_frames: Frames | None = None,
    ) -> None:
        """`folder` holds the files and the journal. Work that an earlier process left there is not done again."""
        super().__init__(card, clients)
        self._config = config
        self._test_frames, self._server_frames, self._schedule = test_frames, server_frames, Schedule(pool, folder)
        self._server_state: ModelRef | None = None
        self._client_states: dict[int, ModelRef] = {}  # the most recently heard last
        self._last_jobs: dict[int, Task] = {}
        self._scored: tuple[Task | None, Task] | None = None
        self._unscored: list[tuple[Task, Callable[[Score], None]]] = []
        self.computed = 0
        """The number of the newest version whose weights exist."""
        self.pseudo_labels: dict[int, Counter[str]] = {}
        """By the version that their job began from: how many were made and were right, and the true boxes."""
        self.ran_on: set[tuple[str, ...]] = set()
        """Each kind of device that jobs ran on, with its precision."""
        self._pool = pool
        self._job_notes: set[str] = set()
        first: Task = Task([], lambda: (worker.initialise, config, first.outputs[0].path))
        (self.latest,) = self._schedule.add(first, 1)

    @property
    def notes(self) -> list[str]:
        """A sentence for each way in which the work on a GPU fell back on a slower path."""
        return [*sorted(self._job_notes), *self._pool.notes]

    def watch(self, watcher: Callable[[], None]) -> None:
        """Have it called after each piece of work."""
        self._schedule.on_recorded = watcher

    def aggregate(self, jobs: list[Job]) -> None:
        version = self.latest.version + 1
        self.latest, self._server_state = self._merge(
            self._config.algorithm, self.latest, self._server_state, jobs, version
        )
        self._keep_up()

    def average(self, current: ModelRef, jobs: list[Job]) -> ModelRef:
        model, _ = self._merge(FedAvg(), current, None, jobs, current.version)
        self._keep_up()
        return model

    def train(self, job: Job) -> ModelRef:
        model = self._train(job)
        self._keep_up()
        return model

    def mix(self, shares: Sequence[tuple[ModelRef, float]], version: int) -> ModelRef:
        paths = [(model.path, share) for model, share in shares]
        task: Task = Task([model for model, _ in shares], lambda: (worker.mix, paths, task.outputs[0].path))
        task.on_done = lambda _: self._note_computed(version)
        (mixed,) = self._schedule.add(task, 1, version)
        self._keep_up()
        return mixed

    def ask(
        self, function: Callable[..., JobResult], argument: Callable[[], object], *models: ModelRef
    ) -> Callable[[], JobResult]:
        task = Task(list(models), lambda: (function, self._config, argument(), *(model.path for model in models)))
        self._schedule.add(task)
        return lambda: self._schedule.complete(task)

    def last_result(self, client: int) -> JobResult | None:
        return self._schedule.complete(self._last_jobs[client]) if client in self._last_jobs else None

    def evaluate(self, on_scored: Callable[[Score], None]) -> None:
        if self._scored is None or self._scored[0] is not self.latest.task:
            models = self._complete_models(_PERSONAL_MODELS_SCORED)
            paths = [model.path for model in models]
            task = Task(models, lambda: (worker.evaluate, self._config, self._test_frames, *paths), is_spare=True)
            self._schedule.add(task)
            self._scored = self.latest.task, task
        self._unscored.append((self._scored[1], on_scored))

    def wait_for_scores(self) -> None:
        for task, _ in self._unscored:
            self._schedule.complete(task)
        self._report_scores()

    def finish(self) -> None:
        self._schedule.finish()
        self._report_scores()

    def final(self) -> Path:
        """The latest version or, where clients keep part of the model, that of the one heard last."""
        (self._final,) = self._complete_models(1)
        self.finish()
        return self._final.path

    def _complete_models(self, most: int) -> list[ModelRef]:
        if all(map(self._config.algorithm.shares, self.card.tensors)) or not self._client_states:
            return [self.latest]
        return [self._personal(client, state) for client, state in list(self._client_states.items())[-most:]]

    def _personal(self, client: int, state: ModelRef) -> ModelRef:
        call = (worker.personalise, self._config, self.latest.path, client, state.path)
        task: Task = Task([self.latest, state], lambda: (*call, task.outputs[0].path))
        return self._schedule.add(task, 1)[0]

    def _keep_up(self) -> None:
        self._schedule.keep_up()
        self._report_scores()

    def _report_scores(self) -> None:
        while self._unscored and (result := self._unscored[0][0].result) is not None:
            self._unscored.pop(0)[1](Score.from_json(result))

    def _note_computed(self, version: int) -> None:
        self.computed = max(self.computed, version)

    def _train(self, sent: Job, is_fleeting: bool = False) -> ModelRef:
        config, spec, start = self._config, sent.spec, sent.start or sent.base
        self._count(sent)
        keeps_teacher = config.semi is not None and not config.semi.reset_teacher
        trains_a_client = sent.examples is not None and spec.client != SERVER
        keeps_state = spec.codec.keeps_state or (trains_a_client and (config.algorithm.keeps_state or keeps_teacher))
        state = self._client_states.pop(spec.client, None) if keeps_state else None

        def call() -> Call:
            frames = (
                task.prepared.result() if task.prepared and task.prepared.done() else sent.examples and sent.examples()
            )
            paths = (sent.base.path, start.path, state and state.path, *(slot.path for slot in task.outputs))
            return worker.train, config, spec, frames, *paths

        def prepare() -> Call | None:
            return (
                (worker.draw, frames)
                if sent.examples and worker.is_worth_drawing_first(frames := sent.examples())
                else None
            )

        def on_done(result: JobResult) -> None:
            sent.result.update(result, weight=spec.images)
            self.images_trained += result.get("images", 0)
            self.ran_on |= {tuple(result["ran_on"])} if "ran_on" in result else set()
            if "note" in result:
                self._job_notes.add(result["note"])
            if "pseudo_labels" in result:
                self.pseudo_labels.setdefault(sent.base.version, Counter()).update(result["pseudo_labels"])
            if not result["is_sound"] and sent.on_rejected:
                sent.on_rejected()

        cost = spec.images * spec.train.epochs * spec.train.imgsz**2
        inputs = [sent.base, start, *filter(None, [state])]
        task: Task = Task(inputs, call, cost=cost, is_fleeting=is_fleeting, prepare=prepare, on_done=on_done)
        update, *states = self._schedule.add(task, 1 + keeps_state, sent.base.version)
        if states:
            self._client_states[spec.client] = states[0]
        if sent.examples:
            self._last_jobs[spec.client] = task
        return update

    def _merge(
        self, algorithm: Algorithm, current: ModelRef, state: ModelRef | None, jobs: list[Job], version: int
    ) -> list[ModelRef]:
        """The new model, and the server's new state."""
        kept = len(jobs) if algorithm.needs_server_model else KEPT_UPDATES_BYTES // (4 * self.card.values)
        updates = [self._train(sent, index >= kept) for index, sent in enumerate(jobs)]
        merge = Merge(self._config, algorithm, self.card, self.clients, self._server_frames, version)

        def arrivals() -> Iterator[Arrival]:
            for sent, update in zip(jobs, updates, strict=True):
                assert update.task is not None
                result = self._schedule.complete(update.task)
                spec = sent.spec
                if sent.members:
                    result = _combined(sent.members)
                    spec = replace(spec, images=result["weight"])
                yield Arrival(spec, result, update.path, sent.base.path, current.version - sent.base.version)
                if update.task.is_fleeting:
                    update.path.unlink()

        def paths() -> tuple[Path, Path | None]:
            assert current.task is not None
            self._schedule.complete(current.task)
            return current.path, state.path if state else None

        task = Task([current, *filter(None, [state]), *updates], on_done=lambda _: self._note_computed(version))
        if algorithm.needs_server_model:
            task.call = lambda: (merge, *paths(), list(arrivals()), *(slot.path for slot in task.outputs))
        else:
            task.here = lambda: merge(*paths(), arrivals(), *(slot.path for slot in task.outputs))
        task.fleeting_sources = [
            update.task for update in updates if update.task and update.task.is_fleeting and update.task.result is None
        ]
        return self._schedule.add(task, 2, version)


def _combined(members: Sequence[JobResult]) -> JobResult:
    """The sound ones of these jobs as one job: the sum of their images, and their mean loss and steps."""
    sound = [member for member in members if member["is_sound"]]
    images = sum(member["weight"] for member in sound)
    loss, steps = (fsum(one["weight"] * one.get(key, 0) / images for one in sound) for key in ("loss", "steps"))
    return {"weight": images, "loss": loss, "steps": round(steps), "is_sound": bool(sound)}
