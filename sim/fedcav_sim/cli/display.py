"""Progress and results in the terminal: a live display on a screen, plain lines in a log."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from fedcav_sim.commands.progress import Lines, OnProgress, ProgressLog, Status
from fedcav_sim.results.folder import Results
from fedcav_sim.results.phrases import RUN_ENDED, clock, headline, losses, quantity


@contextmanager
def progress_display(if_stopped: str = "") -> Iterator[OnProgress]:
    console, lines = Console(stderr=True), Lines()
    try:
        if not console.is_terminal:
            yield ProgressLog(console.file)
            return
        with Live(console=console, transient=True) as live:

            def draw(status: Status) -> None:
                bar = ProgressBar(total=None if status.done is None else 1, completed=status.done or 0, width=60)
                live.update(Group(*(Text(line) for line in lines(status)), bar))

            yield draw
    except KeyboardInterrupt:
        print(f"Stopped. {if_stopped}".strip(), file=console.file)
        raise


def print_summary(results: Results) -> None:
    summary = results.summary
    ended = losses(summary["outcomes"])[1]
    print(headline(summary), *summary["notes"], "", sep="\n")
    for outcome, count in summary["outcomes"].items():
        print(f"  {outcome:<16}{count:>8,}" + ("" if outcome == RUN_ENDED else f"{count / ended:>8.1%}"))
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
