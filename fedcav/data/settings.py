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
    """This map makes new classes out of old ones, such as `{vehicle: [car, bus, truck]}`."""
    keep: Words | None = None
    """Only these classes are kept, in this order, and objects of the others become background. By default all are
    kept."""
    drop: Words | None = None
    """Objects of these classes become background."""
    ignore: Words | None = None
    """Objects of these classes become regions that are neither learned from nor scored."""


class TrainImages(Settings):
    """Which of a dataset's training images are used."""

    where: Where = {}
    """The clients get only images with these attributes, such as `{light: day, weather: [rain, snow]}`."""
    max_images: int | None = Field(None, ge=1, le=MAX_IMAGES)
    """At most this many training images are used, the server's included. They are the same for every seed. By default
    all are used."""


class EvaluationImages(Settings):
    """Which images the model is scored on."""

    where: Where = {}
    """Only images with these attributes are scored, such as `{light: night}`. It filters the camera's frames too."""
    max_images: int | None = Field(None, ge=1, le=MAX_IMAGES)
    """At most this many of a dataset's images are scored. They are the same for every seed. By default all are
    scored."""
    share: float | None = Field(None, gt=0, lt=1)
    """This share of the training images is held out for testing, in place of the validation split. The default is 0.2
    if the dataset has no such split."""
    split: Literal["val", "test"] | None = None
    """The model is scored on this split of the dataset. The default is `val`, or a labelled `test` if there is no
    `val`."""

    def model_post_init(self, _: Any) -> None:
        if self.share and self.split:
            raise ValueError("give share or split, not both")


class ServerImages(Settings):
    """Labelled images that the server holds, and no client does."""

    where: Where = {}
    """The server holds a dataset's images with these attributes. With the camera, its frames are drawn in this weather
    and light."""
    share: float | None = Field(None, gt=0, lt=1)
    """The server holds at most this share of a dataset's training images in use."""
    frames: int | None = Field(None, ge=1, le=100_000)
    """The camera draws this many frames for the server. From a dataset, at most that many are taken."""
