"""`fedcav-sim report`: pages, tables and figures from folders that exist."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from markupsafe import Markup

from fedcav.errors import InputError, suggest
from fedcav_sim.reporting import page
from fedcav_sim.reporting.charts import Chart
from fedcav_sim.reporting.figures import Figures
from fedcav_sim.reporting.gif import write_gif
from fedcav_sim.reporting.run_charts import run_charts, timeline_chart
from fedcav_sim.reporting.run_page import write_report
from fedcav_sim.reporting.run_view import RunView
from fedcav_sim.reporting.sweep_charts import curve_charts, metric_charts
from fedcav_sim.reporting.sweep_page import write_sweep_report
from fedcav_sim.results import folder as run_folder
from fedcav_sim.results.comparison import MANIFEST, Cell, Comparison, compare, load_cells
from fedcav_sim.results.differences import distinguishing_keys
from fedcav_sim.results.metrics import app_metrics, check_metrics, task_metrics
from fedcav_sim.results.phrases import counted, headline, left_outdated
from fedcav_sim.results.targets import Target, asked_target
from fedcav_sim.results.typeset import for_notebook
from fedcav_sim.results.validation import load_run


@dataclass(frozen=True, repr=False)
class Report:
    """What `report` wrote. Printing it gives what the command prints."""

    page: Path
    result: str
    """A run's sentence, or a comparison's main table."""
    figures: list[Path] = field(default_factory=list)
    comparison: Comparison | None = None

    def chart(self, name: str) -> Chart:
        """Return the chart whose figure has this name, such as `outcomes` or `curves`. A notebook shows it."""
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
        figures = [f"Figures: {counted(len(self.figures), 'file')} in {path.parent}" for path in self.figures[:1]]
        return [*figures, f"Report: {self.page}"]


def report(
    *folders: str | Path,
    out: str | Path | None = None,
    figures: bool = False,
    gif: bool = False,
    gif_from_s: float | None = None,
    gif_to_s: float | None = None,
    target: float | None = None,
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
        target: A value of the task's headline metric, for the cost of reaching it. Default: the sweep's own, or a
            tenth worse than the best mean.
        target_map50: The same, for detection only.
        metrics: The columns of a comparison's main and paired tables, as a list or with commas between them. The choice
            is kept for later rebuilds and sweeps; an empty one restores the usual columns.

    Raises:
        InputError: For a folder that is missing, unfinished or damaged, or an option that does not apply to it.
    """
    paths = [Path(folder) for folder in folders]
    gif = gif or gif_from_s is not None or gif_to_s is not None
    asked = asked_target(target, target_map50)
    if not paths:
        raise InputError("name the folder of a run or a sweep, or those of several runs")
    if len(paths) == 1 and out is not None:
        raise InputError(f"{paths[0]}: is rebuilt in place; only a comparison of several runs takes a folder to write")
    if len(paths) == 1 and not (paths[0] / MANIFEST).exists():
        if asked or metrics is not None:
            raise InputError(f"{paths[0]}: a target and metrics apply to a sweep or to several runs, not to one")
        return _of_run(paths[0], figures, (gif_from_s or 0, gif_to_s) if gif else None)
    if gif:
        raise InputError("a GIF shows one run, so name that run's folder alone")
    metrics = metrics.replace(",", " ").split() if isinstance(metrics, str) else metrics
    if len(paths) == 1:
        cells, stored = load_cells(paths[0])
        found = compare(paths[0], cells, asked or stored, metrics)
    else:
        found = _compare_runs(paths, out, asked, metrics)
    found = write_sweep_report(found, figures)
    return Report(found.folder / page.FILE, str(found), found.figures, found)


def _of_run(folder: Path, export: bool, gif_span_s: tuple[float, float | None] | None) -> Report:
    run = write_report(load_run(folder))
    gifs = [write_gif(run, *gif_span_s)] if gif_span_s else []
    figures = Figures(folder)
    if export:
        if run.replay and run.replay.atlas.coverage:
            figures.add_coverage(run.replay.atlas)
        figures.update(charts := _charts_of(run), {chart.name for chart in charts})
    result = "\n".join([headline(run.summary), *left_outdated(figures.outdated)])
    return Report(folder / page.FILE, result, gifs + figures.current)


def _charts_of(run: RunView) -> list[Chart]:
    return [*chain(*run_charts(run).values()), timeline_chart(run)]


def _compare_runs(
    folders: list[Path], out: str | Path | None, target: Target | None, metrics: Sequence[str] | None
) -> Comparison:
    """Compare separate runs in a new folder, which is made only once nothing can be refused."""
    places = [folder.resolve() for folder in folders]
    for folder, place in zip(folders, places, strict=True):
        if (folder / MANIFEST).exists():
            raise InputError(f"{folder}: is a sweep. Name it alone, or name the folders of its runs.")
        if places.count(place) > 1:
            raise InputError(f"{folder}: is named twice")
    summaries = [load_run(folder).summary for folder in folders]
    scores = task_metrics(*summaries)
    check_metrics(metrics or (), scores, app_metrics(*summaries))
    target = target and target.checked(scores)
    keys = distinguishing_keys(folders, summaries)
    cells = [Cell({key: own[index] for key, own in keys.items()}, folder) for index, folder in enumerate(folders)]
    return compare(run_folder.create(out, "comparison"), cells, target, metrics)
