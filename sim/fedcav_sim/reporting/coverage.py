"""The coverage map, drawn with Matplotlib."""

import numpy as np
lazy from matplotlib.collections import LineCollection, PolyCollection
lazy from matplotlib.colors import LinearSegmentedColormap
lazy from matplotlib.figure import Figure

from fedcav_sim.reporting.palette import COVERAGE, MAP, RED
from fedcav_sim.results.static_map import StaticMap

STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a class named $x$ stays text
}
"""Matplotlib's settings for it."""
_NAMES_PER_IN = 4  # of the map's width; any more sites' names would hide it
_SITE_MARKERS = {"cell": ("^", "cell site"), "rsu": ("s", "roadside unit")}


def coverage_figure(atlas: StaticMap, width_in: float) -> Figure:
    """Return the roads in the colour of a lone vehicle's upload rate, with the sites."""
    x_m, y_m, mbps = np.reshape(atlas.coverage, (-1, 3)).T
    masts = [site for site in atlas.sites if site["at_m"]]
    corners_m = np.reshape(atlas.bounds_m, (2, 2))
    masts_m = np.reshape([site["at_m"] for site in masts], (-1, 2))
    room_m = 0.025 * np.ptp(np.vstack([corners_m, masts_m]), axis=0).max()
    (west, south), (east, north) = np.sort([*corners_m, *(masts_m - room_m), *(masts_m + room_m)], axis=0)[[0, -1]]
    height_in = (width_in - 1.3) * float(np.clip((north - south) / (east - west), 0.3, 1.1)) + 0.8
    figure = Figure(figsize=(width_in, height_in), layout="compressed")
    zoom = (width_in / 8) ** 0.7
    axes = figure.add_subplot(aspect="equal", xlabel="x (m)", ylabel="y (m)", xlim=(west, east), ylim=(south, north))
    axes.add_collection(PolyCollection(atlas.buildings, facecolors=MAP["building"]), autolim=False)
    axes.add_collection(LineCollection(atlas.roads, colors=MAP["road"], linewidths=0.6, zorder=1), autolim=False)
    linked = mbps > 0
    size = 7 * zoom**2
    dots = axes.scatter(x_m[linked], y_m[linked], size, mbps[linked], linewidths=0, zorder=1.8)
    dots.set_cmap(LinearSegmentedColormap.from_list("coverage", [*COVERAGE[1::2], "#2A1A66"]))
    dots.set_clim(0, mbps.max(initial=1))
    figure.colorbar(dots, label="Upload rate, alone (Mbit/s)", fraction=0.04, pad=0.02)
    if not linked.all():
        axes.scatter(x_m[~linked], y_m[~linked], size, RED, linewidths=0, label="no link", zorder=1.5)
    for link, (marker, label) in _SITE_MARKERS.items():
        if places_m := [site["at_m"] for site in atlas.sites if site["link"] == link]:
            style = {"markeredgecolor": "black", "markeredgewidth": zoom, "markersize": 7 * zoom}
            axes.plot(*np.transpose(places_m), marker, color="white", label=label, **style)
    for site in masts if len(masts) <= _NAMES_PER_IN * width_in else ():
        side, align = (1, "left") if site["at_m"][0] < (west + east) / 2 else (-1, "right")  # towards the middle
        name = axes.annotate(site["name"], site["at_m"], (side * (2 + 5 * zoom), 0), textcoords="offset points")
        ground = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5}
        name.set(ha=align, va="center", fontsize="small", parse_math=False, in_layout=False, bbox=ground)
    axes.ticklabel_format(useOffset=False, style="plain")
    if axes.get_legend_handles_labels()[0]:
        spacing = {"borderaxespad": 0.2, "borderpad": 0, "handletextpad": 0, "columnspacing": 0.6}
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, **spacing)
    return figure
