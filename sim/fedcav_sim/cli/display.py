"""Progress and results in the terminal: a live display on a screen, plain lines in a log."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from fedcav_sim.commands.progress import OnProgress, ProgressLog, Status, StatusText
from fedcav_sim.results import classification, detection
from fedcav_sim.results.folder import Results
from fedcav_sim.results.outcomes import RUN_ENDED
from fedcav_sim.results.phrases import beside_the_headline, clock, counted, example_noun, headline, losses, quantity


@contextmanager
def progress_display(if_stopped: str = "") -> Iterator[OnProgress]:
    """Yield an `on_progress` that writes to standard error. After Ctrl-C it adds the advice `if_stopped`."""
    console = Console(stderr=True)
    lines = StatusText()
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
    """Print what `fedcav-sim run` ends with."""
    summary = results.summary
    ended = losses(summary["outcomes"])[1]
    print(headline(summary), *filter(None, [beside_the_headline(summary)]), *summary["notes"], "", sep="\n")
    for outcome, count in summary["outcomes"].items():
        print(f"  {outcome:<16}{count:>8,}" + ("" if outcome == RUN_ENDED else f"{count / ended:>8.1%}"))
    for task in (detection, classification):
        for line in task.class_lines(results.final_classes) if summary["task"] == task.TASK else ():
            print(line)
    down, up, metered = (quantity(summary[f"{way}_bytes"], "B") for way in ("down", "up", "metered"))
    energy = quantity(summary["energy_j"], "J")
    print(f"\n{down} down and {up} up, of which {metered} metered; {energy} on the vehicles.")
    trained = summary["images_trained"]
    work = f"{counted(trained, example_noun(summary))} trained in" if trained else "The run took"
    print(f"{work} {clock(summary['wall_time_s'])} on this machine.")
    print(f"Report: {results.folder / 'report.html'}")


def print_forgetting(results: Results) -> None:
    """Print what `fedcav-sim forget` ends with."""
    summary = results.summary
    cost = summary["forgetting"]
    print(headline(summary), *filter(None, [beside_the_headline(summary)]), *summary["notes"], "", sep="\n")
    line = (
        f"From version {cost['from_version']:,}, it retrained on {cost['images_retrained']:,} {example_noun(summary)}s"
    )
    if cost["method"] != "exact":
        line += f", where exact forgetting takes {cost['images_retrained_if_exact']:,}"
    print(f"{line}.\nReport: {results.folder / 'report.html'}")
