"""Reading a run for its report, and writing the files that are not text."""

from math import inf, nan
from pathlib import Path

from pandas.api.types import is_numeric_dtype

from fedcav.errors import InputError
from fedcav.files import write_atomically
from fedcav_sim.results.folder import Results, load_results

_NUMBERS = {
    "results": "version sim_time_s map50 map50_95 updates down_bytes up_bytes energy_j",
    "attempts": "vehicle start_s end_s staleness down_bytes up_bytes download_s train_s upload_s parked_s uncovered_s "
    "radio_j compute_j images",
    "classes": "sim_time_s boxes ap50 ap50_95",
    "slices": "sim_time_s frames map50 map50_95",
    "vehicles": "vehicle images_held attempts aggregated",
    "sites": "down_bytes up_bytes",
}
_TEXTS = {"attempts": "outcome", "classes": "class", "slices": "attribute value", "vehicles": "device", "sites": "site"}
_FACTS = (
    "name sim_time_s model_versions map50 map50_95 outcomes down_bytes up_bytes metered_bytes energy_j synthetic_data "
    "test_frames vehicles mode algorithm model imgsz charged_imgsz notes libraries"
)


def load_run(folder: Path) -> Results:
    """A finished run, refused if its files lack what a report shows or disagree with each other."""
    results = load_results(folder)
    if absent := [name for name in _FACTS.split() if name not in results.summary]:
        raise InputError(f"{folder / 'summary.json'}: lacks {', '.join(absent)}")
    for name, numbers in _NUMBERS.items():
        table, path = getattr(results, name), folder / f"{name}.csv"
        if absent := [column for column in f"{numbers} {_TEXTS.get(name, '')}".split() if column not in table]:
            raise InputError(f"{path}: has no column {', '.join(absent)}")
        if len(table) and (wrong := [column for column in numbers.split() if not is_numeric_dtype(table[column])]):
            raise InputError(f"{path}: {', '.join(wrong)} should hold only numbers")
    expected = {"attempts": sum(results.summary["outcomes"].values()), "vehicles": results.summary["vehicles"]}
    for name, count in expected.items():
        if (rows := len(getattr(results, name))) != count:
            raise InputError(f"{folder / f'{name}.csv'}: has {rows} rows, but summary.json counts {count}")
    attempts, path = results.attempts, folder / "attempts.csv"
    filled = [*_NUMBERS["attempts"].replace("staleness", "").split(), "outcome"]
    if wrong := [column for column in filled if attempts[column].isin([nan, inf]).any()]:
        raise InputError(f"{path}: {', '.join(wrong)} should have a finite value in every row")
    if not attempts["vehicle"].isin(range(expected["vehicles"])).all():
        raise InputError(f"{path}: names a vehicle that is not among the {expected['vehicles']} of summary.json")
    return results


def write_bytes(path: Path, content: bytes) -> Path:
    """Whole or not at all, in a folder that is made if need be."""
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, content)
    return path
