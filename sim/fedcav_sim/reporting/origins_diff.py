"""What runs differ in besides their settings. Runs of other code, devices or inputs are no replicates."""

from collections.abc import Sequence
from typing import Any

from fedcav.cache import fingerprint
from fedcav_sim.reporting.comparison_tables import label

type Columns = dict[str, list[Any]]


def differing_origins(summaries: Sequence[dict[str, Any]], settings: Columns) -> Columns:
    """Each origin that is not the same in all runs, with its value in each, unless what else differs explains it.

    `settings` are the dotted keys in which the runs differ, without `seed`.
    """
    found: Columns = {}

    def add(key: str, values: list[str], causes: tuple[str, ...] = ()) -> None:
        given = [own for name, own in (settings | found).items() if name.startswith(causes)]
        groups = [tuple(label(own[index]) for own in given) for index in range(len(values))]
        if len(set(zip(groups, values, strict=True))) > len(set(groups)):
            found[key] = values

    shared = set.intersection(*(set(one["libraries"]) for one in summaries))
    add("release", [one["libraries"]["fedcav-sim"] for one in summaries])
    add("code", [one.get("source_sha256", "")[:8] or "unrecorded" for one in summaries], ("release",))
    versions = [{name: one["libraries"][name] for name in shared} for one in summaries]
    add("libraries", [fingerprint(own)[:8] for own in versions], ("release", "code"))
    add("device", [one.get("device") or "none" for one in summaries])
    add("precision", [one.get("precision") or "none" for one in summaries], ("device", "train.precision"))
    add("dataset", [one.get("input_sha256", {}).get("dataset", "camera")[:8] for one in summaries], ("data.",))
    add("inputs", [fingerprint(_input_files(one))[:8] for one in summaries], (*settings, *found))
    return found


def _input_files(summary: dict[str, Any]) -> dict[str, str]:
    """A summary that records no source also lists the trips that were generated, which differ from seed to seed."""
    left_out = {"dataset"} if "source_sha256" in summary else {"dataset", "demand.rou.xml"}
    return {name: digest for name, digest in summary.get("input_sha256", {}).items() if name not in left_out}
