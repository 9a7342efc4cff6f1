from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pynvml
import pytest
import yaml
from typer.testing import CliRunner

from fedcav.errors import InputError
from fedcav.profiling import bench
from fedcav.profiling.fit import fit_step_time, held_out_errors
from fedcav.profiling.monitor import host_log, summarise
from fedcav.profiling.sensors import Cpu, all_gpus, gpu_with
from fedcav.runtime.pool import Inline
from fedcav_sim import load_scenario
from fedcav_sim.cli.main import app
from fedcav_sim.commands import profile as profiler


def unsupported(*_):
    raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)


@pytest.fixture
def nvml(monkeypatch):
    """A card whose energy counter gains 5 J each time that it is read."""
    counter_mj = count(10**9, 5000)
    answers = {
        "Init": lambda: None,
        "DeviceGetCount": lambda: 1,
        "DeviceGetHandleByIndex": lambda _: "card",
        "DeviceGetHandleByUUID": lambda uuid: "card" if uuid == "GPU-1" else unsupported(),
        "DeviceGetMemoryInfo": lambda _: SimpleNamespace(used=3 * 2**30),
        "DeviceGetUtilizationRates": lambda _: SimpleNamespace(gpu=80),
        "DeviceGetPowerUsage": lambda _: 250_000,
        "DeviceGetTemperature": lambda *_: 61,
        "DeviceGetTotalEnergyConsumption": lambda _: next(counter_mj),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", answer)
    return lambda name: monkeypatch.setattr(pynvml, f"nvml{name}", unsupported)


@pytest.fixture
def in_this_process(monkeypatch):
    """With a step's time set by its work, since that of such small settings is mostly noise."""
    measure = profiler.measure

    def steadily(*arguments):
        found = measure(*arguments)
        if found.figures:
            found.figures |= dict.fromkeys(("step_s", "step_cpu_s"), 0.001 + found.figures["step_gflop"] / 50)
        return found

    monkeypatch.setattr(profiler, "Pool", lambda _: Inline())
    monkeypatch.setattr(profiler, "measure", steadily)


def test_a_card_is_read_in_our_units_and_what_it_cannot_tell_is_absent(nvml):
    (gpu,) = all_gpus()
    gauges = {"gpu0_memory_mib": 3072, "gpu0_percent": 80, "gpu0_power_w": 250, "gpu0_temperature_c": 61}
    assert (gpu.read(0), gpu.read(2)) == (gauges, gauges | {"gpu0_energy_j": 5})
    nvml("DeviceGetTotalEnergyConsumption")
    assert gpu.read(2)["gpu0_energy_j"] == 500
    nvml("DeviceGetPowerUsage")
    assert gpu.read(2).keys() == gauges.keys() - {"gpu0_power_w"}
    assert gpu_with("GPU-2") == []
    nvml("Init")
    assert all_gpus() == gpu_with("GPU-1") == []


def test_the_first_reading_has_no_rates():
    cpu = Cpu()
    assert not cpu.read(0).keys() & {"cpu_percent", "own_cpu_cores"}
    assert cpu.read(1).keys() >= {"own_cpu_cores", "own_ram_mib", "ram_mib"}


def test_a_phase_is_summed_up_by_time_and_a_gap_is_no_zero():
    samples = [
        {"time_s": 3, "interval_s": 3, "gpu_power_w": 100, "gpu_energy_j": 300, "ram_mib": 7},
        {"time_s": 4, "interval_s": 1, "gpu_power_w": 200, "gpu_energy_j": 200, "ram_mib": 5, "cpu_percent": 40},
    ]
    expected = {"duration_s": 4, "gpu_power_w": 125, "gpu_energy_j": 500, "peak_ram_mib": 7, "cpu_percent": 40}
    assert summarise(samples) == expected


def test_the_host_log_outlives_an_interruption_and_goes_on(nvml):
    with pytest.raises(KeyboardInterrupt), host_log(Path(), False, 0):
        raise KeyboardInterrupt
    with host_log(Path(), True, 0):
        pass
    log = pd.read_csv("host.csv")
    assert np.isnan(log["gpu0_power_w"].iloc[0]) and log["gpu0_power_w"].iloc[-1] == 250
    assert (log["own_ram_mib"] > 0).all()


def test_the_fit_recovers_a_device_and_never_has_a_negative_term():
    gflop = np.array([1.0, 4, 16, 50])
    assert fit_step_time(gflop, 0.02 + gflop / 80) == pytest.approx((0.02, 1 / 80))
    assert held_out_errors(gflop, (0.02 + gflop / 80) * [1, 1, 1, 2])[3] == pytest.approx(-0.5)
    steep = fit_step_time(gflop, gflop**1.2)
    assert steep.tflops > 0 and not steep.has_overhead


@pytest.mark.parametrize(
    ("gflop", "step_s"),
    [([1.1, 2.2, 3, 6.1], [0.111, 0.102, 0.081, 0.104]), ([1, 6], [0.1, 0.12]), ([4], [0.1]), ([4, 4.1], [0.1, 0.3])],
)
def test_settings_that_cannot_tell_throughput_from_overhead_have_no_fit(gflop, step_s):
    assert fit_step_time(np.array(gflop), np.array(step_s)) is None


def test_without_a_fit_there_is_no_device_file_and_the_command_says_what_to_measure(in_this_process):
    arguments = "profile --imgsz 64 --batch 2 --seconds 0.01 --cpu-time --optimizer adamw --out here"
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == 1 and "Try --imgsz 64,128 --batch 2,4." in done.output
    assert Path("here/settings.csv").exists() and not Path("here/device.yaml").exists()


def test_the_command_writes_tables_plots_and_a_profile_with_no_gpu_figure(in_this_process):
    arguments = "profile --imgsz 64,96 --batch 2 --seconds 0.01 --cpu-time --optimizer adamw --out here"
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == 0 and "Power could not be measured" in done.output
    settings, phases, samples = (pd.read_csv(f"here/{name}.csv") for name in ("settings", "phases", "samples"))
    assert not any("gpu" in column for table in (settings, phases, samples) for column in table)
    assert phases["phase"].tolist() == ["before", "training", "after", "inference"] * 2
    assert (settings[["step_s", "step_cpu_s", "latency_ms", "peak_own_ram_mib"]] > 0).all(axis=None)
    assert settings["step_gflop"][1] / settings["step_gflop"][0] == pytest.approx(2.25, rel=1e-4)
    assert all(Path(f"here/{name}.png").read_bytes().startswith(b"\x89PNG") for name in ("settings", "samples"))
    device = load_scenario({"fleet": {"profiles": {"mine": "here/device.yaml"}}}).fleet.device("mine")
    predicted_s = device.step_overhead_s + settings["step_gflop"] / device.tflops / 1000
    assert predicted_s.tolist() == pytest.approx(settings["fitted_step_s"].tolist(), rel=2e-3)
    assert device.basis == "measured" and device.power_w is None


def test_a_gpus_figures_reach_the_profile_and_a_setting_too_large_has_none(in_this_process, nvml, monkeypatch):
    train = bench.train

    def train_if_small(config, *rest):
        if config.train.batch > 3:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return train(config, *rest)

    nvml("DeviceGetTotalEnergyConsumption")
    monkeypatch.setattr(bench, "load", lambda _: bench.Hardware("A card", 24, "bf16", "GPU-1"))
    monkeypatch.setattr(bench, "reserved_mib", lambda _: 2000)
    monkeypatch.setattr(bench, "train", train_if_small)
    done = profiler.profile(imgsz=[64], batch=[1, 3, 4], seconds=0.01, device="cpu", threads=1, optimizer="adamw")
    _, small, large = done.settings.to_dict("records")
    assert (small["peak_gpu_memory_mib"], small["gpu_percent"]) == pytest.approx((3072, 80))
    assert small["gpu_energy_j_per_image"] == pytest.approx(250 * small["duration_s"] / (3 * small["steps"]))
    assert large["status"] == "out_of_memory" and np.isnan([large["step_s"], large["gpu_power_w"]]).all()
    figures = yaml.safe_load((done.folder / "device.yaml").read_text())
    assert (figures["power_w"], figures["memory_gb"], figures["mixed_precision"]) == (250, 24, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--model yolo8n", "model: .*Did you mean 'yolov8n'"),
        ("--model yolov5n6u --imgsz 160", "imgsz: yolov5n6u needs a multiple of 64"),
        ("--model '{name: yolov8n, frieze: 3}'", "Did you mean '.*freeze'"),
        ("--imgsz 64,big", "--imgsz 64,big: should be whole numbers"),
        ("--batch 0", "batch: should be greater than or equal to 1"),
        ("--seconds nan", "seconds should be above 0"),
        ("--cpu-time --threads 2", "one thread"),
        ("--out .", "already exists"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(arguments, cause):
    Path("mine.txt").touch()
    with pytest.raises(InputError, match=cause):
        CliRunner().invoke(app, f"profile {arguments}", catch_exceptions=False)
    assert list(Path().iterdir()) == [Path("mine.txt")]
