"""Draw a figure of the benchmark's page from a finished sweep's tables.

    fedcav-sim sweep fleet_sizes --no-train --out runs/fleets
    python tools/draw_benchmark.py fleet_sizes runs/fleets docs/images/fleet_sizes.png

Every bar is a 95 % interval over the seeds, as the sweep gives it in means.csv.
"""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fedcav_sim.reporting.palette import RULE, SERIES

STYLE: dict[Any, Any] = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": RULE,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}
DISTRICTS = {
    "map50.district.harbour": "Harbour\nfog, no radio",
    "map50.district.gardens": "Gardens\nsnow",
    "map50.district.old_town": "Old town\nnight",
    "map50.district.centre": "Centre\nrain at night",
    "map50": "Whole city",
}
CONTROLS = {"none": "Vehicles in the gap are lost", "matched": "As many are lost, wherever they are"}
FLEET_PANELS = {
    "updates": ("Updates aggregated", 1),
    "transfer_mbps": ("Rate of a transfer (Mbit/s)", 1),
    "lost_share.deadline": ("Attempts lost to the deadline (%)", 100),
}


def plot_means(axes: Axes, places: Any, rows: pd.DataFrame, scale: float = 1, **style: Any) -> None:
    """Plot these rows of means.csv, each with its interval."""
    half_widths = scale * (rows["high"] - rows["mean"])
    axes.errorbar(places, scale * rows["mean"], half_widths, marker="o", markersize=5, capsize=3, **style)


def blind_spots(means: pd.DataFrame) -> Figure:
    """Each district's score with mobility and in the matched control, for a sweep with one value of roaming."""
    figure = Figure(figsize=(7, 3.6))
    axes = figure.subplots()
    for number, (control, label) in enumerate(CONTROLS.items()):
        rows = means[means["control"] == control].set_index("metric").loc[list(DISTRICTS)]
        places = [place + 0.2 * number - 0.1 for place in range(len(DISTRICTS))]
        plot_means(axes, places, rows, linestyle="", color=SERIES[number], label=label)
    axes.set_xticks(range(len(DISTRICTS)), list(DISTRICTS.values()))
    axes.set_ylabel("mAP50 on synthetic frames")
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def fleet_sizes(means: pd.DataFrame) -> Figure:
    """What arrives, how fast, and what is lost, against the size of the fleet."""
    figure = Figure(figsize=(9, 3))
    sizes = sorted(set(means["fleet.size"]))
    for axes, (metric, (title, scale)) in zip(figure.subplots(1, 3), FLEET_PANELS.items(), strict=True):
        by_mode = means[means["metric"] == metric].groupby("federation.mode", sort=False)
        for colour, (mode, rows) in zip(SERIES, by_mode, strict=False):
            plot_means(axes, rows["fleet.size"], rows, scale, color=colour, label=mode)
        axes.set(xscale="log", xlabel="Vehicles in the fleet", ylabel=title, ylim=0)
        axes.set_xticks(sizes, list(map(str, sizes)))
        axes.minorticks_off()
    figure.axes[0].legend()
    return figure


def contact_trial(means: pd.DataFrame) -> Figure:
    """The images that each variant has delivered."""
    figure = Figure(figsize=(7, 2.8))
    axes = figure.subplots()
    rows = means[means["metric"] == "images_aggregated"]
    plot_means(axes, rows["variant"].str.replace("_", "\n"), rows, linestyle="", color=SERIES[0])
    axes.set(ylabel="Images aggregated", ylim=0, xmargin=0.08)
    return figure


def main() -> None:
    drawings = {draw.__name__: draw for draw in (blind_spots, fleet_sizes, contact_trial)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sweep", choices=drawings)
    parser.add_argument("folder", type=Path, help="the folder that the sweep wrote")
    parser.add_argument("picture", type=Path, help="the file to write, such as a PNG or a PDF")
    given = parser.parse_args()
    with rc_context(STYLE):
        drawings[given.sweep](pd.read_csv(given.folder / "means.csv")).savefig(given.picture, dpi=150)


if __name__ == "__main__":
    main()
