"""The `Args:` and `Returns:` sections of docstrings.

Sphinx's own extension for them would also take the words before an attribute's first colon for its type.
"""

from sphinx.application import Sphinx
from sphinx.ext.napoleon import Config, GoogleDocstring

_STYLE = Config(napoleon_use_ivar=True)


def convert(app: Sphinx, kind: str, name: str, member: object, options: object, lines: list[str]) -> None:
    """Rewrite the docstring of a class or a function as reStructuredText."""
    if kind in ("class", "exception", "function", "method"):
        lines[:] = GoogleDocstring(lines, _STYLE).lines()


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", convert)
