"""What each colour means, on the page, in figures and in the GIF. The hues are Okabe and Ito's."""

import numpy as np

BLUE, ORANGE, GREEN, RED, PURPLE, SKY, YELLOW, GREY = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#F0E442", "#8C949D",
)  # fmt: skip
INK, RULE = "#1D2329", "#E3E7EB"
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
    return STATES.get(name, PURPLE)


def ramp(count: int) -> list[str]:
    """From light to dark, for ordered values."""
    places = np.linspace(0, len(_RAMP) - 1, count)
    channels = [
        np.interp(places, range(len(_RAMP)), channel).round().astype(int) for channel in zip(*_RAMP, strict=True)
    ]
    return [f"#{red:02X}{green:02X}{blue:02X}" for red, green, blue in zip(*channels, strict=True)]
