"""The files under a dataset's folder, listed once, and the image that a label names."""

import os
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePosixPath, PureWindowsPath

from fedcav.data.dataset import SPLITS
from fedcav.data.pictures import IMAGE_SUFFIXES
from fedcav.data.settings import MAX_IMAGES
from fedcav.errors import InputError, read_text, reading

_MAX_FILES = 4 * MAX_IMAGES
_MAX_DEPTH = 8
_PASSED_OVER = {"__MACOSX", "sweeps"}  # nuScenes' sweeps are millions of files without labels


def _split_named(name: str) -> str | None:
    """`train`, `val` or `test`, if the name of a file or folder says which."""
    found = re.findall(r"(?<![a-z])(?:mini)?(train|val|test)", name.lower())
    return found[-1] if found else None


class Tree:
    def __init__(self, root: Path, labels_in: Path | None = None) -> None:
        self.root, self._labels_in = root, labels_in or root
        self._names: dict[Path, list[str]] = {}
        self._count = 0
        self._list(root, ())

    def files(self, pattern: str, folder: str = ".*") -> list[Path]:
        """Label files whose name and whose folder's name match these regular expressions, in any case."""
        matches = re.compile(pattern, re.IGNORECASE).fullmatch
        return [
            place / name
            for place, names in self._names.items()
            if re.fullmatch(folder, place.name, re.IGNORECASE) and place.is_relative_to(self._labels_in)
            for name in filter(matches, names)
        ]

    @cached_property
    def images(self) -> list[Path]:
        names = self._names.items()
        return [place / name for place, some in names for name in some if name.lower().endswith(IMAGE_SUFFIXES)]

    def one_per_split(self, files: list[Path]) -> dict[str, Path]:
        """Each split's file. One that names no split is for training."""
        by_split: dict[str, Path] = {}
        for file in files:
            split = self._split_of_file(file) or "train"
            if by_split.setdefault(split, file) != file:
                raise InputError(f"{by_split[split]} and {file} are both for '{split}'. Give a path that has only one.")
        return {split: by_split[split] for split in SPLITS if split in by_split}

    def image(self, name: str, labels: Path, preferred_folder: str = "") -> Path | None:
        """The image that the file `labels` calls `name`. Its suffix may differ, or be left out."""
        typed, split = PureWindowsPath(name), self._split_of_file(labels)
        stem = typed.stem if typed.suffix.lower() in IMAGE_SUFFIXES else typed.name
        found = self._by_stem.get(stem, [])
        folders = [] if typed.anchor else [part for part in typed.parts[:-1] if part != ".."]
        if folders:
            found = [path for path in found if list(path.parts[-1 - len(folders) : -1]) == folders]
        if split in self._splits_with_folders and not (folders and len(found) == 1):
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

    def _split_of_file(self, file: Path) -> str | None:
        return _split_named(file.name) or self._split_of.get(file.parent)

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        by_stem = defaultdict(list)
        for path in self.images:
            by_stem[path.stem].append(path)
        return by_stem

    @cached_property
    def _split_of(self) -> dict[Path, str | None]:
        return {place: _split_named(str(place.relative_to(self.root))) for place in self._names}

    @cached_property
    def _splits_with_folders(self) -> set[str]:
        return {split for place in {path.parent for path in self.images} if (split := self._split_of[place])}

    def _list(self, place: Path, above: tuple[Path, ...]) -> None:
        if (real := place.resolve()) in above or len(above) > _MAX_DEPTH:  # a link may lead back up
            return
        with reading(place), os.scandir(place) as listing:
            entries = [entry for entry in listing if entry.name[0] != "." and entry.name not in _PASSED_OVER]
        self._names[place] = sorted(entry.name for entry in entries if entry.is_file())
        self._count += len(entries)
        if self._count > _MAX_FILES:
            raise InputError(f"{self.root}: holds more than the limit of {_MAX_FILES:,} files")
        for name in sorted(entry.name for entry in entries if entry.is_dir() and os.access(entry, os.R_OK)):
            self._list(place / name, (*above, real))


class SplitLists:
    """`train.txt` and `val.txt`, which list a split's images or scenes, one a line. Either may stand alone."""

    PATTERN = r"(train|val)\.txt"

    def __init__(self, tree: Tree, files: list[Path], known: set[str]) -> None:
        lists = [file for file in files if re.fullmatch(self.PATTERN, file.name, re.IGNORECASE)]
        self._listed: dict[str, set[str]] = {}
        by_key = {_key(name): name for name in known}
        self.unknown = 0
        """How many lines name nothing that is there."""
        for split, file in tree.one_per_split(lists).items():
            keys = {_key(entry) for line in read_text(file).split("\n") if (entry := line.partition("#")[0].strip())}
            self._listed[split] = {by_key[key] for key in keys if key in by_key}
            self.unknown += len(keys - by_key.keys())
            if not self._listed[split]:
                example = min(known, default="000123")
                raise InputError(f"{file}: no line names anything in this dataset; expected one like '{example}'")
        if len(self._listed) == 2 and (both := self._listed["train"] & self._listed["val"]):
            raise InputError(f"{lists[0]} and {lists[1]} both list '{min(both)}'")

    def split_of(self, name: str) -> str | None:
        for split, names in self._listed.items():
            if name in names:
                return split
        return None if "train" in self._listed else "train"


def _key(entry: str) -> str:
    """A line may be a path, and a spreadsheet drops the zeros in front of a number."""
    return PurePosixPath(entry.strip("\"'").replace("\\", "/")).stem.lstrip("0")
