"""Score a run's exported YOLO with Ultralytics' own `val`, and compare that with the run's mAP50.

python tools/check_export.py RUN DATA_YAML      the dataset that the run was scored on, in the YOLO layout
"""

import argparse
import json
import shutil
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib

from fedcav.detectors.offline import import_ultralytics
from fedcav.yamlfile import read_yaml

MOST_DIFFERENCE = 0.03


def ultralytics_map50(weights: Path, data_yaml: Path) -> float:
    """It works on a copy of the dataset, since Ultralytics writes beside the labels and may rewrite JPEGs."""
    ultralytics = import_ultralytics()
    settings_folder = import_module("ultralytics.utils").USER_CONFIG_DIR
    for font in ("Arial.ttf", "Arial.Unicode.ttf"):  # it would download them even when offline
        shutil.copy(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), settings_folder / font)
    given, _ = read_yaml(data_yaml)
    split = given["val"]
    if not isinstance(split, str) or Path(split).is_absolute() or ".." in Path(split).parts or split.endswith(".txt"):
        sys.exit(f"{data_yaml}: `val` should be a folder of images below this file")
    with TemporaryDirectory() as folder:
        copy = shutil.copytree(data_yaml.parent, Path(folder, "data"), copy_function=shutil.copyfile)
        data = Path(folder, "data.yaml")
        data.write_text(json.dumps({"path": str(copy), "train": split, "val": split, "names": given["names"]}))
        scores = ultralytics.YOLO(weights).val(data=data, project=folder, plots=False, workers=0, verbose=False)
    return float(scores.box.map50)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("data_yaml", type=Path)
    given = parser.parse_args()
    ours = json.loads((given.run / "summary.json").read_text())["map50"]
    theirs = ultralytics_map50((given.run / "weights/last.pt").resolve(strict=True), given.data_yaml)
    print(f"mAP50: {ours:.3f} in the run, {theirs:.3f} in Ultralytics, a difference of {theirs - ours:+.3f}")
    return int(abs(theirs - ours) > MOST_DIFFERENCE)


if __name__ == "__main__":
    sys.exit(main())
