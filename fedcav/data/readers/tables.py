"""The JSON tables of nuScenes and nuImages, whose rows name each other by token."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from fedcav.data.readers.jsonfile import Record, records
from fedcav.data.readers.tree import Tree
from fedcav.data.vocabulary import attribute_value
from fedcav.errors import InputError


class Row(Record):
    """A row of any table."""

    token: str


class Named(Row):
    """A row with a name, such as a category."""

    name: str


class Log(Row):
    """A row of `log`: one drive."""

    logfile: str = ""
    location: str = ""
    vehicle: str = ""


class Picture(Row):
    """A row of `sample_data`: one reading of a camera or another sensor."""

    sample_token: str
    ego_pose_token: str
    calibrated_sensor_token: str
    filename: str
    is_key_frame: bool
    width: int = 0
    height: int = 0


class Table[R: Row](dict[str, R]):
    """The `wanted` rows of one table, by token. Asking for a token that it lacks raises an `InputError`."""

    def __init__(self, folder: Path, name: str, kind: type[R], wanted: Callable[[R], bool] = lambda _: True) -> None:
        self._file = folder / f"{name}.json"
        super().__init__((row.token, row) for row in records(self._file, kind) if wanted(row))

    def __missing__(self, token: str) -> R:
        raise InputError(f"{self._file}: no row has the token '{token}', which another table names")


def table_files(tree: Tree, annotations: str) -> list[Path]:
    """Return the tables of the versions that have these annotations, but for `test`, and `mini` if it is not alone."""
    folders = {folder for folder in _folders_with(tree, annotations) if not folder.name.endswith("test")}
    # Some sets, such as TIER IV's, have both tables of annotations. Only nuScenes' schema has scenes.
    both = _folders_with(tree, "sample_annotation") & _folders_with(tree, "object_ann")
    with_scenes = _folders_with(tree, "scene")
    folders -= both & with_scenes if annotations == "object_ann" else both - with_scenes
    folders = {folder for folder in folders if not folder.name.endswith("mini")} or folders
    return [file for file in tree.files(r".*\.json") if file.parent in folders] if folders else []


def _folders_with(tree: Tree, table: str) -> set[Path]:
    return {file.parent for file in tree.files(rf"{table}\.json")}


def key_pictures(folder: Path) -> Iterator[Picture]:
    """Yield the camera images that have labels."""
    for picture in records(folder / "sample_data.json", Picture):
        if picture.is_key_frame and picture.width and picture.height:
            yield picture


def camera_images(images: Iterable[Path]) -> list[Path]:
    """Return the image files that lie in a camera's folder."""
    return [path for path in images if path.parent.name.startswith("CAM")]


def attributes_of(picture: Picture, log: Log) -> dict[str, str]:
    """Return an image's camera, location and vehicle."""
    given = {"camera": Path(picture.filename).parent.name, "location": log.location, "vehicle": log.vehicle}
    return {name: attribute_value(name, value) for name, value in given.items()}
