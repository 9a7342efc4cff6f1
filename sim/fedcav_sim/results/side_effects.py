"""The settings that were not swept but changed with a swept key, as the algorithm does with the mode."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from fedcav_sim.results.differences import differing_settings
from fedcav_sim.results.estimates import Row, groups
from fedcav_sim.results.labels import key_in_a_sentence, label, labels
from fedcav_sim.results.phrases import listed

_GROUPS_READ = 4  # for each key; a scenario.yaml is slow to parse
_MOST_NAMED = 4


def side_effects(folder: Path, runs: Sequence[Row], keys: Sequence[str]) -> list[str]:
    """Return a sentence for each swept key that other settings followed. Variants are meant to change several."""
    sentences = []
    for key in (key for key in keys if key != "variant"):
        changes: dict[str, str] = {}
        for members in islice(_along(runs, key, keys), _GROUPS_READ):
            places = [(folder / run["folder"]).resolve() for run in members]  # `folder` may not be made yet
            for other, values in differing_settings(places).items():
                if not any(_overlap(other, swept) for swept in (*keys, "seed")):
                    changes.setdefault(other, _by_value([run[key] for run in members], values))
        named = [f"the {key_in_a_sentence(other)} ({words})" for other, words in changes.items()]
        if named:
            sentences.append(
                f"Along with the {key_in_a_sentence(key)}, {listed(named, _MOST_NAMED)} changed too. "
                "A difference may come from that."
            )
    return sentences


def _along(runs: Sequence[Row], key: str, keys: Sequence[str]) -> Iterator[list[Row]]:
    """Yield a finished run for each of the key's values, for each setting of the other keys."""
    done = [run for run in runs if run["status"] == "done"]
    for _, members in groups(done, [other for other in keys if other != key]):
        yield [same[0] for _, same in groups(members, [key])]


def _overlap(one: str, other: str) -> bool:
    return f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")


def _by_value(swept: Sequence[Any], followed: Sequence[Any]) -> str:
    """Return what a setting was at each of the swept values, as in "sync: fedavg; async: fedasync"."""
    names = labels([value.get("name", value) if isinstance(value, dict) else value for value in followed])
    pairs = [{"name": name, "value": label(value)} for name, value in zip(names, swept, strict=True)]
    return "; ".join(f"{listed([one['value'] for one in own])}: {by['name']}" for by, own in groups(pairs, ["name"]))
