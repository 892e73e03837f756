"""Sphinx's settings. The pages are plain Markdown, so what Sphinx needs besides is added here."""

import re

import rmtdist

project = "rmtdist"
release = rmtdist.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_heading_anchors = 3
highlight_language = "text"

default_role = "py:obj"
autodoc_default_options = {"members": True, "undoc-members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_google_docstring = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False


def load_lazy_names(app):
    """autodoc passes over a name that a module offers but does not yet hold."""
    for package in rmtdist, rmtdist.data, rmtdist.estimators, rmtdist.theory:
        vars(package).update({name: getattr(package, name) for name in package.__all__})


def add_navigation(app, page, source):
    """Each section of the index becomes a group in the sidebar, with the pages that it lists."""
    if page != "index":
        return
    for section in source[0].split("\n## ")[1:]:
        pages = "\n".join(re.findall(r"^- \[.+?\]\((.+?)\.md\)", section, re.MULTILINE))
        caption = section.splitlines()[0]
        if pages:
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n{pages}\n```\n"


def escape_mathematics(app, kind, name, member, options, lines):
    """Outside backticks, a docstring's |x| is a size and not a substitution."""
    parts = re.split(r"(``.+?``)", "\n".join(lines), flags=re.DOTALL)
    parts[::2] = [part.replace("|", r"\|") for part in parts[::2]]
    lines[:] = "".join(parts).split("\n")


def is_generated(app, kind, name, member, skip, options):
    """Leave out what scikit-learn adds to an estimator, and `NamedTuple` to a bare field."""
    bare_field = str(member.__doc__).startswith("Alias for field")
    return bare_field or bool(re.fullmatch(r"set_\w+_request", name)) or None


def setup(app):
    app.connect("builder-inited", load_lazy_names)
    app.connect("autodoc-skip-member", is_generated)
    app.connect("source-read", add_navigation)
    app.connect("autodoc-process-docstring", escape_mathematics)
