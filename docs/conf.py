"""Sphinx settings. The build reads nothing from the network."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

project = html_title = "gpuclust"
extensions = ["myst_parser", "sphinx.ext.autosummary", "sphinx.ext.napoleon", "docs.generate"]
exclude_patterns = ["_build"]

myst_heading_anchors = 3
myst_enable_extensions = ["html_image"]  # Only an <img> tag gives a picture a width both here and in plain Markdown.
autodoc_typehints = "none"
autodoc_member_order = "groupwise"
autosummary_generate = False
napoleon_google_docstring = False
napoleon_use_param = napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]

html_theme = "furo"
html_show_copyright = html_copy_source = False
