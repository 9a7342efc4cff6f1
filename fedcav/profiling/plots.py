"""A profile's two figures. A quantity that was not measured has no panel."""

from io import BytesIO
from itertools import cycle

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

SETTING = ["model", "imgsz", "batch"]
_BY_SETTING = {
    "step_s": "Training step (s, wall time)",
    "step_cpu_s": "Training step (s, CPU time)",
    "images_per_s": "Training (images/s, wall time)",
    "inference_ms_per_image": "Inference (ms/image, wall time)",
    "peak_own_ram_mib": "Peak RAM of the profiler (MiB)",
    "peak_gpu_memory_mib": "Peak GPU memory (MiB)",
    "gpu_percent": "GPU utilisation (%)",
    "gpu_power_w": "GPU power (W)",
    "gpu_energy_j_per_image": "GPU energy (J an image)",
    "peak_gpu_temperature_c": "Peak GPU temperature (°C)",
}
_OVER_TIME = {
    "cpu_percent": "CPU of the host (%)",
    "own_cpu_cores": "CPU of the profiler (cores)",
    "own_ram_mib": "RAM of the profiler (MiB)",
    "cpu_temperature_c": "CPU temperature (°C)",
    "gpu_percent": "GPU utilisation (%)",
    "gpu_memory_mib": "GPU memory (MiB)",
    "gpu_power_w": "GPU power (W)",
    "gpu_temperature_c": "GPU temperature (°C)",
}


def plot_settings(measured: pd.DataFrame, cpu_time: bool) -> bytes:
    """Return a PNG of each quantity against image size. Steps are shown in CPU time if `cpu_time`, else wall time."""
    measured = measured.drop(columns="step_s" if cpu_time else "step_cpu_s")
    figure, panels = _panels(measured, _BY_SETTING, "Long side (px)")
    for column, axes in panels.items():
        for ((model, batch), rows), marker in zip(measured.groupby(["model", "batch"]), cycle("osD^vP*")):
            rows = rows.sort_values("imgsz")
            axes.plot(rows["imgsz"], rows[column], marker=marker, label=f"{model}, batch {batch}")
        axes.set_xticks(measured["imgsz"].unique())
    return _png(figure)


def plot_samples(samples: pd.DataFrame) -> bytes:
    """Return a PNG of each sensor's readings over time, with a line for each setting."""
    figure, panels = _panels(samples, _OVER_TIME, "Time since the model was loaded (s)")
    figure.suptitle("Thick while it trains; inference comes last", fontsize="medium")
    for column, axes in panels.items():
        for (model, imgsz, batch), rows in samples.groupby(SETTING):
            (line,) = axes.plot(rows["time_s"], rows[column], lw=0.7, label=f"{model}, {imgsz} px, batch {batch}")
            training = rows[rows["phase"] == "training"]
            axes.plot(training["time_s"], training[column], ".-", lw=2, color=line.get_color())
    return _png(figure)


def _panels(table: pd.DataFrame, titles: dict[str, str], x_label: str) -> tuple[Figure, dict[str, Axes]]:
    shown = [column for column in titles if column in table]
    across = 2 if len(shown) == 4 else min(3, len(shown))
    down = -(-len(shown) // across)
    figure = Figure(figsize=(3.6 * across + 2.4, 2.8 * down + 0.3), layout="constrained")
    panels = {column: figure.add_subplot(down, across, place) for place, column in enumerate(shown, 1)}
    for column, axes in panels.items():
        axes.set(xlabel=x_label, ylabel=titles[column])
        axes.grid(alpha=0.3)
    return figure, panels


def _png(figure: Figure) -> bytes:
    for axes in figure.axes:
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", fontsize="small")
    figure.savefig(content := BytesIO(), format="png", dpi=130)
    return content.getvalue()
