"""The examples, the docstrings and every code block of the README and the manual run."""

import doctest
import importlib.util
import inspect
import os
import pkgutil
import re
import runpy
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import gpuclust
from docs.generate import public_names
from tests.support.devices import has_card, has_gpu

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = [
    module.name
    for module in pkgutil.walk_packages(gpuclust.__path__, "gpuclust.")
    if ">>>" in Path(module.module_finder.find_spec(module.name).origin).read_text(encoding="utf-8")
]
NEEDS_GPU = 'import cupy|device="cuda'
PUBLIC = {f"{module}.{name}": item for module, items in public_names().items() for name, item in items.items()}


def blocks(page, language=None):
    found = re.findall(r"^ *```(.*?)\n(.*?)^ *```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    return found if language is None else [text for kind, text in found if kind == language]


def pictures(page):
    return re.findall(r'(?:\]\(|src=")([\w/]+\.png)', page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands_left_to_the_tests():
    """Those of the shell blocks that need no GPU or cluster, and that CI does not run itself."""
    in_ci = [line.strip() for line in (ROOT / ".ci" / "run").read_text(encoding="utf-8").splitlines()]
    texts = [text for page in PAGES for text in blocks(page, "sh") if not re.match("# Needs a (GPU|cluster)", text)]
    lines = {line.split(" #")[0].strip() for text in texts for line in text.splitlines()}
    return sorted(line for line in lines if line and not line.startswith("#") and line not in in_ci)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs ``python SCRIPT ...`` or ``python -m MODULE ...`` in this process, to save importing everything again."""
    if has_gpu() and not has_card():  # An example would give the simulator as many rows as a card.
        monkeypatch.setattr("cupy.cuda.is_available", lambda: False)

    def run(command):
        program, target, *arguments = shlex.split(command)
        assert program == "python", f"add this line to .ci/run: {command}"
        module = arguments.pop(0) if target == "-m" else None
        monkeypatch.setattr(sys, "argv", [target, *arguments])
        try:
            if module:
                runpy.run_module(module, run_name="__main__")
            else:
                runpy.run_path(str(ROOT / target), run_name="__main__")
        except SystemExit as end:
            if end.code:
                raise
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples_give_what_they_show(name):
    failed, attempted = doctest.testmod(importlib.import_module(name))
    assert attempted and not failed


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_has_an_example_that_is_run(name):
    examples = doctest.DocTestParser().get_examples(inspect.getdoc(PUBLIC[name]) or "")
    assert examples and not any(doctest.SKIP in example.options for example in examples)
    assert PUBLIC[name].__module__ in MODULES


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_blocks_of_a_page_run_in_order_and_print_what_it_shows(page, capsys):
    """A text block that directly follows a Python block is its output. There, ``...`` stands for anything."""
    pattern = r"^```python\n((?:(?!^```).)*)^```\n(?:\n```text\n(.*?)^```)?"
    steps = re.findall(pattern, page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    assert len(steps) == len(blocks(page, "python"))
    if not has_gpu():
        steps = [(code, shown) for code, shown in steps if not re.search(NEEDS_GPU, code)]
    if not (os.environ.get("CI") or importlib.util.find_spec("torch")):
        steps = [(code, shown) for code, shown in steps if "import torch" not in code]
    if not steps:
        pytest.skip("there is no GPU with CuPy")
    names = {}
    for code, shown in steps:
        exec(code, names)
        printed = capsys.readouterr().out
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert not shown or doctest.OutputChecker().check_output(shown, printed, flags), printed
    assert names
    for picture in pictures(page):
        if f'savefig("{picture}"' in "".join(code for code, _ in steps):
            with Image.open(picture) as made, Image.open(page.parent / picture) as in_manual:
                assert made.size == in_manual.size


@pytest.mark.parametrize("command", commands_left_to_the_tests())
def test_shell_commands_run(command, run):
    assert run(command)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_block_escapes_by_its_language(page):
    assert {language for language, _ in blocks(page)} <= {"python", "sh", "text"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md"])
def test_links_into_the_manual_lead_to_headings(name):
    """Sphinx checks those within the manual."""
    links = re.findall(r"\]\((docs/[^)#]+)#([^)]+)\)", (ROOT / name).read_text(encoding="utf-8"))
    assert links and [(file, anchor) for file, anchor in links if anchor not in anchors(ROOT / file)] == []


def test_every_picture_is_made_by_a_page_or_an_example():
    code = "".join(text for page in PAGES for text in blocks(page, "python"))
    code += "".join(path.read_text(encoding="utf-8") for path in (ROOT / "examples").glob("*.py"))
    shown = {page.parent / picture for page in PAGES for picture in pictures(page)}
    assert shown == set((ROOT / "docs").glob("*.png"))
    assert [path.name for path in shown if f'"{path.name}"' not in code] == []


def test_the_first_example_finds_the_planted_clusters(run):
    printed = run("python examples/first_clustering.py --rows 5000")
    assert "found 7 clusters" in printed
    assert float(re.search(r"adjusted Rand index: (\S+)", printed)[1]) > 0.98
    with Image.open("first_clustering.png") as made, Image.open(ROOT / "docs" / "first_clustering.png") as shown:
        assert made.size == shown.size


def test_the_first_example_also_runs_without_matplotlib(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "matplotlib", None)
        assert 'pip install ".[plot]"' in run("python examples/first_clustering.py --rows 300")


def test_each_density_wins_on_the_data_that_suits_it(run):
    means = [float(mean) for mean in re.findall(r"mean (\S+),", run("python examples/decision_graph.py"))]
    assert means[0] < means[1] > 0.95 and 0.95 < means[2] > means[3]
    assert Path("decision_graph.png").exists()


def test_the_indices_choose_k_for_a_csv_file(run, capsys):
    table = pd.DataFrame({"a": [0.5, 0.6, 0.7, 5.5, 5.6, 5.7], "b": [100, 120, 110, 900, 920, 910], "name": "x"})
    table.to_csv("table.csv", index=False, sep=";", decimal=",")
    command = "python examples/choose_k.py table.csv --max-clusters 3 --separator ; --decimal ,"
    assert "silhouette chooses 2 clusters" in run(f"{command} --columns a b")
    with pytest.raises(SystemExit):
        run(command)
    assert "['name'] are not numeric" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        run("python examples/choose_k.py table.csv")
    assert "more fields than its header" in capsys.readouterr().err
