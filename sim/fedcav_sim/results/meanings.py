"""What each metric of a comparison means, in a sentence."""

from fedcav_sim.results.metrics import RUN_MEAN, WORST_GROUP, Metrics
from fedcav_sim.results.phrases import meaning

_MEANINGS = {
    "map50": "The final model's mean average precision, from 0 to 1. A box is right if it overlaps a true one by half.",
    "map50_95": "The final model's mean average precision, averaged over overlaps from 0.5 to 0.95.",
    "accuracy": "The share of the test examples that the final model gets right.",
    "backdoor_success": "How often the attackers' trigger has its effect on the final model, from 0 to 1.",
    "model_versions": "How many times the server made a new version of the global model.",
    "updates": "The attempts that went into a version. An attempt is one vehicle's download, training and upload.",
    "images_aggregated": "The examples that the aggregated updates trained on, each counted once for each epoch.",
    "lost_share": "The share of the attempts that went into no version. Those under way at the end are left out.",
    "staleness": "How many versions were made between an aggregated update's download and its use, on average.",
    "download_s": "The mean time to download the model, over the aggregated updates.",
    "upload_s": "The mean time to upload an update, over those that were aggregated.",
    "transfer_mbps": "All bytes moved, over the time for which all transfers together had a link.",
    "transfers_per_site": "How many transfers share a cell site or a roadside unit, on average.",
    "moved_bytes": "All bytes downloaded and uploaded, with those of lost attempts.",
    "wasted_bytes": "The bytes of the attempts that went into no version.",
    "energy_j": "What all vehicles spent on training and on their radios.",
    "wasted_j": "The energy of the attempts that went into no version.",
    "fairness": "How evenly the vehicles contributed updates: 1 if all alike, and 1/n if one of n did everything.",
    "time_to_target_s": "The simulated time of the first evaluation that met the target score.",
    "bytes_to_target": "The bytes moved up to the first evaluation that met the target score.",
    "energy_to_target_j": "The energy spent up to the first evaluation that met the target score.",
}


def metric_meaning(name: str, scores: Metrics, of_apps: Metrics) -> str:
    """Return what a metric means, for runs whose task has these `scores` and whose Flower apps report `of_apps`."""
    if name in of_apps:
        return "The last value that the Flower app reported."
    if name in _MEANINGS or name in scores:
        return _MEANINGS.get(name, "The final model's score on the test set, as the task defines it.")
    whole, _, part = name.partition(".")
    if whole == "lost_share":
        return f"The share of the attempts that were lost for one cause: each {meaning(part)}."
    if whole == "image_share":
        return f"The share of the aggregated images that were taken in {part}."
    if part:
        return f"The final model's {scores[whole].title} on the test examples with {part.replace('.', ' = ', 1)}."
    if name.endswith(RUN_MEAN):
        return "The score's mean over simulated time, which rewards learning early."
    assert name.endswith(WORST_GROUP)
    return "The final model's score on the group of test examples, such as one weather, on which it does worst."
