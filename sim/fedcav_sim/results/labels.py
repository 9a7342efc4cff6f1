"""Settings and their values as the text of a table or a legend."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fedcav_sim.results.metrics import titled

NOT_SET = "(not set)"
_UNITS = {unit.lower(): unit for unit in ("s", "m", "W", "J", "dB", "dBm", "Hz", "GHz", "GB", "deg")}
_UNITS |= {"mbps": "Mbit/s", "mps": "m/s"}
_NOT_A_NAME = re.compile(r"true|false|null|\(not set\)|[-+.\de]*\d")


def label(value: Any, short: Mapping[str, str] = {}) -> str:
    """Return a value as it would be typed, but with a component's name before its options, and `short` names."""
    if isinstance(value, Mapping):
        options = ", ".join(f"{key}: {label(own, short)}" for key, own in value.items() if key != "name")
        if "name" not in value:
            return f"{{{options}}}"
        return titled(label(value["name"], short), options)
    if isinstance(value, list | tuple):
        return f"[{', '.join(label(own, short) for own in value)}]"
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    return str(value).removesuffix(".0") if isinstance(value, float) else short.get(str(value), str(value))


def labels(values: Sequence[Any]) -> list[str]:
    """Return a label for each of one key's values. A plug-in goes by its class, or its file and class, if unique."""
    texts = set(_texts(values))
    short: dict[str, str] = {}
    for mark in "/:":
        endings = {text: text.rpartition(mark)[2] for text in texts}
        uses = Counter(endings.values())
        short |= {text: ending for text, ending in endings.items() if ".py:" in text and uses[ending] == 1}
    return [label(value, short) for value in values]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for own in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(own)
    elif isinstance(value, str):
        yield value


def key_title(key: str) -> str:
    """Return a key in words: `fleet.size` is "Fleet size", and `federation.deadline_s` is "Deadline (s)"."""
    stem, _, ending = key.rpartition("_")
    unit = _UNITS.get(ending, "") if stem else ""
    text = re.sub(r"[._]", " ", (stem if unit else key).removeprefix("federation."))
    return titled(text[:1].upper() + text[1:], unit)


def key_in_a_sentence(key: str) -> str:
    """Return a key's title with a small first letter."""
    return key_title(key)[:1].lower() + key_title(key)[1:]


def leading_key(runs: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> str | None:
    """Return the key that a sweep is about: `variant`, or else its last key of names, or else its last key."""
    return max(reversed(keys), key=lambda key: (key == "variant", isinstance(runs[0][key], str)), default=None)


def setting_title(setting: Mapping[str, Any]) -> str:
    """Return a setting in words. A name stands alone, and a number gets its key."""
    names = {key for key, value in setting.items() if isinstance(value, str) and not _NOT_A_NAME.fullmatch(value)}
    return ", ".join(value if key in names else f"{key_title(key)}: {label(value)}" for key, value in setting.items())


def setting_label(setting: Mapping[str, Any]) -> str:
    """Return a setting as `key=value` pairs."""
    return ", ".join(f"{key}={label(value)}" for key, value in setting.items())
