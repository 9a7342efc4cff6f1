"""`fedcav-sim report`: pages, tables and figures from folders that exist."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from markupsafe import Markup

from fedcav.errors import InputError, suggest
from fedcav_sim.reporting import page
from fedcav_sim.reporting.charts import Chart
from fedcav_sim.reporting.comparison import MANIFEST, Cell, Comparison, check_target, compare, load_cells
from fedcav_sim.reporting.comparison_tables import label
from fedcav_sim.reporting.figures import Figures
from fedcav_sim.reporting.gif import write_gif
from fedcav_sim.reporting.origins_diff import differing_origins
from fedcav_sim.reporting.run_charts import run_charts, timeline_chart
from fedcav_sim.reporting.run_page import write_report
from fedcav_sim.reporting.run_view import RunView
from fedcav_sim.reporting.settings_diff import differing_settings
from fedcav_sim.reporting.sweep_charts import curve_charts, metric_charts
from fedcav_sim.results import folder as run_folder
from fedcav_sim.results import phrases
from fedcav_sim.results.files import load_run
from fedcav_sim.results.measures import check_metrics
from fedcav_sim.results.typeset import for_notebook


@dataclass(frozen=True, repr=False)
class Report:
    """Printing it gives what the command prints."""

    page: Path
    result: str
    """A run's sentence, or a comparison's main table."""
    figures: list[Path] = field(default_factory=list)
    comparison: Comparison | None = None

    def chart(self, name: str) -> Chart:
        """The chart whose figure has this name, such as `accuracy` or `map50-by-fleet-size`. A notebook shows it."""
        if found := self.comparison:
            charts = [*curve_charts(found), *chain(*metric_charts(found).values())]
        else:
            charts = _charts_of(RunView(load_run(self.page.parent)))
        if name not in (by_name := {chart.name: chart for chart in charts}):
            raise InputError(f"{self.page.parent}: has no chart '{name}'. {suggest(name, by_name)}")
        return by_name[name]

    def __str__(self) -> str:
        return "\n".join([self.result, "", *self._written()])

    def __repr__(self) -> str:
        return f"<Report {self.page}>"

    def _repr_html_(self) -> str:
        return for_notebook(Markup(self.comparison._repr_html_()) if self.comparison else self.result, *self._written())

    def _written(self) -> list[str]:
        figures = [
            f"Figures: {phrases.counted(len(self.figures), 'file')} in {path.parent}" for path in self.figures[:1]
        ]
        return [*figures, f"Report: {self.page}"]


def report(
    *folders: str | Path,
    out: str | Path | None = None,
    figures: bool = False,
    gif: bool = False,
    gif_from_s: float | None = None,
    gif_to_s: float | None = None,
    target_map50: float | None = None,
    metrics: str | Sequence[str] | None = None,
) -> Report:
    """Rebuild the report of one run or one sweep in its folder, or compare several runs in a new one.

    Args:
        out: For several runs, a folder that is new or empty. Default: a fresh one under `runs/`.
        figures: Also write the charts into `figures/`, as PDF and PNG. Of a comparison, the curves and its `metrics`.
        gif: Also write a run's replay to `figures/replay.gif`. Either of its bounds implies this.
        gif_from_s: Default: the start.
        gif_to_s: Default: ten simulated minutes later.
        target_map50: For the cost of reaching a target. Default: the sweep's own, or 90 % of the best mean.
        metrics: The columns of a comparison's main and paired tables, as a list or with commas between them. The choice
            is kept for later rebuilds and sweeps; an empty one restores the usual columns.

    Raises:
        InputError: For a folder that is missing, unfinished or damaged, or an option that does not apply to it.
    """
    paths, gif = [Path(folder) for folder in folders], gif or gif_from_s is not None or gif_to_s is not None
    if not paths:
        raise InputError("name the folder of a run or a sweep, or those of several runs")
    if len(paths) == 1 and out is not None:
        raise InputError(f"{paths[0]}: is rebuilt in place; only a comparison of several runs takes a folder to write")
    if len(paths) == 1 and not (paths[0] / MANIFEST).exists():
        if target_map50 is not None or metrics is not None:
            raise InputError(f"{paths[0]}: a target mAP50 and metrics apply to a sweep or to several runs, not to one")
        return _of_run(paths[0], figures, (gif_from_s or 0, gif_to_s) if gif else None)
    if gif:
        raise InputError("a GIF shows one run, so name that run's folder alone")
    check_target(target_map50)
    metrics = metrics.replace(",", " ").split() if isinstance(metrics, str) else metrics
    check_metrics(metrics or ())
    if len(paths) == 1:
        cells, stored_map50 = load_cells(paths[0])
        found = compare(paths[0], cells, target_map50 or stored_map50, metrics, figures)
    else:
        cells = _as_cells(paths)
        found = compare(run_folder.create(out, "comparison"), cells, target_map50, metrics, figures)
    return Report(found.folder / page.FILE, str(found), found.figures, found)


def _of_run(folder: Path, export: bool, gif_span_s: tuple[float, float | None] | None) -> Report:
    results, figures = load_run(folder), Figures(folder)
    write_report(results)
    gifs = [write_gif(RunView(results), *gif_span_s)] if gif_span_s else []
    if export:
        run = RunView(results)
        if run.replay and run.replay.atlas.coverage:
            figures.add_coverage(run.replay.atlas)
        figures.update(charts := _charts_of(run), {chart.name for chart in charts})
    result = "\n".join([phrases.headline(results.summary), *phrases.left_outdated(figures.outdated)])
    return Report(folder / page.FILE, result, gifs + figures.current)


def _charts_of(run: RunView) -> list[Chart]:
    return [*chain(*run_charts(run).values()), timeline_chart(run)]


def _as_cells(folders: Sequence[Path]) -> list[Cell]:
    """Separate runs, keyed by the settings and the origins in which they differ."""
    places = [folder.resolve() for folder in folders]
    for folder, place in zip(folders, places, strict=True):
        if (folder / MANIFEST).exists():
            raise InputError(f"{folder}: is a sweep. Name it alone, or name the folders of its runs.")
        if places.count(place) > 1:
            raise InputError(f"{folder}: is named twice")
    summaries = [load_run(folder).summary for folder in folders]
    keys = differing_settings(folders)
    seeds = {"seed": keys.pop("seed")} if "seed" in keys else {}
    origins = differing_origins(summaries, keys)
    keys = _with_variant(keys, [one["name"] for one in summaries], places) | origins
    if len(set(_pattern(list(zip(*keys.values(), *seeds.values(), strict=True))))) < len(folders):
        keys["run"] = list(map(str, folders))  # repeats of one seed are no replicates
    return [Cell({key: own[index] for key, own in (keys | seeds).items()}, one) for index, one in enumerate(folders)]


def _with_variant(keys: dict[str, list[Any]], names: list[str], folders: list[Path]) -> dict[str, list[Any]]:
    """A key that never changes alone has no effect of its own to show, so those keys become one `variant`."""

    def changes_alone(key: str) -> bool:
        rest = [_pattern(own) for other, own in keys.items() if other != key]
        return len(set(zip(_pattern(keys[key]), *rest, strict=True))) > max(1, len(set(zip(*rest, strict=True))))

    tied = [key for key in keys if not changes_alone(key)]
    if len(tied) < 2:
        return keys
    pattern = _pattern(list(zip(*(keys[key] for key in tied), strict=True)))
    firsts = [folders[pattern.index(number)] for number in pattern]
    choices = names, [first.name for first in firsts], list(map(str, firsts))
    labels = next(labels for labels in choices if _pattern(labels) == pattern)
    return {"variant": labels} | {key: own for key, own in keys.items() if key not in tied}


def _pattern(values: list[Any]) -> list[int]:
    """Equal values get the same number, counting from 0."""
    numbers: dict[str, int] = {}
    return [numbers.setdefault(label(value), len(numbers)) for value in values]
