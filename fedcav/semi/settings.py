"""The `semi` section of a scenario."""

from typing import Any, Literal

from pydantic import Field, model_validator

from fedcav.settings import Settings, TrainSettings

_PLAIN = {"backbone_share": 0, "orthogonality": 0}
_AS_PUBLISHED = {"teacher_memory": 0, "own_statistics": False, "keep_statistics": False, "sure_from": 0.6}
PRESETS: dict[str, dict[str, Any]] = {
    "fedsto": {},
    "fedsto_published": _AS_PUBLISHED,
    "selective": {"orthogonality": 0},
    "ema_teacher": _PLAIN | _AS_PUBLISHED,
    "unbiased_teacher": _PLAIN
    | _AS_PUBLISHED
    | {"sure_from": 0.7, "doubtful_from": 0.7, "box_weight": 0, "focal_exponent": 1.5, "teacher_decay": 0.9996},
    "server_only": _PLAIN | {"client_labels": "none"},
    "all_labels": _PLAIN | {"client_labels": "own"},
}


def with_preset(section: Any) -> Any:
    """Return a `semi` section as it was typed, with the keys that its preset sets."""
    section = {"preset": section} if isinstance(section, str) else section
    if not isinstance(section, dict):
        return section
    return PRESETS.get(str(section.get("preset")).strip().lower(), {}) | section


class SemiSettings(Settings):
    """Only the server has labels (`data.server`). It trains first, and again after each aggregation."""

    preset: Literal[
        "fedsto", "fedsto_published", "selective", "ema_teacher", "unbiased_teacher", "server_only", "all_labels"
    ] = "fedsto"
    """This names a method, which sets the defaults of the other keys. `fedsto_published` has none of our additions, and
    `selective` has no orthogonality penalty."""
    client_labels: Literal["pseudo", "own", "none"] = "pseudo"
    """This chooses the labels that vehicles train on. `pseudo` are the teacher's detections, and `own` are the true
    ones. With `none` the vehicles take part as before, and their updates are not used."""
    warmup_epochs: int = Field(10, ge=0, le=10_000)
    """The server makes this many passes over its images before the clock starts. They have a learning-rate schedule of
    their own."""
    rate_after_warmup: float | None = Field(0.2, gt=0, le=1)
    """The warm-up anneals the learning rate to this share of `train.lr0`, and server and vehicles go on from there.
    With `null` it follows `train.lrf`, and they start again from `train.lr0`."""
    server_images: int | None = Field(None, ge=0, le=10_000_000)
    """The server trains on this many of its images after each aggregation. By default it trains on all."""
    keep_statistics: bool = True
    """If true, BatchNorm's statistics stay the vehicles' while the server trains. Otherwise they become those of the
    server's own images."""
    backbone_share: float = Field(0.4, ge=0, le=1)
    """For this first share of the run, clients train and upload only the backbone."""
    orthogonality: float = Field(0.03, ge=0, le=1000)
    """Once the whole model trains, the penalty σ(WᵀW − I) + σ(WWᵀ − I) has this weight. It covers the neck and head, on
    clients and server."""
    teacher_memory: float = Field(0.95, ge=0, le=0.99)  # beyond that, a step of the average is lost in its 16 bits
    """The teacher is a moving average of the global versions, in which the earlier ones keep this weight. Vehicles
    download it in 16 bits beside the model. With 0 it is the model itself, and costs no bytes."""
    own_statistics: bool = True
    """If true, the teacher normalises a vehicle's frames by their own statistics, one weather and light at a time."""
    teacher_decay: float = Field(0.999, ge=0, le=1)
    """After each of a job's steps the teacher keeps this share of itself, and takes the rest from the student."""
    reset_teacher: bool = True
    """If true, each job's teacher starts from the server's. Otherwise the client keeps its own."""
    sure_from: float = Field(0.25, gt=0, le=1)
    """A detection by the teacher becomes a label if it has at least this confidence."""
    doubtful_from: float = Field(0.1, gt=0, le=1)
    """A detection below `sure_from` counts as doubtful if it has at least this confidence."""
    soft_targets: bool = True
    """If true, a doubtful detection's confidence is the target for its class. Otherwise it is neither object nor
    background."""
    one_class_per_box: bool = True
    """If true, only the best of the detections that overlap is kept, whatever their classes."""
    box_weight: float = Field(1, ge=0, le=1000)
    """The losses that place a pseudo-label's box have this weight."""
    focal_exponent: float = Field(0, ge=0, le=10)
    """If this exponent is above 0, the class loss on pseudo-labels is a focal loss."""
    strong_view: bool = True
    """If true, the student sees the teacher's view recoloured, and at random in grey, blurred or with patches
    erased."""

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, data: Any) -> Any:
        return with_preset(data)

    @property
    def sends_teacher(self) -> bool:
        """Whether vehicles download a teacher. With no labels at all they do, so that the timeline is the same."""
        return self.client_labels != "own" and self.teacher_memory > 0

    def after_warmup(self, train: TrainSettings) -> TrainSettings:
        """Return the settings with which training goes on."""
        assert train.lr0 is not None
        if not (self.warmup_epochs and self.rate_after_warmup):
            return train
        return train.model_copy(update={"lr0": train.lr0 * self.rate_after_warmup})

    def in_warmup(self, later: TrainSettings) -> dict[str, float]:
        """Return the keys of `train` in which the warm-up differs from `later`, which `after_warmup` gave."""
        assert later.lr0 is not None
        share = self.rate_after_warmup
        return {"epochs": self.warmup_epochs, **({"lr0": later.lr0 / share, "lrf": share} if share else {})}

    def model_post_init(self, _: Any) -> None:
        if self.doubtful_from > self.sure_from:
            raise ValueError("doubtful_from should not be above sure_from")
