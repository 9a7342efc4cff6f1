"""The `semi` section of a scenario."""

from typing import Any, Literal

from pydantic import Field, model_validator

from fedcav.settings import Settings

_PLAIN = {"backbone_share": 0, "orthogonality": 0}
PRESETS: dict[str, dict[str, Any]] = {
    "fedsto": {},
    "selective": {"orthogonality": 0},
    "ema_teacher": _PLAIN,
    "unbiased_teacher": _PLAIN
    | {"sure_from": 0.7, "doubtful_from": 0.7, "box_weight": 0, "focal_exponent": 1.5, "teacher_decay": 0.9996},
    "server_only": _PLAIN | {"client_labels": "none"},
    "all_labels": _PLAIN | {"client_labels": "own"},
}


class SemiSettings(Settings):
    """Only the server has labels (`data.server`). It trains first, and again after each aggregation."""

    preset: Literal["fedsto", "selective", "ema_teacher", "unbiased_teacher", "server_only", "all_labels"] = "fedsto"
    """Sets the defaults of the other keys. `selective` is FedSTO without its penalty."""
    client_labels: Literal["pseudo", "own", "none"] = "pseudo"
    """`own` are the true ones. With `none` the vehicles take part as before, and their updates are not used."""
    warmup_epochs: int = Field(10, ge=0, le=10_000)
    """Passes over the server's images before the clock starts, through a learning-rate schedule of their own."""
    server_images: int | None = Field(None, ge=0, le=10_000_000)
    """The server trains on this many of its images after each aggregation. Default: all."""
    backbone_share: float = Field(0.4, ge=0, le=1)
    """For this first share of the run, clients train and upload only the backbone."""
    orthogonality: float = Field(0.001, ge=0, le=1000)
    """After that, the weight of σ(WᵀW − I) + σ(WWᵀ − I) over the neck and head, on clients and server."""
    teacher_decay: float = Field(0.999, ge=0, le=1)
    """The teacher's memory: after each step it moves 1 − this towards the student."""
    reset_teacher: bool = True
    """Start each job's teacher from the global model. Otherwise the client keeps its own."""
    sure_from: float = Field(0.6, gt=0, le=1)
    """A detection that scores this much is a label."""
    doubtful_from: float = Field(0.1, gt=0, le=1)
    """One that scores less, but this much, is neither an object nor background."""
    box_weight: float = Field(1, ge=0, le=1000)
    """The weight of the losses that place a pseudo-label's box."""
    focal_exponent: float = Field(0, ge=0, le=10)
    """Above 0, the class loss on pseudo-labels is focal."""
    strong_view: bool = True
    """The student sees the teacher's view recoloured, and at random in grey, blurred or with patches erased."""

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, data: Any) -> Any:
        data = {"preset": data} if isinstance(data, str) else data
        return PRESETS.get(str(data.get("preset")).strip().lower(), {}) | data if isinstance(data, dict) else data

    def model_post_init(self, _: Any) -> None:
        if self.doubtful_from > self.sure_from:
            raise ValueError("doubtful_from should not be above sure_from")
