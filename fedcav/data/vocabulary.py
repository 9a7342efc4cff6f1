"""Canonical names for attributes, their values and classes, which datasets and users spell in several ways."""

from unicodedata import normalize

SEQUENCE = "sequence"
"""The attribute that names an image's drive or clip."""
DISTRICT = "district"
"""The attribute that names the part of a map in which an image was taken."""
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
    """Return the canonical name of an attribute, such as `light` for `timeofday`."""
    return _ATTRIBUTES.get(word := _plain(word), word)


def attribute_value(attribute: str, word: str) -> str:
    """Return the canonical name of an attribute's value, such as `rain` for the weather `rainy`."""
    word = _plain(word)
    return UNKNOWN if word in ("", "undefined") else _VALUES.get(attribute, {}).get(word, word)


def class_name(word: str) -> str:
    """Return the canonical name of a class, such as `pedestrian` for `person`."""
    return _CLASSES.get(word := _plain(word), word)
