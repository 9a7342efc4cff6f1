"""The site's tables of contents, made from the files in each folder. The Markdown holds no list of pages."""

from pathlib import Path

from sphinx.application import Sphinx

FOLDERS = ("tutorials", "how-to", "reference", "explanation")
TOPICS = {
    "Getting started": "install first_run own_map own_selector other_tools architecture glossary",
    "Scenarios and results": "scenarios commands keys options results report",
    "Traffic, radio and vehicles": "traffic sumo radio allocation vehicles profiling",
    "Data, models and training": "datasets detectors classification training gpu",
    "Federated methods": "methods contact weather unlabelled attacks privacy forgetting",
    "Experiments": "sweeps sweep_page comparing tuning statistics studies speed",
    "Your own code": "extending gymnasium flower api examples",
    "The project": "contributing changelog",
    "API reference": "python selection protocols learning tasks world environment",
}
"""The order of pages, by how their file names start. A page that is not named here comes last."""
OTHERS = "More"


def _place(page: str) -> tuple[int, int, str]:
    for topic, stems in enumerate(TOPICS.values()):
        for rank, stem in enumerate(stems.split()):
            if page.startswith(stem):
                return topic, rank, page
    return len(TOPICS), 0, page


def _pages_in(folder: Path) -> list[str]:
    files = [*folder.glob("*.md"), *folder.glob("*/index.md")]
    return [file.relative_to(folder).with_suffix("").as_posix() for file in files if file != folder / "index.md"]


def _contents(pages: list[str], option: str = ":maxdepth: 1") -> str:
    return "\n".join(["\n```{toctree}", option, *pages, "```\n"])


def _by_topic(pages: list[str]) -> str:
    text = ""
    for topic, title in enumerate([*TOPICS, OTHERS]):
        if own := [page for page in sorted(pages, key=_place) if _place(page)[0] == topic]:
            text += _contents(own, f":maxdepth: 1\n:caption: {title}")
    return text


def add_contents(app: Sphinx, name: str, source: list[str]) -> None:
    """End each `index.md` with the pages of its folder."""
    if Path(name).name != "index":
        return
    folder = Path(name).parent
    pages = _pages_in(app.srcdir / folder)
    if name == "index":
        sections = [f"{one}/index" for one in FOLDERS]
        source[0] += _contents(sections + sorted(set(pages) - set(sections)), ":hidden:")
    elif folder.as_posix() in FOLDERS[1:]:
        source[0] += _by_topic(pages)
    else:
        source[0] += _contents(sorted(pages, key=_place))


def read_indexes_again(app: Sphinx, *_: object) -> list[str]:
    """Return the index pages, which change whenever a page is added or removed."""
    return [name for name in app.env.found_docs if Path(name).name == "index"]


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_contents)
    app.connect("env-get-outdated", read_indexes_again)
