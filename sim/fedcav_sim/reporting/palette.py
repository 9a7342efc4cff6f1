"""What each colour means, on the page, in figures and in the GIF. The hues are Okabe and Ito's."""

import numpy as np

BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
RED = "#D55E00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
YELLOW = "#F0E442"
GREY = "#8C949D"
INK = "#1D2329"
QUIET = "#59636E"
RULE = "#E3E7EB"
OUTCOMES = {"aggregated": BLUE, "lost": ORANGE, "unfinished": GREY}
STATES = {
    "waiting": "#BCC4CC",
    "downloading": SKY,
    "training": YELLOW,
    "uploading": GREEN,
    "out_of_coverage": RED,
    "parked": "#EEF0F2",
}
"""By the lower-case name of an `Activity`."""
SERIES = ("#332288", "#CC6677", "#44AA99", "#999933", "#AA4499", "#88CCEE", "#882255", "#117733")
"""For the values of a swept key: Tol's muted scheme, so that none is taken for a state or an outcome."""
MAP = {"ground": "#FAFAF8", "building": "#E9E7E2", "road": "#D5D8DC", "no_link": "#F5C6A8", "link": "#9AA3AD"}
COVERAGE = ("#E7E3F3", "#D3CCE9", "#BCB2DC", "#A296CB")
"""From slow to fast."""
SKY_COLOURS = {
    "dusk": "#C98A3A",
    "night": "#1B2455",
    "overcast": "#7A828C",
    "rain": "#1F6FB5",
    "fog": "#6F7468",
    "snow": "#2A9AA8",
}
SKY_OPACITIES = {"dusk": 0.12, "night": 0.11, "overcast": 0.04, "rain": 0.08, "fog": 0.08, "snow": 0.08}
"""Of the tint of each light and weather on the map. Day and clear have none."""
WEATHER_SIGNS = {
    "overcast": [[(-4, 1), (-3, -1), (0, -2), (3, -1), (4, 1)]],
    "rain": [[(0, -4), (-3, 3)], [(3, -2), (1, 3)]],
    "fog": [[(-5, -1.5), (3, -1.5)], [(-3, 1.5), (5, 1.5)]],
    "snow": [[(0, -3.5), (0, 3.5)], [(-3, -1.75), (3, 1.75)], [(-3, 1.75), (3, -1.75)]],
}
"""The strokes that tell each weather without colour, in pixels."""
_RAMP = ((226, 178, 40), (213, 94, 74), (140, 41, 129), (28, 16, 68))


def state_colour(name: str) -> str:
    """Return the colour of a vehicle's state."""
    return STATES.get(name, PURPLE)


def ramp(count: int) -> list[str]:
    """Return colours from light to dark, for ordered values."""
    places = np.linspace(0, len(_RAMP) - 1, count)
    channels = np.rint([np.interp(places, range(len(_RAMP)), channel) for channel in np.transpose(_RAMP)]).astype(int)
    return [f"#{red:02X}{green:02X}{blue:02X}" for red, green, blue in channels.T]
