"""What a comparison found, in the sentences that open its page. They name only what is beyond chance."""

from collections.abc import Sequence

import pandas as pd

from fedcav_sim.results.comparison_result import Comparison
from fedcav_sim.results.estimates import Row, beyond_chance, groups
from fedcav_sim.results.labels import key_in_a_sentence, label, setting_title
from fedcav_sim.results.phrases import counted, listed


def verdict(comparison: Comparison) -> str:
    """Return the size of the sweep, the range of its leading metric, and what its paired differences show."""
    runs = comparison.runs.to_dict("records")
    name = comparison.leading_metric
    is_score = bool(comparison.headline or comparison.app_metrics)
    subject = f"final {comparison.all_metrics[name].title}" if is_score else "share of attempts lost"
    sentences = [f"{counted(len(runs), 'run')} of {counted(len(list(groups(runs, comparison.keys))), 'setting')}."]
    means = comparison.means["mean"][comparison.means["metric"] == name].dropna()
    if len(means):
        show = comparison.all_metrics[name].format if is_score else "{:.1%}".format
        low, high = show(means.min()), show(means.max())
        sentences.append(f"The mean {subject} {f'is {low}' if low == high else f'runs from {low} to {high}'}.")
    if len(means) > 1:
        sentences += _findings(comparison, name)
    if not is_score:
        sentences.append("Nothing was trained.")
    elif lacking := sum(run["status"] == "done" and pd.isna(run.get(name)) for run in runs):
        sentences.append(f"That leaves out {counted(lacking, 'run')} with no score.")
    return " ".join(sentences)


def _findings(comparison: Comparison, metric: str) -> list[str]:
    paired = comparison.paired[comparison.paired["metric"] == metric]
    pairs = paired[paired["planned"] & (paired["n"] > 1)].to_dict("records")
    if not pairs:
        return [
            "No clear difference can be shown, since that takes two settings that differ in one key alone and "
            "share two or more seeds."
        ]
    fixed = [pair for pair in pairs if pair["sd"] == 0 and pair["mean"] != 0]
    untested = [f"Every seed gave the same figure for {counted(len(fixed), 'difference')}, so no test applies."]
    if len(fixed) == len(pairs):
        return untested
    has_all_pairs = paired["planned"].all()
    if not any(map(beyond_chance, pairs)):
        scope = "" if has_all_pairs else " from the first setting"
        sentences = [f"No clear difference{scope}: with these seeds, chance could explain the gaps in this metric."]
    elif len(comparison.keys) == 1 < len(pairs) and has_all_pairs and metric not in comparison.app_metrics:
        sentences = [_leaders(comparison, metric, pairs)]
    else:
        sentences = [_along(one["key"], own) for one, own in groups(pairs, ["key"])]
    return sentences + untested if fixed else sentences


def _leaders(comparison: Comparison, metric: str, pairs: Sequence[Row]) -> str:
    """Return who is best, or who ties for it, from all pairs of one key's values."""
    (key,) = comparison.keys
    is_loss = comparison.all_metrics[metric].lower_is_better or metric not in comparison.scores
    means = comparison.means[comparison.means["metric"] == metric].dropna(subset="mean")
    best, *others = ranked = means.sort_values("mean", ascending=is_loss, kind="stable")[key].tolist()
    wins = [
        (pair["value"], pair["baseline"]) if (pair["mean"] < 0) == is_loss else (pair["baseline"], pair["value"])
        for pair in filter(beyond_chance, pairs)
    ]
    if not (rivals := [value for value in others if (best, value) not in wins]):
        return f"It is best with {setting_title({key: best})}, clearly ahead of every other."
    unbeaten = [value for value in ranked if all(value != loser for _, loser in wins)]
    tied = unbeaten if len(unbeaten) > 1 else [best, *rivals]
    return (
        f"No clear difference at the top, between {listed([setting_title({key: one}) for one in tied])}. "
        f"Of all {len(pairs)} differences, {len(wins)} {'is' if len(wins) == 1 else 'are'} beyond chance."
    )


def _along(key: str, pairs: Sequence[Row]) -> str:
    """Return what the differences along one key show. Against one baseline, each that is clear is named."""
    opening = f"Between the values of {key_in_a_sentence(key)},"
    if not (clear := [pair for pair in pairs if beyond_chance(pair)]):
        return f"{opening} there is no clear difference."
    baselines = {setting_title({key: pair["baseline"]}) for pair in pairs}
    values = {setting_title({key: pair["value"]}) for pair in pairs}
    ways = {"higher": [pair for pair in clear if pair["mean"] > 0], "lower": [one for one in clear if one["mean"] < 0]}
    if len(baselines) == 1 and len(values) == len(pairs):
        named = [f"{way} with {listed([label(one['value']) for one in own])}" for way, own in ways.items() if own]
        rest = f" The other {len(pairs) - len(clear)} show no clear difference from it." * (len(pairs) - len(clear) > 1)
        return f"Against {baselines.pop()}, it is clearly {'; and '.join(named)}.{rest}"
    if len(baselines) == len(values) == 1:
        counts = " and ".join(f"{way} in {len(own)}" for way, own in ways.items() if own)
        return f"Against {baselines.pop()}, with {values.pop()} it is clearly {counts} of {len(pairs)} cases."
    return f"{opening} {len(clear)} of {len(pairs)} differences {'is' if len(clear) == 1 else 'are'} beyond chance."
