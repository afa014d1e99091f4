"""Sphinx's settings, for `make docs`. The source folder is the repository's root."""

import dataclasses
import importlib
import inspect
import re

import warp as wp
from numpy.typing import ArrayLike
from sphinx.util import logging
from sphinx.util.typing import stringify_annotation

import so101_envs

project, release = "so101_envs", so101_envs.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
root_doc = "docs/index"

html_theme, html_title = "furo", project
html_show_copyright = html_copy_source = False
smartquotes = False  # docstrings quote Python's strings
myst_heading_anchors = 4  # the same anchors as GitHub gives the headings

default_role = "code"  # so that a docstring's backticks mean what they do in Markdown
autodoc_default_options = {"member-order": "bysource"}
autodoc_mock_imports = ["lerobot", "rsl_rl", "skrl", "stable_baselines3", "tensordict"]
autodoc_inherit_docstrings = False
napoleon_attr_annotations = napoleon_use_rtype = False
napoleon_use_ivar = True
add_module_names = False
python_use_unqualified_type_names = True
maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"


def prepare_modules(app):
    """Put every public name where autodoc can find it, as a plain function or class."""
    for key in so101_envs.__all__:  # some load on first use
        setattr(so101_envs, key, getattr(so101_envs, key))
    importlib.import_module("so101_envs.env.vector")  # its kernels need the Warp ones
    for name in ("so101_envs.tasks", "so101_renderers.blink"):
        module = importlib.import_module(name)
        for key in module.__all__:
            value = getattr(module, key)
            if isinstance(value, wp.Function):
                setattr(module, key, value.func)
            elif hasattr(value, "cls"):  # a struct
                setattr(module, key, value.cls)


def tidy_signature(app, what, name, documented, options, signature, returned):
    """Shorten what autodoc spells out, and leave out the types that say nothing."""
    if not signature:
        return None
    if what == "class" and "__init__" in vars(documented) and signature.startswith("(*args"):
        _, *own = inspect.signature(documented.__init__).parameters.values()  # its base is a mock
        signature = str(inspect.Signature([each.replace(annotation=each.empty) for each in own]))
    signature = signature.replace(stringify_annotation(ArrayLike, "smart"), "ArrayLike")
    return signature.replace("<factory>", "...").replace(": ~typing.Any", ""), returned


def join_returns(app, what, name, documented, options, lines):
    """Remove the hanging indent under "Returns:", which Sphinx would take for a definition list."""
    text = re.sub(
        r"Returns:(\n    .+)+", lambda m: m[0].replace(" " * 8, " " * 4), "\n".join(lines)
    )
    lines[:] = text.split("\n")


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


def check_public_names(app, env):
    """Warn of each public name that the reference lacks, since autodoc skips them in silence."""
    python = env.domains["py"]
    for module in python.modules:
        for name in importlib.import_module(module).__all__:
            if f"{module}.{name}" not in python.objects:
                logging.getLogger(__name__).warning(f"the API reference lacks {module}.{name}")


def setup(app):
    app.connect("builder-inited", prepare_modules)
    app.connect("autodoc-process-signature", tidy_signature)
    app.connect("autodoc-process-docstring", join_returns, priority=0)  # before napoleon
    app.connect("autodoc-process-docstring", link_pages)
    app.connect("autodoc-process-docstring", add_limits)
    app.connect("env-check-consistency", check_public_names)
