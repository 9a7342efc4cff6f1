"""Links to files outside docs/. On a code host they open the file; on the site they open a page that shows it."""

import re
from pathlib import Path

from pygments.lexers.special import TextLexer
from sphinx.application import Sphinx

PAGES = {"CHANGELOG.md": "reference/changelog", "CONTRIBUTING.md": "how-to/contributing"}
EXAMPLES_PAGE = "reference/examples"
_LINK = re.compile(r"\]\((\.\./[^)#\s]+)(#[^)\s]*)?\)")


def _examples(root: Path) -> dict[str, Path]:
    files = sorted(file for file in (root / "examples").rglob("*") if file.suffix in (".py", ".yaml"))
    return {file.relative_to(root).as_posix(): file for file in files}


def _anchor(name: str) -> str:
    return re.sub(r"[^\w-]", "", name.removeprefix("examples/"))


def show_files(app: Sphinx, name: str, source: list[str]) -> None:
    """Point a page's links at the pages that show those files, and fill the page of examples."""
    root = app.srcdir.parent
    examples = _examples(root)

    def relink(link: re.Match[str]) -> str:
        target = ((app.srcdir / name).parent / link[1]).resolve().relative_to(root, walk_up=True).as_posix()
        if target in PAGES:
            return f"](/{PAGES[target]}.md{link[2] or ''})"
        if target in examples:
            return f"](/{EXAMPLES_PAGE}.md#{_anchor(target)})"
        if any(example.startswith(f"{target}/") for example in examples):
            return f"](/{EXAMPLES_PAGE}.md)"
        return link[0]

    source[0] = _LINK.sub(relink, source[0])
    if name == EXAMPLES_PAGE:
        for example, file in examples.items():
            language = "python" if file.suffix == ".py" else "yaml"
            source[0] += f"\n## {example.removeprefix('examples/')}\n\n"
            source[0] += f"```{{literalinclude}} /../{example}\n:language: {language}\n```\n"


def setup(app: Sphinx) -> None:
    app.connect("source-read", show_files)
    app.add_lexer("csv", TextLexer)
