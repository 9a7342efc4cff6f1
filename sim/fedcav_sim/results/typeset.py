"""A table of text, set for the terminal, Markdown, HTML or LaTeX. Whatever a cell holds stays text."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product, zip_longest
from textwrap import wrap
from typing import Any

from markupsafe import Markup

HIGHER = "↑"
LOWER = "↓"
"""These two begin a cell whose difference is beyond chance."""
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
    "`": r"\textasciigrave{}",
    "≤": r"$\leq$",
    HIGHER: r"$\uparrow$",
    LOWER: r"$\downarrow$",
}
_LATEX |= {  # pdflatex has Greek only in formulae
    letter: f"$\\{unicodedata.name(letter).split()[-1].lower().replace('lamda', 'lambda')}$"
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")  # an underscore within a word is harmless
_LINE_PT = 345  # an article's text width
_CHARACTER_PT = 4.0  # about a character's width in \footnotesize
_GAP_PT = 8
_LEAST_SCALE = 0.8  # a table is shrunk this far to keep it in one part
_ROWS_ON_A_PAGE = 48


@dataclass(frozen=True, repr=False)
class Table:
    """A table of text with a note below it. Printing it gives its plain text."""

    header: list[str]
    rows: list[list[str]]
    labels: int = 1
    """How many columns name the row. The others hold figures."""
    note: str = ""
    records: Sequence[Mapping[str, Any]] = ()
    """The unrounded figures behind each row."""
    hints: Sequence[str] = ()
    """What the columns mean, from the first on."""

    def text(self) -> str:
        """Return it in aligned columns, for a terminal."""
        lines = [[_one_line(cell) for cell in line] for line in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        formats = [f"{'<' if index < self.labels else '>'}{width}" for index, width in enumerate(widths)]
        table = ["  ".join(map(format, line, formats, strict=True)).rstrip() for line in lines]
        return "\n".join([*table, "", *wrap(self.note, 110)])

    def markdown(self) -> str:
        """Return it as a Markdown table."""
        header, *rows = ([_markdown(cell) for cell in line] for line in (self.header, *self.rows))
        rule = ["---" if index < self.labels else "---:" for index in range(len(header))]
        return "".join(f"| {' | '.join(line)} |\n" for line in (header, rule, *rows)) + f"\n{_markdown(self.note)}\n"

    def html(self, name: str = "") -> Markup:
        """Return it as an HTML table, whose id is `name`."""
        kinds = ["name"] * self.labels + ["number"] * (len(self.header) - self.labels)
        head = Markup().join(_html_cell("th", *own) for own in zip_longest(kinds, self.header, self.hints))
        lines = (Markup().join(_html_cell("td", *own) for own in zip(kinds, row, strict=True)) for row in self.rows)
        identifier = Markup(' id="{}"').format(name) if name else ""
        form = Markup('<div class="scroll"><table{}><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>')
        table = form.format(identifier, head, Markup().join(map(Markup("<tr>{}</tr>\n").format, lines)))
        return table + (Markup('<p class="quiet">{}</p>').format(self.note) if self.note else "")

    def latex(self) -> str:
        """Return it for booktabs and graphicx, as tabulars that each fit an article's line.

        One that is still wider than the line that it is set in is scaled down.
        """
        lines = [f"% {_one_line(self.note)}", r"\par\begingroup\footnotesize\centering\setlength{\tabcolsep}{4pt}"]
        for shown, start in product(self._panels(), range(0, len(self.rows) or 1, _ROWS_ON_A_PAGE)):
            page = (self.header, *self.rows[start : start + _ROWS_ON_A_PAGE])
            header, *rows = (" & ".join(_latex(line[index]) for index in shown) + r" \\" for line in page)
            lines += [
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{@{{}}{'l' * self.labels}{'r' * (len(shown) - self.labels)}@{{}}}}",
                *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
                r"\end{tabular}}\par\medskip",
            ]
        return "\n".join([*lines, r"\endgroup", ""])

    __str__ = text

    def __repr__(self) -> str:
        return f"<Table of {len(self.rows)} × {len(self.header)}: {', '.join(self.header[:3])}, ...>"

    def _repr_html_(self) -> str:
        return for_notebook(self.html())

    def _panels(self) -> list[list[int]]:
        """Return the columns of each tabular: the labels, and two or more of the others."""
        widths_pt = [_GAP_PT + _CHARACTER_PT * max(map(len, own)) for own in zip(self.header, *self.rows, strict=True)]
        if sum(widths_pt) * _LEAST_SCALE <= _LINE_PT:
            return [list(range(len(self.header)))]
        panels = [list(range(self.labels))]
        for index in range(self.labels, len(self.header)):
            width_pt = sum(widths_pt[shown] for shown in (*panels[-1], index)) - _GAP_PT
            if width_pt > _LINE_PT and len(panels[-1]) >= self.labels + 2:
                panels.append(list(range(self.labels)))
            panels[-1].append(index)
        return panels


def for_notebook(*parts: str) -> str:
    """Return HTML with a paragraph for each part that is not `Markup`. Its classes keep MathJax off any `$`."""
    blocks = (part if isinstance(part, Markup) else Markup("<p>{}</p>").format(part) for part in parts)
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'


def _html_cell(tag: str, kind: str, text: str, hint: str | None = None) -> Markup:
    kind += " clear" * (kind == "number" and text.startswith((HIGHER, LOWER)))
    title = Markup(' title="{}"').format(hint) if hint else ""
    return Markup('<{0} class="{1}"{2}>{3}</{0}>').format(tag, kind, title, text)


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text)


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", _one_line(text))


def _latex(text: str) -> str:
    parts = re.split("(?<=-)(?=-)", _one_line(text))  # two hyphens together would be set as a dash
    return "{}".join("".join(_LATEX.get(character, character) for character in part) for part in parts)
