"""The two choices that Optuna makes in a study: the values to try next, and whether to give a trial up.

Each is made afresh from the trials so far, so those are all that a study has to store.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

lazy import optuna

from fedcav.seeds import derive
from fedcav_sim.scenario.space import Range, SearchSpace, Values

_RANDOM_TRIALS = (3, 2, 10)
"""Before the sampler uses the scores: this many, and this many more for each key, up to this many."""
_MOST_DRAWS = 200
_SIGNIFICANT_FIGURES = 4
_COMPLETE_BEFORE_PRUNING = 4
_SPARED_SHARE = 0.3
"""No run is given up within this share of its evaluations."""
_STEPS_PER_SEED = 10**6


@dataclass
class Trial:
    """One set of values, and how the scenario did with them."""

    number: int
    values: Values
    status: Literal["running", "complete", "pruned", "diverged", "failed"] = "running"
    score: float | None = None
    """Once it is complete: the final headline metric on the validation set, as a mean over the seeds."""
    curves: list[list[float]] = field(default_factory=list)
    """For each seed, the headline metric at each evaluation."""
    wall_time_s: float = 0.0
    error: str | None = None


@dataclass(frozen=True)
class Search:
    """The sampler and the pruner of a study."""

    space: SearchSpace
    lower_is_better: bool

    def next_values(self, trials: Sequence[Trial]) -> Values | None:
        """Return values that none of the trials has had, or None if none can be found."""
        if not trials and (own := self.space.own_values()) is not None:
            return own
        searched = self.space.searched
        seed = derive(0, "tune", len(trials)) % 2**32
        least, for_each_key, most = _RANDOM_TRIALS
        random_trials = min(least + for_each_key * len(searched), most)
        with self._study_of(trials) as study:
            study.sampler = optuna.samplers.TPESampler(n_startup_trials=random_trials, seed=seed)
            at_random = optuna.samplers.RandomSampler(seed)
            for _ in range(_MOST_DRAWS):
                drawn = study.ask(self._distributions(searched)).params
                values = self.space.applying({key: _value(axis, drawn[key]) for key, axis in searched.items()})
                if all(values != trial.values for trial in trials):
                    return values
                study.sampler = at_random
        return None

    def should_prune(self, trials: Sequence[Trial], curves: list[list[float]]) -> bool:
        """Return whether the last score in `curves` is worse than the median of the complete trials at that point."""
        complete = [trial for trial in trials if trial.status == "complete"]
        if len(complete) < _COMPLETE_BEFORE_PRUNING:
            return False
        evaluation = len(curves[-1]) - 1
        last = min(len(trial.curves[len(curves) - 1]) for trial in complete) - 1
        if evaluation < _SPARED_SHARE * last or (evaluation >= last and len(curves) == len(self.space.seeds)):
            return False
        with self._study_of(complete) as study:
            study.pruner = optuna.pruners.MedianPruner(n_startup_trials=0)
            trial = study.ask()
            step, score = _by_step(curves).popitem()
            trial.report(score, step)
            return trial.should_prune()

    @contextmanager
    def _study_of(self, trials: Sequence[Trial]) -> Iterator[optuna.Study]:
        """Yield a silent study in memory that holds the trials.

        Optuna ignores a failed trial, and would try its like again. So that goes in as one pruned before any score.
        """
        states = {"running": optuna.trial.TrialState.RUNNING, "complete": optuna.trial.TrialState.COMPLETE}
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            study = optuna.create_study(direction="minimize" if self.lower_is_better else "maximize")
            for trial in trials:
                frozen = optuna.trial.create_trial(
                    state=states.get(trial.status, optuna.trial.TrialState.PRUNED),
                    value=trial.score,
                    params={key: _parameter(self.space.searched[key], value) for key, value in trial.values.items()},
                    distributions=self._distributions(trial.values),
                    intermediate_values=_by_step(trial.curves) if trial.status in ("complete", "pruned") else {},
                )
                study.add_trial(frozen)
            yield study
        finally:
            optuna.logging.set_verbosity(verbosity)

    def _distributions(self, keys: Mapping[str, Any]) -> dict[str, optuna.distributions.BaseDistribution]:
        return {key: _distribution(self.space.searched[key]) for key in keys}


def _by_step(curves: list[list[float]]) -> dict[int, float]:
    return {_STEPS_PER_SEED * run + step: score for run, curve in enumerate(curves) for step, score in enumerate(curve)}


def _distribution(axis: Range | list[Any]) -> optuna.distributions.BaseDistribution:
    """Return what Optuna draws: the position of a choice, a number of steps, or the number itself."""
    if isinstance(axis, list):
        return optuna.distributions.CategoricalDistribution(range(len(axis)))
    if axis.step:
        ends = (int(axis.low // axis.step), int(axis.high // axis.step))
        return optuna.distributions.IntDistribution(*ends, log=axis.is_logarithmic)
    return optuna.distributions.FloatDistribution(axis.low, axis.high, log=axis.is_logarithmic)


def _value(axis: Range | list[Any], parameter: Any) -> Any:
    if isinstance(axis, list):
        return axis[parameter]
    if axis.step:
        return parameter * axis.step
    rounded = float(f"{parameter:.{_SIGNIFICANT_FIGURES}g}")
    return rounded if axis.low <= rounded <= axis.high else parameter


def _parameter(axis: Range | list[Any], value: Any) -> Any:
    if isinstance(axis, list):
        return axis.index(value)
    return value // axis.step if axis.step else value
