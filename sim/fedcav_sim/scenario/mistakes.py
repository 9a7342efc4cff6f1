"""Pydantic's validation errors, put as one plain cause for each scenario key."""

import re
from itertools import accumulate

from pydantic_core import ErrorDetails

from fedcav_sim.scenario.keys import all_keys


def mistakes_in(errors: list[ErrorDetails]) -> list[tuple[str, str]]:
    """One cause for each key. Where a key takes several forms, the complaint about the form that was meant."""
    causes: dict[str, str] = {}
    covered: set[str] = set()
    keys = [key for key, _ in all_keys() if "*" not in key]
    for error in sorted(errors, key=lambda error: error["type"].endswith(("_type", "_parsing"))):
        path = error["loc"]
        if error["type"] != "unknown_key":  # drop the names that pydantic gives to a union's members
            path = tuple(part for part in path if not re.search(r"^(str|constrained-.*)$|[\[(]", str(part)))
        key = ".".join(map(str, path))
        if key not in covered:
            causes[key] = _cause(error, key, keys)
            covered |= set(accumulate(key.split("."), "{}.{}".format))
    return list(causes.items())


def _cause(error: ErrorDetails, key: str, keys: list[str]) -> str:
    text = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if error["type"] == "unknown_key":
        homes = [known for known in keys if known.rpartition(".")[2] == key.rpartition(".")[2]]
        return f"unknown key. Did you mean '{homes[0]}'?" if len(homes) == 1 else text
    if error["type"] == "missing":
        return "is needed"
    if error["type"] == "model_type":
        text = "should be a section of 'key: value' lines"
    elif error["type"].endswith("_parsing"):
        text = text.partition(",")[0]
    if error["type"] == "value_error" or isinstance(error["input"], dict | list):
        return text
    return f"{text}, but has no value" if error["input"] is None else f"{text}, not {str(error['input'])[:60]!r}"
