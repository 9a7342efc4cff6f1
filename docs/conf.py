"""Sphinx's settings for the manual. `make docs` builds it."""

import sys
from pathlib import Path

from fedcav import __version__

sys.path.insert(0, str(Path(__file__).parent / "_site"))

project = "fedcav-sim"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx_copybutton"]
extensions += ["docstrings", "navigation", "repository_files"]  # ours, in _site/
exclude_patterns = ["_site"]
myst_heading_anchors = 4
highlight_language = "python"

default_role = "literal"  # docstrings mark code with single backticks, as Markdown does
autodoc_member_order = "bysource"
autodoc_default_options = {"exclude-members": "model_config, model_post_init"}
autodoc_mock_imports = ["torch", "torchvision", "ultralytics"]
autodoc_preserve_defaults = True
python_use_unqualified_type_names = True
python_maximum_signature_line_length = 100
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"fedcav-sim {release}"
html_static_path = ["_site/static"]
html_css_files = ["manual.css"]
html_copy_source = False
html_show_copyright = False
html_use_index = False
html_show_search_summary = False  # a browser may not fetch the excerpts from local files
