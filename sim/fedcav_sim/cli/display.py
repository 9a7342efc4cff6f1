"""Progress and results in the terminal: a live display on a screen, plain lines in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from fedcav_sim.progress import OnProgress, Status
from fedcav_sim.results.folder import Results
from fedcav_sim.results.words import clock, headline, quantity

_LOG_PERIOD_S = 15.0


class _Lines:
    """Words for a status. The time left is extrapolated from the pace so far."""

    def __init__(self) -> None:
        self._started_s: float | None = None

    def __call__(self, status: Status) -> list[str]:
        if status.done is None:
            return [f"{status.stage.capitalize()} ..."]
        self._started_s = self._started_s or time.monotonic()
        parts = [
            f"{status.done:4.0%}",
            *(
                [f"simulated {clock(status.sim_time_s)}", f"version {status.version}"]
                if status.vehicles
                else [status.stage]
            ),
        ]
        if status.map50 is not None:
            parts.append(f"mAP50 {status.map50:.3f}")
        if status.done > 0.05 and (elapsed_s := time.monotonic() - self._started_s) > 2:
            parts.append(f"about {clock(elapsed_s * (1 - status.done) / status.done)} left")
        states = ", ".join(f"{count} {state}" for state, count in status.vehicles.items() if count)
        return ["  ".join(parts), *([f"vehicles: {states}"] if states else [])]


@contextmanager
def progress_display() -> Iterator[OnProgress]:
    console, lines = Console(stderr=True), _Lines()
    if console.is_terminal:
        with Live(console=console, transient=True) as live:

            def draw(status: Status) -> None:
                bar = ProgressBar(total=None if status.done is None else 1, completed=status.done or 0, width=60)
                live.update(Group(*(Text(line) for line in lines(status)), bar))

            yield draw
        return
    next_s = 0.0

    def log(status: Status) -> None:
        nonlocal next_s
        words = lines(status)
        if status.done is None or time.monotonic() >= next_s:
            print("  ".join(words), file=console.file, flush=True)
            next_s = time.monotonic() + _LOG_PERIOD_S

    yield log


def print_summary(results: Results) -> None:
    summary = results.summary
    attempts = sum(summary["outcomes"].values())
    print(headline(summary), *summary["notes"], "", sep="\n")
    for outcome, count in summary["outcomes"].items():
        print(f"  {outcome:<16}{count:>8,}{count / attempts:>8.1%}")
    final = results.final_classes
    if len(final):
        print(f"\n  {'class':<16}{'boxes':>8}{'AP50':>8}{'AP50-95':>9}")
        for name, boxes, ap50, ap50_95 in final[["class", "boxes", "ap50", "ap50_95"]].itertuples(index=False):
            print(f"  {name:<16}{boxes:>8,}" + (f"{ap50:>8.3f}{ap50_95:>9.3f}" if boxes else f"{'-':>8}{'-':>9}"))
    down, up, metered = (quantity(summary[f"{way}_bytes"], "B") for way in ("down", "up", "metered"))
    print(
        f"\n{down} down and {up} up, of which {metered} metered; {quantity(summary['energy_j'], 'J')} on the vehicles."
    )
    print(f"{summary['images_trained']:,} images trained in {clock(summary['wall_time_s'])} on this machine.")
    print(f"Report: {results.folder / 'report.html'}")
