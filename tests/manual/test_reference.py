"""The generated pages, and the sentences that they are made from."""

import re
from typing import get_args

import pytest
import write_reference
from reference_keys import COMPONENTS, options_of, scenario_keys

FIELDS = scenario_keys() | {
    f"{key}({name}).{option}": field
    for key, kinds in COMPONENTS.items()
    for name, kind in kinds.items()
    for option, field in options_of(kind).items()
}
UNITS = {
    "bps_hz": "bit/s per hertz",
    "dbm_hz": "dBm per hertz",
    "per_hour": "in an hour",
    "per_mb": "megabyte",
    "bytes": "bytes",
    "db": "dB",
    "dbm": "dBm",
    "deg": "degrees",
    "flops": "FLOPs",
    "gb": "GB",
    "ghz": "GHz",
    "hz": "hertz|a second",
    "imgsz": "pixels",
    "j": "joule",
    "m": "metres",
    "mbps": "Mbit/s",
    "mps": "metres a second",
    "ms": "milliseconds",
    "px": "pixels",
    "s": "second",
    "tflops": "TFLOP/s",
    "w": "watts",
}
"""How a key's name ends, and the words for that unit."""
PURE_NUMBER = (
    "this (many|much|first share|share|chance|weight|factor|ratio|exponent|number|slope|percentile|probability|seed"
    "|learning rate|confidence|momentum factor|map50|value)"
)


def first_sentence(field):
    return re.split(r"(?<=\.) ", " ".join((field.description or "").split()))[0]


def takes_a_number(annotation):
    return annotation in (int, float) or any(one in (int, float) for one in get_args(annotation))


def test_the_generated_files_are_up_to_date():
    for path, text in write_reference.pages().items():
        assert path.read_text() == text, "run tools/write_reference.py"


@pytest.mark.parametrize("section", sorted({re.split(r"[.(]", key)[0] for key in FIELDS}))
def test_every_key_has_a_sentence_about_its_value_with_its_unit(section):
    """A fragment has no room for the value, as in `Of the sites' antennas.` So a sentence must point at it."""
    faults = []
    for key in (key for key in FIELDS if re.split(r"[.(]", key)[0] == section):
        sentence = first_sentence(FIELDS[key])
        name = key.rpartition(".")[2]
        unit = next((words for end, words in UNITS.items() if name.endswith(f"_{end}") or name == end != "m"), None)
        if not re.fullmatch(r"[A-Z`]\S*( \S+){4,}\.", sentence):
            faults.append(f"{key}: write a whole sentence, not {sentence!r}")
        elif not re.search(r"\b(this|these|if true|if false)\b", sentence, re.IGNORECASE):
            faults.append(f"{key}: speak of the value as 'this' or 'these', or begin with 'If true'")
        elif unit and not re.search(rf"\b({unit})", sentence):
            faults.append(f"{key}: name its unit, {unit}")
        elif not unit and takes_a_number(FIELDS[key].annotation) and not re.search(PURE_NUMBER, sentence.lower()):
            faults.append(f"{key}: end its name in a unit, or say what kind of number it is: {PURE_NUMBER}")
    assert not faults, "\n".join(faults)
