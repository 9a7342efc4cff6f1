"""YOLO architecture files, Ultralytics' and the user's own. They are found and read without importing Ultralytics."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fedcav.errors import InputError, suggest
from fedcav.yamlfile import read_yaml

_SCALE_LETTER = re.compile(r"(yolov?\d+)([nsmlx])")
_HEADS = ("Detect", "v10Detect")


def is_architecture_file(name: object) -> bool:
    return isinstance(name, str) and name.strip().lower().endswith((".yaml", ".yml"))


def _shipped() -> dict[str, Path]:
    """Ultralytics' own files, by name."""
    spec = find_spec("ultralytics")
    assert spec and spec.origin
    return {path.name: path for path in sorted(Path(spec.origin).parent.glob("cfg/models/*/*.yaml"))}


def architecture_file(name: Path) -> Path | None:
    """The user's file for an absolute path, else Ultralytics'. As there, `yolov8s.yaml` may mean `yolov8.yaml`."""
    spellings = [name.name, re.sub(r"^(yolov[58][nsmlx])6u?\.", r"\1-p6.", name.name)]
    spellings.append(_SCALE_LETTER.sub(r"\1", spellings[-1], count=1))
    if name.is_absolute():
        return next((path for path in map(name.with_name, spellings) if path.is_file()), None)
    shipped = _shipped() if name.name == str(name) else {}
    return next((shipped[spelling] for spelling in spellings if spelling in shipped), None)


def read_architecture(name: Path) -> dict[str, Any]:
    """The file's content, with its `scale` chosen: by the letter in `name`, else by the file, else its first."""
    if (path := architecture_file(name)) is None:
        raise InputError(f"{name}: no such architecture file")
    content, lines = read_yaml(path)

    def refusal(key: tuple[str | int, ...], cause: str) -> InputError:
        return InputError(f"{path}, line {lines.get(key, 1)}: {cause}")

    for section in ("backbone", "head"):
        if not isinstance(content.get(section), list) or not content[section]:
            raise refusal((section,), f"a YOLO architecture needs a list of layers under '{section}'")
        for index, row in enumerate(content[section]):
            if not (isinstance(row, list) and len(row) == 4 and isinstance(row[2], str) and isinstance(row[3], list)):
                raise refusal((section, index), "a layer should be [from, repeats, module, [arguments]]")
            if row[2] == "TorchVision" and row[3][2:3] not in (["None"], [None]):
                cause = "this layer would download weights. Make its third argument None, and give model.weights"
                raise refusal((section, index), cause)
    if (head := content["head"][-1][2]) not in _HEADS:
        raise refusal(("head", len(content["head"]) - 1), f"the last layer is {head}, but only Detect can be trained")
    scales = content.get("scales") or {}
    if not isinstance(scales, dict):
        raise refusal(("scales",), "should give [depth, width, max_channels] for each scale's letter")
    letter = _SCALE_LETTER.search(name.stem)
    scale = letter[2] if letter else content.get("scale") or next(iter(scales), "")
    if scales and scale not in scales:
        raise refusal(("scales",), f"there is no scale '{scale}'. {suggest(str(scale), map(str, scales))}")
    return content | {"scale": scale, "yaml_file": name.name}
