"""Sphinx's settings, for `make docs`. The source folder is the repository's root."""

import dataclasses
import importlib
import re

import warp as wp

import so101_envs

project, release = "so101_envs", so101_envs.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]
include_patterns = ["README.md", "docs/**"]
root_doc = "docs/index"

html_theme, html_title = "furo", project
html_show_copyright = html_copy_source = False
myst_heading_anchors = 4  # the same anchors as GitHub gives the headings

default_role = "code"  # so that a docstring's backticks mean what they do in Markdown
autodoc_default_options = {"member-order": "bysource"}
autodoc_mock_imports = ["lerobot", "rsl_rl", "skrl", "stable_baselines3", "tensordict"]
autodoc_inherit_docstrings = False
napoleon_use_ivar = True
napoleon_use_rtype = False
add_module_names = False
python_use_unqualified_type_names = True
maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"


def unwrap_warp(app):
    """Put the Python function or class in the place of each Warp one, which autodoc cannot read."""
    importlib.import_module("so101_envs.env.vector")  # its kernels need the Warp ones
    for name in ("so101_envs.tasks", "so101_renderers.blink"):
        module = importlib.import_module(name)
        for key in module.__all__:
            value = getattr(module, key)
            if isinstance(value, wp.Function):
                setattr(module, key, value.func)
            elif hasattr(value, "cls"):  # a struct
                setattr(module, key, value.cls)


def link_pages(app, what, name, documented, options, lines):
    """Turn a docstring's mention of a page into a link, which the build then checks."""
    lines[:] = [re.sub(r"docs/(\w+)\.md", r":doc:`/docs/\1`", line) for line in lines]


def add_limits(app, what, name, documented, options, lines):
    """Give the limits of a randomization component's ranges, as its fields declare them."""
    if what == "class" and dataclasses.is_dataclass(documented):
        limits = [
            "`{}` from {:g} to {:g}".format(field.name, *field.metadata["limits"])
            for field in dataclasses.fields(documented)
            if "limits" in field.metadata
        ]
        if limits:
            lines += ["", f":Limits: {', '.join(limits)}"]


def setup(app):
    app.connect("builder-inited", unwrap_warp)
    app.connect("autodoc-process-docstring", link_pages)
    app.connect("autodoc-process-docstring", add_limits)
