"""A table of text, set for the terminal, Markdown or LaTeX. Whatever a cell holds stays text."""

import re
from dataclasses import dataclass
from textwrap import wrap

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after the end of a row, these two would be read as its arguments
    "*": "{*}",
    "±": r"$\pm$",
    "≥": r"$\geq$",
    "−": "$-$",
    "–": "--",
}
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")  # an underscore within a word is harmless


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    labels: int = 1
    """How many columns name the row. The others hold figures."""
    note: str = ""

    def text(self) -> str:
        lines = [[_one_line(cell) for cell in line] for line in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        formats = [f"{'<' if index < self.labels else '>'}{width}" for index, width in enumerate(widths)]
        table = ["  ".join(map(format, line, formats)).rstrip() for line in lines]
        return "\n".join([*table, "", *wrap(self.note, 110)])

    def markdown(self) -> str:
        header, *rows = ([_markdown(cell) for cell in line] for line in (self.header, *self.rows))
        rule = ["---" if index < self.labels else "---:" for index in range(len(header))]
        return "".join(f"| {' | '.join(line)} |\n" for line in (header, rule, *rows)) + f"\n{_markdown(self.note)}\n"

    def latex(self) -> str:
        """A tabular, for the package booktabs."""
        header, *rows = (" & ".join(map(_latex, line)) + r" \\" for line in (self.header, *self.rows))
        opening = rf"\begin{{tabular}}{{{'l' * self.labels}{'r' * (len(self.header) - self.labels)}}}"
        lines = [f"% {_one_line(self.note)}", opening, r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        return "\n".join([*lines, r"\end{tabular}", ""])


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text)


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", _one_line(text))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in _one_line(text))
