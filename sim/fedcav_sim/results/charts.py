"""The report's charts. The colours are Okabe and Ito's, which colour-blind readers can tell apart."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fedcav_sim.results.folder import Results

BLUE, ORANGE, GREEN, RED, PURPLE, SKY, YELLOW, GREY = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#F0E442", "#8C8C8C",
)  # fmt: skip
STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fedcav",
    "text.parse_math": False,  # a class named $x$ stays text
}


def run_charts(results: Results) -> Iterator[tuple[str, Figure]]:
    """Each chart that the run has data for, with its title."""
    attempts, scores = results.attempts, results.results.dropna(subset="map50")
    kept = attempts["outcome"] == "aggregated"
    if len(scores):
        axes = _axes("Simulated time (s)", "mAP, synthetic frames" if results.summary["synthetic_data"] else "mAP")
        axes.plot(scores["sim_time_s"], scores["map50"], "o-", color=BLUE, markersize=3, label="mAP50")
        axes.plot(scores["sim_time_s"], scores["map50_95"], "s--", color=ORANGE, markersize=3, label="mAP50-95")
        axes.set(xlim=(0, None), ylim=(0, None))
        axes.legend(loc="upper left")
        yield "Accuracy of the global model", _figure(axes)
    if len(attempts):
        axes = _axes("Simulated time at dispatch (s)", "Attempts")
        starts_s = [attempts["start_s"][kept], attempts["start_s"][~kept]]
        _stacked(axes, starts_s, np.linspace(0, max(results.summary["sim_time_s"], 1e-6), 21))
        yield "When attempts were lost", _figure(axes)
        axes = _axes("From dispatch to arrival or loss (s)", "Attempts")
        lasted_s = attempts["end_s"] - attempts["start_s"]
        _stacked(axes, [lasted_s[kept], lasted_s[~kept]], np.linspace(0, lasted_s.max() * 1.001 + 1e-6, 21))
        yield "How long attempts took", _figure(axes)
    if (staleness := attempts["staleness"][kept].to_numpy(int)).any():
        axes = _axes("Staleness (versions)", "Updates")
        edges = np.arange(0, staleness.max() + 2 + (width := 1 + staleness.max() // 40), width) - 0.5
        axes.stairs(np.histogram(staleness, edges)[0], edges, fill=True, color=BLUE)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        yield "Staleness of the aggregated updates", _figure(axes)


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(4.2, 2.8)).add_axes((0.16, 0.17, 0.8, 0.73))
    axes.set(xlabel=x_label, ylabel=y_label)
    return axes


def _figure(axes: Axes) -> Figure:
    assert isinstance(axes.figure, Figure)
    return axes.figure


def _stacked(axes: Axes, values: list[np.ndarray], edges: np.ndarray) -> None:
    kept, lost = (np.histogram(part, edges)[0] for part in values)
    axes.stairs(kept, edges, fill=True, color=BLUE, label="aggregated")
    axes.stairs(kept + lost, edges, baseline=kept, fill=True, color=ORANGE, label="lost")
    axes.set_ylim(0, (kept + lost).max() * 1.05)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.legend(loc="lower left", bbox_to_anchor=(0, 0.99), ncols=2, borderaxespad=0)
