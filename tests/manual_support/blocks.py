"""The manual's pages as blocks of code, and a shell block as commands."""

import re
from dataclasses import dataclass

from markdown_it import MarkdownIt

from support import ROOT

PAGES = [path.relative_to(ROOT).as_posix() for path in (*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/**/*.md")))]
PROSE = ("text", "{eval-rst}", "{include}", "{literalinclude}")
"""The kinds of block that hold no example of their own."""


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    line: int

    @property
    def file(self):
        """The name that its first line gives it, as in `# my_selector.py`, or None."""
        named = re.match(r"# ([\w./-]+\.\w+)\n", self.text)
        return named[1] if named and self.language != "sh" else None

    @property
    def commands(self):
        """Its lines, with those joined that end in a backslash."""
        lines = (line.strip() for line in self.text.replace("\\\n", " ").splitlines())
        return [line for line in lines if line and not line.startswith("#")]


def blocks_of(page):
    tokens = MarkdownIt().parse((ROOT / page).read_text("utf-8"))
    fences = (token for token in tokens if token.type == "fence")
    blocks = (Block(token.info.partition(" ")[0], token.content, token.map[0] + 1) for token in fences)
    return [block for block in blocks if block.language not in PROSE]
