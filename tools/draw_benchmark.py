"""Draw a figure of the benchmark's page from the tables of finished sweeps.

    fedcav-sim sweep fleet_sizes --no-train --out runs/fleets
    python tools/draw_benchmark.py fleet_sizes runs/fleets docs/images/fleet_sizes.png

Several folders are drawn side by side, each under its name. Every bar or band is a 95 % interval over the seeds, as
the sweep gives it.
"""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from fedcav_sim.reporting.palette import QUIET, RULE, SERIES
from fedcav_sim.results.folder import Results
from fedcav_sim.results.validation import load_run

STYLE: dict[Any, Any] = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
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
ROAMING = "traffic.demand.roaming"
ROAMING_LINES = {
    "map50.district.harbour": "The harbour",
    "map50_worst_group": "Each run's worst district",
    "map50": "The whole city",
}
KITTI_SETTINGS = {
    "sync": "Four federated clients",
    "centralized": "Centralised",
    "none": "Eight vehicles in traffic",
    "ideal": "An ideal network",
}
FLEET_PANELS = {
    "updates": ("Updates aggregated", 1),
    "transfer_mbps": ("Rate of a transfer (Mbit/s)", 1),
    "lost_share.deadline": ("Attempts lost to the deadline (%)", 100),
}
METHOD_PANELS = {
    "time_to_target_s": ("Time to the target (s)", 1),
    "moved_bytes": ("Bytes moved (GB)", 1e-9),
    "energy_j": ("Energy (kJ)", 1e-3),
}


def table(sweep: Path, name: str, metric: str) -> pd.DataFrame:
    """Return one metric's rows of a sweep's table."""
    rows = pd.read_csv(sweep / f"{name}.csv")
    return rows[rows["metric"] == metric]


def plot_means(axes: Axes, places: Any, rows: pd.DataFrame, scale: float = 1, **style: Any) -> None:
    """Plot these rows of means.csv or paired.csv, each with its interval."""
    half_widths = scale * (rows["high"] - rows["mean"])
    axes.errorbar(places, scale * rows["mean"], half_widths, marker="o", markersize=5, capsize=3, **style)


def blind_spots(figure: SubFigure, sweep: Path) -> None:
    """Each district's score with mobility and in the matched control, where no vehicle roams."""
    axes = figure.subplots()
    means = pd.concat(table(sweep, "means", metric) for metric in DISTRICTS)
    if ROAMING in means:
        means = means[means[ROAMING] == 0]
    for number, (control, label) in enumerate(CONTROLS.items()):
        places = [place + 0.2 * number - 0.1 for place in range(len(DISTRICTS))]
        plot_means(axes, places, means[means["control"] == control], linestyle="", color=SERIES[number], label=label)
    axes.set_xticks(range(len(DISTRICTS)), list(DISTRICTS.values()))
    axes.set_ylabel("mAP50 on synthetic frames")
    figure.legend(loc="outside upper center", ncols=2)


def roaming(figure: SubFigure, sweep: Path) -> None:
    """What the gap in coverage costs beyond its rate of dropout, against how much vehicles roam."""
    axes = figure.subplots()
    for colour, (metric, label) in zip(SERIES, ROAMING_LINES.items(), strict=False):
        rows = table(sweep, "paired", metric).query("key == 'control'")
        plot_means(axes, 100 * rows[ROAMING], rows, color=colour, label=label)
    axes.axhline(0, color=QUIET, linewidth=1)
    axes.set(xlabel="Trips that may leave the home district (%)", ylabel="mAP50, less the matched control's")
    axes.legend()


def fleet_sizes(figure: SubFigure, sweep: Path) -> None:
    """What arrives, how fast, and what is lost, against the size of the fleet."""
    for axes, (metric, (title, scale)) in zip(figure.subplots(1, 3), FLEET_PANELS.items(), strict=True):
        means = table(sweep, "means", metric)
        sizes = sorted(set(means["fleet.size"]))
        for colour, (mode, rows) in zip(SERIES, means.groupby("federation.mode", sort=False), strict=False):
            plot_means(axes, rows["fleet.size"], rows, scale, color=colour, label=mode)
        axes.set(xscale="log", xlabel="Vehicles in the fleet", ylabel=title, ylim=0)
        axes.set_xticks(sizes, list(map(str, sizes)))
        axes.minorticks_off()
    figure.axes[0].legend()


def contact_trial(figure: SubFigure, sweep: Path) -> None:
    """Each variant's score over time, and the target."""
    axes = figure.subplots()
    by_variant = table(sweep, "curves", "map50").groupby("variant", sort=False)
    for colour, (variant, rows) in zip(SERIES, by_variant, strict=False):
        axes.plot(rows["sim_time_s"], rows["mean"], color=colour, label=variant)
        axes.fill_between(rows["sim_time_s"], rows["low"], rows["high"], color=colour, alpha=0.12, linewidth=0)
    target = pd.read_csv(sweep / "runs.csv")["target_map50"].iloc[0]
    axes.axhline(target, color=QUIET, linewidth=1, linestyle="--", label="target")
    axes.set(xlabel="Simulated time (s)", ylabel="mAP50 on synthetic frames", xmargin=0, ylim=0)
    axes.legend(loc="lower right")


def methods(figure: SubFigure, sweep: Path) -> None:
    """A row for each variant: its score less the first variant's, and its costs.

    An arrowhead is a lower bound, where some seed missed the target.
    """
    scores = table(sweep, "paired", "map50")
    baseline = scores["baseline"].iloc[0]
    gains = scores[scores["baseline"] == baseline].set_index("value")
    variants = [baseline, *gains.sort_values("mean", ascending=False).index]
    panels = [(f"mAP50, less {baseline}'s", gains, 1.0, 0.0)]
    for metric, (title, scale) in METHOD_PANELS.items():
        rows = table(sweep, "means", metric).set_index("variant")
        panels.append((title, rows, scale, scale * rows["mean"][baseline]))
    all_axes = figure.subplots(1, len(panels), sharey=True, width_ratios=[2, 1, 1, 1])
    for axes, (title, rows, scale, reference) in zip(all_axes, panels, strict=True):
        shown = scale * rows.reindex(index=variants, columns=["mean", "high", "at_least"])
        half_widths = shown["high"] - shown["mean"]
        axes.axvline(reference, color=QUIET, linewidth=1)
        axes.errorbar(shown["mean"], variants, xerr=half_widths, fmt="o", markersize=4, color=SERIES[0])
        axes.plot(shown["at_least"], variants, ">", markersize=5, color=SERIES[1])
        axes.set(xlabel=title, ylim=(len(variants), -1))
    for axes in all_axes[1:]:
        axes.set_xlim(left=0)


def kitti(figure: SubFigure, sweep: Path) -> None:
    """Every run's score against the images that it has aggregated."""
    axes = figure.subplots()
    runs = pd.read_csv(sweep / "runs.csv")
    by_setting = runs.groupby(runs.columns[0], sort=False)
    for colour, (setting, members) in zip(SERIES, by_setting, strict=False):
        for folder in members["folder"]:
            results = load_run(sweep / folder)
            (line,) = axes.plot(images_at_evaluations(results), results.results["map50"], "o-", color=colour)
        line.set_label(KITTI_SETTINGS[str(setting)])
    axes.set(xlabel="Images aggregated", ylabel="mAP50 on KITTI", xlim=0, ylim=0)
    axes.legend(loc="lower right")


def images_at_evaluations(results: Results) -> list[int]:
    """Return how many images the model held at each of a run's evaluations."""
    arrived = results.attempts.query("outcome == 'aggregated'").sort_values("aggregated_s")
    return [arrived["images"].head(updates).sum() for updates in results.results["updates"]]


DRAWINGS = {
    "blind_spots": (blind_spots, (7, 3.6)),
    "roaming": (roaming, (7, 3.2)),
    "fleet_sizes": (fleet_sizes, (9, 3)),
    "contact_trial": (contact_trial, (4.5, 3.4)),
    "methods": (methods, (9, 9)),
    "kitti": (kitti, (4.5, 3.2)),
}
"""Each drawing, with the width and height in inches that it takes for one sweep."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("drawing", choices=DRAWINGS)
    parser.add_argument("folders", type=Path, nargs="+", help="the folders that the sweeps wrote")
    parser.add_argument("picture", type=Path, help="the file to write, such as a PNG or a PDF")
    given = parser.parse_args()
    draw, (width_in, height_in) = DRAWINGS[given.drawing]
    count = len(given.folders)
    with rc_context(STYLE):
        figure = Figure(figsize=(width_in * count, height_in))
        for part, folder in zip(figure.subfigures(1, count, squeeze=False)[0], given.folders, strict=True):
            draw(part, folder)
            if count > 1:
                part.suptitle(folder.name)
        figure.savefig(given.picture, dpi=150)


if __name__ == "__main__":
    main()
