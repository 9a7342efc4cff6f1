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
from fedcav.training import jobs
from fedcav.training.journal import Facts
from fedcav.training.lineage import Contribution, Lineage
from fedcav.training.merging import Arrival, Merge
from fedcav.training.metrics import Score
from fedcav.training.orders import SERVER, Recipe
from fedcav.training.pool import Pool
from fedcav.training.schedule import Call, Schedule, Slot, Task

KEPT_UPDATES_BYTES = 4e9
"""An open round's updates stay on disk, for a resume, up to this. Later ones are deleted as they are read."""
_PERSONAL_MODELS_SCORED = 4


class Learner(Lineage):
    def __init__(
        self,
        recipe: Recipe,
        card: ModelCard,
        clients: int,
        test_frames: StoredFrames,
        pool: Pool,
        folder: Path,
        server_frames: Frames | None = None,
    ) -> None:
        """`folder` holds the files and the journal. Work that an earlier process left there is not done again."""
        super().__init__()
        self._recipe, self._card, self._clients = recipe, card, clients
        self._test_frames, self._server_frames, self._schedule = test_frames, server_frames, Schedule(pool, folder)
        self._server_state: Slot | None = None
        self._client_states: dict[int, Slot] = {}  # the most recently heard last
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
        first: Task = Task([], lambda: (jobs.initialise, recipe, first.outputs[0].path))
        (self.latest,) = self._schedule.add(first, 1)

    @property
    def notes(self) -> list[str]:
        """A sentence for each way in which the work on a GPU fell back on a slower path."""
        return [*sorted(self._job_notes), *self._pool.notes]

    def watch(self, watcher: Callable[[], None]) -> None:
        """Have it called after each piece of work."""
        self._schedule.on_recorded = watcher

    def aggregate(self, contributions: list[Contribution]) -> None:
        number = self.latest.number + 1
        self.latest, self._server_state = self._merge(
            self._recipe.algorithm, self.latest, self._server_state, contributions, number
        )
        self._keep_up()

    def average(self, current: Slot, contributions: list[Contribution]) -> Slot:
        model, _ = self._merge(FedAvg(), current, None, contributions, current.number)
        self._keep_up()
        return model

    def train(self, contribution: Contribution) -> Slot:
        model = self._train(contribution)
        self._keep_up()
        return model

    def mix(self, shares: Sequence[tuple[Slot, float]], number: int) -> Slot:
        paths = [(model.path, share) for model, share in shares]
        task: Task = Task([model for model, _ in shares], lambda: (jobs.mix, paths, task.outputs[0].path))
        task.on_done = lambda _: self._note_computed(number)
        (mixed,) = self._schedule.add(task, 1, number)
        self._keep_up()
        return mixed

    def ask(self, function: Callable[..., Facts], argument: Callable[[], object], *models: Slot) -> Callable[[], Facts]:
        task = Task(list(models), lambda: (function, self._recipe, argument(), *(model.path for model in models)))
        self._schedule.add(task)
        return lambda: self._schedule.complete(task)

    def last_facts(self, client: int) -> Facts | None:
        return self._schedule.complete(self._last_jobs[client]) if client in self._last_jobs else None

    def evaluate(self, on_scored: Callable[[Score], None]) -> None:
        if self._scored is None or self._scored[0] is not self.latest.task:
            models = self._complete_models(_PERSONAL_MODELS_SCORED)
            paths = [model.path for model in models]
            task = Task(models, lambda: (jobs.evaluate, self._recipe, self._test_frames, *paths), is_spare=True)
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

    def _complete_models(self, most: int) -> list[Slot]:
        if all(map(self._recipe.algorithm.shares, self._card.tensors)) or not self._client_states:
            return [self.latest]
        return [self._personal(client, state) for client, state in list(self._client_states.items())[-most:]]

    def _personal(self, client: int, state: Slot) -> Slot:
        call = (jobs.personalise, self._recipe, self.latest.path, client, state.path)
        task: Task = Task([self.latest, state], lambda: (*call, task.outputs[0].path))
        return self._schedule.add(task, 1)[0]

    def _keep_up(self) -> None:
        self._schedule.keep_up()
        self._report_scores()

    def _report_scores(self) -> None:
        while self._unscored and (facts := self._unscored[0][0].facts) is not None:
            self._unscored.pop(0)[1](Score.from_json(facts))

    def _note_computed(self, number: int) -> None:
        self.computed = max(self.computed, number)

    def _train(self, sent: Contribution, is_fleeting: bool = False) -> Slot:
        recipe, order, start = self._recipe, sent.order, sent.start or sent.base
        self._count([sent])
        keeps_teacher = recipe.semi is not None and not recipe.semi.reset_teacher
        trains_a_client = sent.frames is not None and order.client != SERVER
        keeps_state = order.codec.keeps_state or (trains_a_client and (recipe.algorithm.keeps_state or keeps_teacher))
        state = self._client_states.pop(order.client, None) if keeps_state else None

        def call() -> Call:
            frames = task.prepared.result() if task.prepared and task.prepared.done() else sent.frames and sent.frames()
            paths = (sent.base.path, start.path, state and state.path, *(slot.path for slot in task.outputs))
            return jobs.train, recipe, order, frames, *paths

        def prepare() -> Call | None:
            return (jobs.draw, frames) if sent.frames and jobs.is_worth_drawing_first(frames := sent.frames()) else None

        def on_done(facts: Facts) -> None:
            sent.result.update(facts, weight=order.images)
            self.images_trained += facts.get("images", 0)
            self.ran_on |= {tuple(facts["ran_on"])} if "ran_on" in facts else set()
            if "note" in facts:
                self._job_notes.add(facts["note"])
            if "pseudo_labels" in facts:
                self.pseudo_labels.setdefault(sent.base.number, Counter()).update(facts["pseudo_labels"])
            if not facts["is_sound"] and sent.on_rejected:
                sent.on_rejected()

        cost = order.images * order.train.epochs * order.train.imgsz**2
        inputs = [sent.base, start, *filter(None, [state])]
        task: Task = Task(inputs, call, cost=cost, is_fleeting=is_fleeting, prepare=prepare, on_done=on_done)
        update, *states = self._schedule.add(task, 1 + keeps_state, sent.base.number)
        if states:
            self._client_states[order.client] = states[0]
        if sent.frames:
            self._last_jobs[order.client] = task
        return update

    def _merge(
        self, algorithm: Algorithm, current: Slot, state: Slot | None, contributions: list[Contribution], number: int
    ) -> list[Slot]:
        """The new model, and the server's new state."""
        kept = len(contributions) if algorithm.needs_server_model else KEPT_UPDATES_BYTES // (4 * self._card.values)
        updates = [self._train(sent, index >= kept) for index, sent in enumerate(contributions)]
        merge = Merge(self._recipe, algorithm, self._card, self._clients, self._server_frames, number)

        def arrivals() -> Iterator[Arrival]:
            for sent, update in zip(contributions, updates, strict=True):
                assert update.task is not None
                facts = self._schedule.complete(update.task)
                order = sent.order
                if sent.members:
                    facts = _combined(sent.members)
                    order = replace(order, images=facts["weight"])
                yield Arrival(order, facts, update.path, sent.base.path, current.number - sent.base.number)
                if update.task.is_fleeting:
                    update.path.unlink()

        def paths() -> tuple[Path, Path | None]:
            assert current.task is not None
            self._schedule.complete(current.task)
            return current.path, state.path if state else None

        task = Task([current, *filter(None, [state]), *updates], on_done=lambda _: self._note_computed(number))
        if algorithm.needs_server_model:
            task.call = lambda: (merge, *paths(), list(arrivals()), *(slot.path for slot in task.outputs))
        else:
            task.here = lambda: merge(*paths(), arrivals(), *(slot.path for slot in task.outputs))
        task.fleeting_sources = [
            update.task for update in updates if update.task and update.task.is_fleeting and update.task.facts is None
        ]
        return self._schedule.add(task, 2, number)


def _combined(members: Sequence[Facts]) -> Facts:
    """The sound ones of these jobs as one job: the sum of their images, and their mean loss and steps."""
    sound = [member for member in members if member["is_sound"]]
    images = sum(member["weight"] for member in sound)
    loss, steps = (fsum(one["weight"] * one.get(key, 0) / images for one in sound) for key in ("loss", "steps"))
    return {"weight": images, "loss": loss, "steps": round(steps), "is_sound": bool(sound)}
