"""The server's own work with the detector: semi-supervised training, and rules such as AHA's. Most runs have none."""

from typing import TYPE_CHECKING

from fedcav.codecs import Codec
from fedcav.data.frames import StoredFrames
from fedcav.runtime.backend import Job
from fedcav.seeds import derive, stream
from fedcav.settings import TrainSettings
from fedcav.training.specs import SERVER, JobSpec
from fedcav_sim.engine.clock import ticks
from fedcav_sim.fleet.devices import job_cost

if TYPE_CHECKING:
    from fedcav_sim.engine.engine import Engine


class ServerTraining:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._semi = engine, engine.semi
        self.ready_at = 0
        """The tick from which the latest version can be downloaded."""

    @property
    def uses_updates(self) -> bool:
        return self._semi is None or self._semi.client_labels != "none"

    def parts(self, progress: float, codec: Codec) -> tuple[str, ...] | None:
        """What a client trains and sends at this point of the run."""
        return ("backbone",) if self._semi and progress < self._semi.backbone_share else codec.sent_parts

    def orthogonality(self, progress: float) -> float:
        return self._semi.orthogonality if self._semi and progress >= self._semi.backbone_share else 0.0

    def warm_up(self) -> None:
        if self._semi and self._semi.warmup_epochs:
            self._train(self._engine.server_images, self._semi.warmup_epochs, (0, 1), 0)

    def refine(self, progress: float) -> None:
        """Train the version that has just been made."""
        engine, semi = self._engine, self._semi
        if semi and semi.server_images != 0:
            images = min(semi.server_images or engine.server_images, engine.server_images)
            order = self._train(images, 1, (progress, progress), self.orthogonality(progress))
            self._work(order.train, images)

    def charge_rule(self, updates: int) -> None:
        """For whatever the algorithm ran the detector on, to aggregate this many updates."""
        engine = self._engine
        steps, passes = engine.algorithm.server_work(updates, engine.server_images)
        if steps or passes:
            self._work(engine.train.model_copy(update={"epochs": 1, "batch": 1}), steps, passes)

    def _work(self, train: TrainSettings, images: int, passes: int = 0) -> None:
        engine = self._engine
        cost = job_cost(engine.fleet.device(engine.settings.server_device), 1, engine.card, train, images, passes)
        self.ready_at = max(self.ready_at, engine.now) + ticks(cost.duration_s)

    def _train(self, images: int, epochs: int, progress: tuple[float, float], penalty: float) -> JobSpec:
        engine, backend = self._engine, self._engine.backend
        seed = derive(engine.seed, "server job", backend.latest.number)

        def frames() -> StoredFrames:
            held = engine.server_frames()
            assert held is not None
            return StoredFrames(held.folder, stream(seed).permutation(held.indices)[:images])

        order = JobSpec(
            SERVER, images, engine.train.model_copy(update={"epochs": epochs}), progress, seed, orthogonality=penalty
        )
        backend.latest = backend.train(Job(order, backend.latest, frames))
        return order
