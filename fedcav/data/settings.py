"""The settings that choose which of a dataset's classes and images a run uses."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from fedcav.data.vocabulary import attribute_name, attribute_value
from fedcav.settings import Settings

MAX_IMAGES = 1_000_000


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _canonical(where: dict[str, list[str]]) -> dict[str, list[str]]:
    named = {attribute_name(name): values for name, values in where.items()}
    if len(named) < len(where):
        raise ValueError("names one attribute twice")
    return {name: list(dict.fromkeys(attribute_value(name, word) for word in words)) for name, words in named.items()}


Words = Annotated[list[str], Field(min_length=1), BeforeValidator(_listed, json_schema_input_type=str | list[str])]
Where = Annotated[dict[str, Words], AfterValidator(_canonical)]


class ClassSettings(Settings):
    """The classes of a dataset. A name may hold `*`. Merging comes first, so the other keys use the merged names."""

    merge: dict[str, Words] = {}
    """New classes, each made of old ones, such as `{vehicle: [car, bus, truck]}`."""
    keep: Words | None = None
    """Only these, in this order; objects of the others become background. Default: all."""
    drop: Words | None = None
    """Objects of these become background."""
    ignore: Words | None = None
    """Objects of these become regions that are neither learned from nor scored."""


class TrainImages(Settings):
    """Which of a dataset's training images are used."""

    where: Where = {}
    """The clients get only images with these attributes, such as `{light: day, weather: [rain, snow]}`."""
    max_images: int | None = Field(None, ge=1, le=MAX_IMAGES)
    """At most this many, the server's included. They are the same for every seed. Default: all."""


class EvaluationImages(Settings):
    """Which images the model is scored on."""

    where: Where = {}
    """Only those with these attributes, such as `{light: night}`. It filters the camera's frames too."""
    max_images: int | None = Field(None, ge=1, le=MAX_IMAGES)
    """At most this many of a dataset's. They are the same for every seed. Default: all."""
    share: float | None = Field(None, gt=0, lt=1)
    """Hold out this share of the training images, in place of the validation split. Default: 0.2 if there is none."""
    split: Literal["val", "test"] | None = None
    """Which of a dataset's splits. Default: `val`, or a labelled `test` if there is no `val`."""

    def model_post_init(self, _: Any) -> None:
        if self.share and self.split:
            raise ValueError("give share or split, not both")


class ServerImages(Settings):
    """Labelled images that the server holds, and no client does."""

    where: Where = {}
    """A dataset's images with these attributes, or the weather and light that the camera's frames are drawn in."""
    share: float | None = Field(None, gt=0, lt=1)
    """At most this share of the training images in use. For datasets."""
    frames: int | None = Field(None, ge=1, le=100_000)
    """How many frames the camera draws, or the most that are taken from a dataset."""
