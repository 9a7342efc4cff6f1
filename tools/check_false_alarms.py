"""How often a comparison of a setting with itself, under other training seeds, reports a difference.

    python tools/check_false_alarms.py [--comparisons N] [SCENARIO] [key=value ...]

Each comparison pairs two training seeds of its own over five seeds, so the comparisons are independent. About one in
twenty should be called different. The default is the example task on an ideal network, which trains in an instant.
"""

from argparse import ArgumentParser
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.stats import binomtest

from fedcav.runtime.pool import Inline
from fedcav.runtime.real_training import RealTraining
from fedcav_sim import load_scenario
from fedcav_sim.results.statistics import estimate
from fedcav_sim.scenario.loader import ScenarioSource
from fedcav_sim.simulation.inputs import ScenarioInputs
from fedcav_sim.simulation.pretraining import pretrained_config
from fedcav_sim.simulation.simulation import Simulation

SEEDS = range(5)
EXAMPLE = {
    "task": {"name": f"{Path(__file__).resolve().parents[1]}/examples/plugins/task.py:NextPosition", "tracks": 160},
    "network": "ideal",
    "fleet": {"size": 4},
    "federation": {"rounds": 4, "clients_per_round": 2, "dropout": 0.2},
    "evaluation": {"every_s": 1e5},
}


def final_score(scenario: ScenarioSource, overrides: list[str]) -> float:
    with closing(Inline()) as pool, TemporaryDirectory() as folder:
        inputs = ScenarioInputs(load_scenario(scenario, overrides), pool)
        config = pretrained_config(inputs, pool, {"device": "cpu"})
        tests = inputs.data.test_examples
        backend = RealTraining(
            config, inputs.card, inputs.vehicles, tests, pool, Path(folder), None, inputs.trained_card
        )
        score = Simulation(inputs, backend, replay=False).finish().evaluations[-1].score
    assert score is not None
    return score.headline


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("scenario", nargs="?", default=EXAMPLE)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--comparisons", type=int, default=100)
    given = parser.parse_args()
    alarms = 0
    for number in range(given.comparisons):
        first, second = (
            np.array(
                [final_score(given.scenario, [*given.overrides, f"seed={seed}", f"train.seed={own}"]) for seed in SEEDS]
            )
            for own in (2 * number, 2 * number + 1)
        )
        found = estimate(second - first)
        alarms += not found.low <= 0 <= found.high
    chance = binomtest(alarms, given.comparisons, 0.05, "greater").pvalue
    print(
        f"{alarms} of {given.comparisons} comparisons report a difference. Chance gives as many with p = {chance:.2f}."
    )


if __name__ == "__main__":
    main()
