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
_RAMP = ((226, 178, 40), (213, 94, 74), (140, 41, 129), (28, 16, 68))


def state_colour(name: str) -> str:
    """Return the colour of a vehicle's state."""
    return STATES.get(name, PURPLE)


def ramp(count: int) -> list[str]:
    """Return colours from light to dark, for ordered values."""
    places = np.linspace(0, len(_RAMP) - 1, count)
    channels = np.rint([np.interp(places, range(len(_RAMP)), channel) for channel in np.transpose(_RAMP)]).astype(int)
    return [f"#{red:02X}{green:02X}{blue:02X}" for red, green, blue in channels.T]
