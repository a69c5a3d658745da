"""The examples, the docstrings and every Python block of the manual run."""

import doctest
import importlib
import pkgutil
import re
import runpy
import sys
from pathlib import Path

import pytest

import gpuclust
from tests.conftest import has_gpu

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = [
    module.name
    for module in pkgutil.walk_packages(gpuclust.__path__, "gpuclust.")
    if ">>>" in Path(module.module_finder.find_spec(module.name).origin).read_text(encoding="utf-8")
]


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples_give_what_they_show(name):
    failed, attempted = doctest.testmod(importlib.import_module(name))
    assert attempted and not failed


@pytest.mark.parametrize("page", [page for page in PAGES if python_blocks(page)], ids=lambda page: page.name)
def test_the_blocks_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, blocks = {}, [block for block in python_blocks(page) if "import cupy" not in block or has_gpu()]
    if not blocks:
        pytest.skip("there is no GPU with CuPy")
    for block in blocks:
        exec(block, names)
    assert names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_first_example_finds_the_planted_clusters(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["first_clustering.py", "--rows", "5000"])
    runpy.run_path(str(ROOT / "examples" / "first_clustering.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "found 7 clusters" in printed
    assert float(re.search(r"adjusted Rand index: (\S+)", printed)[1]) > 0.98
