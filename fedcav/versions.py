"""Hashes of our own source and versions of the libraries, by which a stored result is known to be out of date."""

import ast
import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

LIBRARIES = (
    *("eclipse-sumo", "libsumo", "sumolib", "traci", "simpy", "networkx", "pyproj", "shapely"),
    *("numpy", "scipy", "pandas", "pyarrow", "msgspec", "pydantic", "pyyaml", "pillow", "opencv-python"),
    *("torch", "torchvision", "ultralytics", "safetensors"),
)
"""The dependencies that read inputs or compute results. The others only draw, print, lock or start processes."""
_FEDCAV = Path(__file__).parent


@cache
def library_versions(*more: str) -> dict[str, str]:
    """The version of each of `LIBRARIES` and of `more` that is installed."""
    versions = {}
    for name in (*LIBRARIES, *more):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def code_sha256(files: Iterable[Path]) -> str:
    """A hash of these modules' names and contents. It does not depend on where their packages are installed."""
    by_name = {file.relative_to(_package_of(file).parent).as_posix(): file for file in files}
    digest = hashlib.sha256()
    for name, file in sorted(by_name.items()):
        digest.update(name.encode() + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def modules_used_by(folder: Path) -> list[Path]:
    """The modules in `folder`, and all those of their own package or of `fedcav` that they import, directly or not."""
    files = sorted(folder.glob("*.py"))
    packages = {package.name: package for package in (_FEDCAV, *map(_package_of, files))}
    for file in files:  # it grows as it goes
        for name in imported_names(file):
            top, *rest = name.split(".")
            if top in packages and (module := _module_in(packages[top], rest)) not in files:
                files.append(module)
    return files


def imported_names(file: Path) -> list[str]:
    """The dotted names that a module imports. `from a import b` gives `a.b`."""
    return _imported_names(file.read_bytes())


@cache
def _imported_names(source: bytes) -> list[str]:
    names: list[str] = []
    for node in _statements(_parse_past_the_imports(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return names


def _parse_past_the_imports(source: bytes) -> ast.Module:
    """The module up to the first definition after its last import. Every command does this for a hundred modules."""
    last_import = max((found.end() for found in re.finditer(rb"import\b", source)), default=0)
    definition = re.compile(rb"\n(def |class |@)").search(source, last_import)
    for end in (definition and definition.start(), None):  # the cut may have fallen in a string
        with suppress(SyntaxError, ValueError):  # importing it says where
            return ast.parse(source[:end])
    return ast.Module([], [])


def _statements(module: ast.Module) -> list[ast.AST]:
    """The statements at any depth. Walking the expressions too would take longer than parsing."""
    nodes: list[ast.AST] = [module]
    for node in nodes:  # it grows as it goes
        for block in ("body", "handlers", "cases", "orelse", "finalbody"):
            nodes += getattr(node, block, ())
    return nodes


def _module_in(package: Path, parts: list[str]) -> Path:
    """The file of the innermost module on the way to a dotted name in this package."""
    stems = [package.joinpath(*parts[:depth]) for depth in range(len(parts), 0, -1)]
    files = [file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py"))]
    return next(filter(Path.is_file, files), package / "__init__.py")


def _package_of(file: Path) -> Path:
    """The folder of the outermost package that holds this module."""
    folder = file.parent
    while (folder.parent / "__init__.py").is_file():
        folder = folder.parent
    return folder
