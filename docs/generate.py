"""A Sphinx extension that keeps the pages plain Markdown.

It writes a reference page for every name in an ``__all__``, and makes the side bar from the links of index.md.
"""

import inspect
import re
import shutil

import gpuclust

FROM_SKLEARN = ("fit_predict", "fit_transform")
"""Of the methods that estimators inherit, the reference lists only these."""


def public_names():
    """{module: {name: class or function}}. One that is exported twice stands under the first module."""
    modules, seen, found = [gpuclust], set(), {}
    for module in modules:
        exported = {name: getattr(module, name) for name in module.__all__}
        modules += filter(inspect.ismodule, exported.values())
        found[module.__name__] = {name: item for name, item in exported.items() if callable(item) and item not in seen}
        seen.update(found[module.__name__].values())
    return found


def write_reference(app):
    folder = app.srcdir / "reference"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()

    def write(module, page, title, *lines):
        text = "\n".join([title, "=" * len(title), "", f".. currentmodule:: {module}", "", *lines, ""])
        (folder / f"{page}.rst").write_text(text, encoding="utf-8")

    for module, items in public_names().items():
        table = [".. autosummary::", "   :nosignatures:", "", *(f"   {name}" for name in items)]
        pages = [".. toctree::", "   :hidden:", "", *(f"   {module}.{name}" for name in items)]
        write(module, module, module, f".. automodule:: {module}", "", *table, "", *pages)
        for name, item in items.items():
            if inspect.isclass(item):
                lines = [f".. autoclass:: {name}", "   :members:", "   :inherited-members:"]
            else:
                lines = [f".. autofunction:: {name}"]
            write(module, f"{module}.{name}", name, *lines)


def skip_plumbing(app, what, name, member, skip, options):
    inherited = (getattr(member, "__module__", None) or "").startswith("sklearn") and name not in FROM_SKLEARN
    return True if inherited else None


def add_contents(app, page, source):
    def toctree(options, pages):
        return "\n".join(["", "```{toctree}", *options, "", *pages, "```", ""])

    if page == "index":
        for section in source[0].split("\n## ")[1:]:
            pages = re.findall(r"^[|-] \[.*?\]\(([\w-]+)\.md\)", section, re.MULTILINE)
            source[0] += toctree([":hidden:", f":caption: {section.splitlines()[0]}"], pages)
    elif page == "reference":
        source[0] += toctree(
            [":maxdepth: 2", ":includehidden:", ":titlesonly:"], map("reference/{}".format, public_names())
        )


def setup(app):
    app.connect("builder-inited", write_reference)
    app.connect("autodoc-skip-member", skip_plumbing)
    app.connect("source-read", add_contents)
    return {"parallel_read_safe": True}
