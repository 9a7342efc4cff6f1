"""The listing of a dataset's folder, in which readers find label files, images and split lists."""

import os
import re
from collections import defaultdict
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePosixPath, PureWindowsPath
from unicodedata import normalize
from urllib.parse import unquote

from fedcav.data.dataset import SPLITS
from fedcav.data.pictures import IMAGE_SUFFIXES
from fedcav.data.settings import MAX_IMAGES
from fedcav.data.textfile import parse_lines
from fedcav.errors import InputError, reading

_MAX_FILES = 4 * MAX_IMAGES
_MAX_DEPTH = 8
_PASSED_OVER = {"__MACOSX", "sweeps"}  # nuScenes' sweeps are millions of files without labels


def split_named(name: str) -> str | None:
    """Return `train`, `val` or `test`, if the name of a file or folder says which."""
    found = re.findall(r"(?<![a-z])(?:mini)?(train|val|test)", name.lower())
    return found[-1] if found else None


def _common_tail(one: tuple[str, ...], other: tuple[str, ...]) -> int:
    """Return the number of folders that two paths have in common at their ends."""
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(reversed(one), reversed(other), strict=False))))


def _start_of_paths(folder: Path) -> str:
    return str(folder).removesuffix(os.sep) + os.sep


class Tree:
    """All the files under `root`, listed once. Label files are looked for only under `labels_in`, if it is given."""

    def __init__(self, root: Path, labels_in: Path | None = None) -> None:
        self.root = root
        self._labels_in = labels_in or root
        self._names: dict[Path, str] = {}
        """The names of each folder's other files, a line for each, so that one search covers them."""
        self.found: list[str] = []
        """The paths that `files` has returned."""
        self.images_in: dict[Path, list[str]] = {}
        """The paths of each folder's images, as text: a `Path` takes longer to make than a look at its file."""
        self._count = 0
        self._list(root, ())

    def files(self, pattern: str, folder: str = ".*") -> list[Path]:
        """Return the label files whose name and whose folder's name match these regular expressions, in any case."""
        lines = re.compile(f"^(?:{pattern})$", re.IGNORECASE | re.MULTILINE)
        paths = []
        for place, names in self._names.items():
            if names and re.fullmatch(folder, place.name, re.IGNORECASE) and place.is_relative_to(self._labels_in):
                start = _start_of_paths(place)
                paths += [start + name[0] for name in lines.finditer(names)]
        self.found += paths
        return list(map(Path, paths))

    @cached_property
    def images(self) -> list[Path]:
        """All the image files."""
        return [Path(path) for paths in self.images_in.values() for path in paths]

    def one_per_split(self, files: list[Path]) -> dict[str, Path]:
        """Return each split's file, and refuse two for one split. A file that names no split is for training."""
        by_split: dict[str, Path] = {}
        for file in files:
            split = self.split_of(file) or "train"
            if by_split.setdefault(split, file) != file:
                raise InputError(f"{by_split[split]} and {file} are both for '{split}'. Give a path that has only one.")
        return {split: by_split[split] for split in SPLITS if split in by_split}

    def image(self, name: str, labels: Path, preferred_folder: str = "") -> Path | None:
        """Return the image that the file `labels` calls `name`, or None. Its suffix may differ, or be left out."""
        typed = PureWindowsPath(name.rpartition("?d=")[2])  # as in Label Studio's /data/local-files/?d=a/1.jpg
        split = self.split_of(labels)
        stem = normalize("NFC", typed.stem if typed.suffix.lower() in IMAGE_SUFFIXES else typed.name)
        found = self._by_stem.get(stem) or self._by_stem.get(unquote(stem), [])
        folders = typed.parts[:-1]
        agreeing = {path: _common_tail(path.parts[:-1], folders) for path in found}
        most = max(agreeing.values(), default=0)
        found = [path for path in found if agreeing[path] == most]
        leads_outside = bool(typed.anchor) or ".." in folders or "://" in name or "?d=" in name
        if most < len(folders) and not leads_outside:  # `b/1.jpg` is not `a/1.jpg`, unless the folders were flattened
            found = [path for path in found if path.parent in (labels.parent, labels.parent / "images")]
        if split in self._splits_with_folders and not (most == len(folders) > 0 and len(found) == 1):
            found = [path for path in found if self._split_of[path.parent] in (split, None)]
        for is_better in (
            lambda path: preferred_folder in path.parts,
            lambda path: path.name == typed.name,
            lambda path: self._split_of[path.parent] == split,
        ):
            found = (len(found) > 1 and list(filter(is_better, found))) or found
        if len(found) > 1:
            raise InputError(f"{self.root}: the labels of '{name}' could be for {found[0]} or for {found[1]}")
        return found[0] if found else None

    def split_of(self, file: Path) -> str | None:
        """Return the split that a label file's name says, or else its folder's."""
        return split_named(file.name) or self._split_of.get(file.parent)

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        by_stem = defaultdict(list)
        for path in self.images:
            by_stem[normalize("NFC", path.stem)].append(path)  # macOS writes an accent as a character of its own
        return by_stem

    @cached_property
    def _split_of(self) -> dict[Path, str | None]:
        return {place: split_named(str(place.relative_to(self.root))) for place in self._names}

    @cached_property
    def _splits_with_folders(self) -> set[str]:
        return {split for place, paths in self.images_in.items() if paths and (split := self._split_of[place])}

    def _list(self, place: Path, above: tuple[Path, ...]) -> None:
        if (real := place.resolve()) in above or len(above) > _MAX_DEPTH:  # a link may lead back up
            return
        images, others, folders = [], [], []
        with reading(place), os.scandir(place) as listing:
            for entry in listing:
                if (name := entry.name)[0] == "." or name in _PASSED_OVER:
                    continue
                if not entry.is_file():
                    folders += [name] if entry.is_dir() and os.access(entry, os.R_OK) else []
                elif name.lower().endswith(IMAGE_SUFFIXES):
                    images.append(name)
                elif "\n" not in name:
                    others.append(name)
        start = _start_of_paths(place)
        self.images_in[place] = [start + name for name in sorted(images)]
        self._names[place] = "\n".join(sorted(others))
        self._count += len(images) + len(others) + len(folders)
        if self._count > _MAX_FILES:
            raise InputError(f"{self.root}: holds more than the limit of {_MAX_FILES:,} files")
        for name in sorted(folders):
            self._list(place / name, (*above, real))


class SplitLists:
    """The files `train.txt` and `val.txt`, which list a split's images or scenes. Either may stand alone."""

    PATTERN = r"(train|val)\.txt"

    def __init__(self, tree: Tree, files: list[Path], known: set[str]) -> None:
        lists = [file for file in files if re.fullmatch(self.PATTERN, file.name, re.IGNORECASE)]
        self._listed: dict[str, set[str]] = {}
        by_key = {_key(name): name for name in known}
        self.unknown = 0
        """How many lines name nothing that is there."""
        for split, file in tree.one_per_split(lists).items():
            keys = set(parse_lines(file, _key))
            self._listed[split] = {by_key[key] for key in keys if key in by_key}
            self.unknown += len(keys - by_key.keys())
            if not self._listed[split]:
                example = min(known, default="000123")
                raise InputError(f"{file}: no line names anything in this dataset; expected one like '{example}'")
        if len(self._listed) == 2 and (both := self._listed["train"] & self._listed["val"]):
            raise InputError(f"{lists[0]} and {lists[1]} both list '{min(both)}'")

    def split_of(self, name: str) -> str | None:
        """Return the split of an image or scene. An unlisted one is for training, unless there is a train.txt."""
        for split, names in self._listed.items():
            if name in names:
                return split
        return None if "train" in self._listed else "train"


def _key(entry: str) -> str:
    """Return a name without its folder, its suffix and its leading zeros, which a spreadsheet drops."""
    return PurePosixPath(entry.strip("\"'").replace("\\", "/")).stem.lstrip("0")
