"""What the import contracts of ``pyproject.toml`` cannot say."""

import graphlib
import re
from pathlib import Path

import pytest


def test_no_modules_import_each_other_in_a_circle():
    grimp = pytest.importorskip("grimp", reason="it comes with the ci extra")
    graph = grimp.build_graph("gpuclust", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)  # A circle raises CycleError.


def test_tests_import_neither_each_other_nor_the_benchmarks():
    forbidden = re.compile(r"^\s*(from|import) (benchmarks|tests\.(\w+\.)?(test_|conftest))", re.MULTILINE)
    files = Path(__file__).parents[1].rglob("*.py")
    assert [path.name for path in files if forbidden.search(path.read_text(encoding="utf-8"))] == []
