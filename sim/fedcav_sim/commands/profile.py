"""The `profile` command: it times models, sizes and batches on this machine, and fits a device profile to them."""

import json
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import loky
import pandas as pd
import yaml
from pydantic import TypeAdapter, ValidationError

from fedcav.data.frames import frame_shape, unmet_stride
from fedcav.detectors import USUAL_MODEL, AnyModel
from fedcav.detectors.base import Model
from fedcav.errors import InputError, call_collecting_errors
from fedcav.files import write_atomically
from fedcav.installed import require_training_libraries
from fedcav.profiling.bench import Hardware
from fedcav.profiling.fit import fit_step_time, held_out_errors
from fedcav.profiling.measure import Measurement, measure
from fedcav.profiling.monitor import summarise
from fedcav.profiling.plots import SETTING, plot_samples, plot_settings
from fedcav.runtime.devices import resolve_devices
from fedcav.runtime.pool import Pool
from fedcav.runtime.specs import TrainingConfig
from fedcav.tasks.detection import Detection
from fedcav_sim.fleet.devices import PROFILE_FILE, Device
from fedcav_sim.results import folder as run_folder
from fedcav_sim.scenario.mistakes import mistakes_in
from fedcav_sim.simulation.provenance import libraries

_CLASSES = tuple(f"class {number}" for number in range(8))  # as many as KITTI has
_TOLERANCE = 0.25
_SHOWN = "status step_s step_cpu_s latency_ms peak_own_ram_mib peak_gpu_memory_mib gpu_power_w held_out_error"


@dataclass
class Profile:
    """The result of `profile`, as its folder holds it. Each table is the CSV file of its name."""

    folder: Path
    """The folder that was written."""
    device: Device | None
    """The fitted device. It is None if the measurements do not determine one, and the notes then say what to
    measure."""
    notes: list[str]
    """Sentences on anything that the user should know of the measurements."""
    settings: pd.DataFrame = field(repr=False)
    phases: pd.DataFrame = field(repr=False)
    samples: pd.DataFrame = field(repr=False)

    def __str__(self) -> str:
        shown = self.settings[[column for column in (*SETTING, *_SHOWN.split()) if column in self.settings]]
        lines = [shown.round(3).to_string(index=False, na_rep=""), "", *self.notes]
        if self.device:
            override = shlex.quote(f"fleet.profiles.mine={self.folder / PROFILE_FILE}")
            lines += [
                f"{self.device.tflops:g} TFLOP/s, and {self.device.step_overhead_s:g} s a step.",
                f"To use it: fedcav-sim run SCENARIO {override} fleet.devices=mine",
            ]
        return "\n".join([*lines, f"Wrote {self.folder}"])


class _Setting(NamedTuple):
    """One combination of model, size and batch."""

    label: str
    config: TrainingConfig
    shape: tuple[int, int]

    @property
    def keys(self) -> dict[str, Any]:
        return dict(zip(SETTING, (self.label, self.config.train.imgsz, self.config.train.batch), strict=True))


def profile(
    models: Sequence[str | Mapping[str, Any]] = (USUAL_MODEL,),
    imgsz: Sequence[int] = (320, 640),
    batch: Sequence[int] = (4, 8),
    *,
    aspect: float = 1.0,
    seconds: float = 5.0,
    device: str = "auto",
    threads: int | None = None,
    precision: str = "auto",
    optimizer: str | None = None,
    cpu_time: bool = False,
    out: str | Path | None = None,
    on_progress: Callable[[str], None] = lambda _: None,
) -> Profile:
    """Measure every combination, each in a new process, and write the folder.

    Args:
        models: The models to measure, each given as a scenario's `model` is.
        imgsz: The long sides of the frames to try, in pixels.
        batch: The numbers of images in a step to try.
        aspect: The frames' width over their height.
        seconds: How long each setting trains; at least three steps. The other phases take a quarter of it each.
        device: `cpu`, or one GPU. Default: the first GPU, if there is one.
        threads: The number of CPU threads. Default: one per core.
        precision: As `train.precision`.
        optimizer: As `train.optimizer`. Default: the model's.
        cpu_time: Use one CPU thread, and fit the device to its CPU time, which other programs disturb less.
        out: A folder that is new or empty. Default: a fresh one under `runs/`.
        on_progress: Called with a line of text before each setting.

    Raises:
        InputError: For a mistake in an argument, before anything is measured.
    """
    require_training_libraries("profile")
    device = resolve_devices("cpu" if cpu_time and device == "auto" else device)[0]
    problems = {
        "models, imgsz and batch each need a value": not (models and imgsz and batch),
        f"aspect should be from 0.1 to 10, not {aspect}": not 0.1 <= aspect <= 10,
        f"seconds should be above 0 and at most 3600, not {seconds}": not 0 < seconds <= 3600,
        "cpu_time needs the CPU and one thread": cpu_time and (device != "cpu" or threads not in (None, 1)),
    }
    if mistakes := [text for text, applies in problems.items() if applies]:
        raise InputError(*mistakes)
    if threads is None:
        threads = 1 if cpu_time else loky.cpu_count(only_physical_cores=True)
    train = {"threads": threads, "precision": precision} | ({"optimizer": optimizer} if optimizer else {})
    planned = call_collecting_errors(
        partial(_plan, model, train | {"imgsz": side_px, "batch": images}, aspect, device)
        for model, side_px, images in product([models] if isinstance(models, str) else models, imgsz, batch)
    )
    planned = list({tuple(setting.keys.values()): setting for setting in planned}.values())
    folder = run_folder.create(out, "profile")
    measured = []
    for number, setting in enumerate(planned, 1):
        on_progress("{}/{}: {model}, {imgsz} px, batch {batch}".format(number, len(planned), **setting.keys))
        with closing(Pool(1)) as pool:
            measured.append((setting, measure(setting.config, setting.shape, seconds, pool)))
        tables = _tabulate(measured)
        _write_tables(folder, tables)  # so that an interruption keeps what is done
    done = Profile(folder, None, [], **tables)
    hardware = next((found.hardware for _, found in measured if found.hardware), None)
    if failed := sum(found.status != "measured" for _, found in measured):
        done.notes.append(f"{failed} of {len(planned)} settings ran out of memory or were killed, and have no figures.")
    if hardware and failed < len(measured):
        _calibrate(done, hardware, cpu_time, is_on_cpu=device == "cpu")
        _write_tables(folder, tables)
        write_atomically(folder / "settings.png", plot_settings(done.settings.query("status == 'measured'"), cpu_time))
        write_atomically(folder / "samples.png", plot_samples(done.samples))
    about = {"hardware": hardware and hardware.name, "device": device, "threads": threads, "seconds": seconds}
    about |= {"precision": hardware and hardware.precision, "clock": "cpu" if cpu_time else "wall"}
    versions = libraries(*(name for setting in planned for name in setting.config.task.libraries))
    content = json.dumps({**about, "notes": done.notes, "libraries": versions}, indent=2)
    run_folder.write_text(folder / "profile.json", f"{content}\n")
    return done


def _plan(given: str | Mapping[str, Any], train: dict[str, Any], aspect: float, device: str) -> _Setting:
    try:
        model: Model = TypeAdapter(AnyModel).validate_python(given)
        settings = model.train_settings(train)
    except ValidationError as failure:
        raise InputError(*(f"{key or 'model'}: {cause}" for key, cause in mistakes_in(failure.errors()))) from None
    if need := unmet_stride(settings.imgsz, model.stride_px):
        raise InputError(f"imgsz: {model.name} {need}")
    options = model.model_dump(exclude={"name"}, exclude_defaults=True)
    label = " ".join([model.name, *(f"{key}={value}" for key, value in options.items())])
    shape = frame_shape(settings.imgsz, aspect, model.stride_px)
    return _Setting(label, TrainingConfig(Detection(model, _CLASSES), settings, 0, device), shape)


def _tabulate(measured: list[tuple[_Setting, Measurement]]) -> dict[str, pd.DataFrame]:
    rows: dict[str, list[dict[str, Any]]] = {"settings": [], "phases": [], "samples": []}
    for setting, found in measured:
        about = {"height_px": setting.shape[0], "width_px": setting.shape[1], "status": found.status}
        rows["settings"].append(setting.keys | about | {"optimizer": setting.config.train.optimizer} | found.figures)
        for phase, taken in found.phases.items():
            rows["phases"].append(setting.keys | {"phase": phase} | summarise(taken))
            rows["samples"] += [setting.keys | {"phase": phase} | sample for sample in taken]
    return {name: pd.DataFrame(table) for name, table in rows.items()}


def _write_tables(folder: Path, tables: dict[str, pd.DataFrame]) -> None:
    for name, table in tables.items():
        run_folder.write_table(folder / f"{name}.csv", table.round(6))


def _calibrate(done: Profile, hardware: Hardware, cpu_time: bool, is_on_cpu: bool) -> None:
    """Give the profile its device, its predictions and notes on how far to trust them, and write the device's file."""
    rows = done.settings[done.settings["status"] == "measured"]
    gflop = rows["step_gflop"].to_numpy()
    step_s = rows["step_cpu_s" if cpu_time else "step_s"].to_numpy()
    if is_on_cpu and (rows["step_s"] > (1 + _TOLERANCE) * rows["step_cpu_s"]).any():
        remedy = "The fit uses CPU time instead." if cpu_time else "Stop them, or use --cpu-time."
        done.notes.append(f"Other programs lengthened the wall times. {remedy}")
    if (fit := fit_step_time(gflop, step_s)) is None:
        done.notes += [
            f"No {PROFILE_FILE} was written: these settings cannot tell throughput from a step's overhead.",
            f"The largest should take at least twice as long as the smallest. Try {_wider(done.settings)}.",
        ]
        return
    done.settings.loc[rows.index, "fitted_step_s"] = fit.predict_s(gflop)
    if not fit.has_overhead:
        done.notes.append("These settings show no overhead for a step, so all of its time is put down to its work.")
    if len(rows) > 2:
        done.settings.loc[rows.index, "held_out_error"] = errors = held_out_errors(gflop, step_s)
        worst = abs(errors).max()
        advice = " Profile only the model and sizes that you will simulate, for longer." * bool(worst > _TOLERANCE)
        done.notes.append(f"A fit to the other settings predicts each one's time within {worst:.0%}.{advice}")
    figures: dict[str, Any] = {"tflops": fit.tflops, "step_overhead_s": fit.overhead_s, "memory_gb": hardware.memory_gb}
    if "gpu_energy_j" in rows:
        powered = rows.dropna(subset="gpu_energy_j")
        figures["power_w"] = powered["gpu_energy_j"].sum() / powered["duration_s"].sum()
    else:
        done.notes.append(f"Power could not be measured. Add power_w to {PROFILE_FILE} before you quote energy.")
    figures = {key: float(f"{value:.4g}") for key, value in figures.items()}
    figures |= {"mixed_precision": hardware.precision != "fp32", "basis": "measured"}
    done.device = Device.model_validate(figures)
    comments = [f"Measured by fedcav-sim profile on {hardware.name}.", *done.notes]
    text = "".join(f"# {line}\n" for line in comments) + yaml.safe_dump(figures, sort_keys=False)
    run_folder.write_text(done.folder / PROFILE_FILE, text)


def _wider(settings: pd.DataFrame) -> str:
    """Return options that span more work: upwards, unless a setting was already too large."""
    rows = settings[settings["status"] == "measured"]
    sides_px, batches = ({rows[name].min(), rows[name].max()} for name in ("imgsz", "batch"))
    if len(rows) < len(settings):
        batches.add(1)
    else:
        sides_px, batches = ({min(tried), 2 * max(tried)} for tried in (sides_px, batches))
    return "--imgsz {} --batch {}".format(*(",".join(map(str, sorted(own))) for own in (sides_px, batches)))
