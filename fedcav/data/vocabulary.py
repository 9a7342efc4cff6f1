"""One word for each thing that datasets, zones and users call by several."""

from unicodedata import normalize

SEQUENCE = "sequence"
"""The attribute that names an image's drive or clip."""
UNKNOWN = "unknown"

_ATTRIBUTES = {"timeofday": "light", "time_of_day": "light", "time of day": "light"}
_VALUES = {
    "weather": {"rainy": "rain", "snowy": "snow", "foggy": "fog", "partly cloudy": "cloudy", "sunny": "clear"},
    "light": {"daytime": "day", "dawn/dusk": "dusk", "dawn": "dusk", "nighttime": "night"},
}
_CLASSES = {"person": "pedestrian", "motor": "motorcycle", "bike": "bicycle"}


def _plain(word: str) -> str:
    return " ".join(normalize("NFKC", word).lower().split())


def attribute_name(word: str) -> str:
    return _ATTRIBUTES.get(word := _plain(word), word)


def attribute_value(attribute: str, word: str) -> str:
    word = _plain(word)
    return UNKNOWN if word in ("", "undefined") else _VALUES.get(attribute, {}).get(word, word)


def class_name(word: str) -> str:
    return _CLASSES.get(word := _plain(word), word)
