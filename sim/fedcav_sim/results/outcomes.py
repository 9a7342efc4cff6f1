"""The ways in which an attempt can end, as a run's files name them."""

AGGREGATED = "aggregated"
RUN_ENDED = "run_ended"
MEANINGS = {
    "aggregated": "went into a version of the global model",
    "never_in_range": "had no link from dispatch to the end",
    "left_coverage": "was held up too long by the loss of its link",
    "trip_ended": "was held up too long while the vehicle was parked, with its radio off",
    "deadline": "was too slow for the deadline, and would have been so even with an unbroken link",
    "too_stale": "arrived too many versions late",
    "out_of_memory": "did not fit the device's memory",
    "battery": "used up the vehicle's energy budget",
    "rejected": "held values that are not finite",
    "app_error": "came back with an error that the ClientApp had raised",
    "run_ended": "was under way when the run ended",
    "surplus": "was cut off, since its round had enough updates",
    "no_quorum": "arrived in a round that had too few updates",
    "not_chosen": "was not chosen once its loss was known",
    "no_peer": "found no vehicle to send its model to",
    "absent": "was dropped by a scripted or random control",
}
CAUSES = [outcome for outcome in MEANINGS if outcome not in (AGGREGATED, RUN_ENDED)]
"""The outcomes that count as a loss."""
