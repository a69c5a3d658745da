"""The cache of compiled kernels: it follows edits, and nothing that happens to it fails a call."""

import errno
import importlib
import os
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from gpuclust._engine.device.cpu import cache

SOURCE = '''
from gpuclust._engine.device.cpu.jit import inline, kernel

STEP = 1

@inline
def helper(value):
    """A docstring."""
    return value + STEP

@inline
def unrelated(value):
    return value - 5

@kernel
def entry(value):
    return helper(value)
'''


class Library:
    """A module with one kernel, which can be edited and then loaded as a new process would load it."""

    def __init__(self, folder, monkeypatch):
        self.path = folder / "edited_kernels.py"
        self.cache = folder / "cache" / "gpuclust"
        self.n_compiled = 0
        store = cache.Entry.store

        def counted(entry, compiled):
            self.n_compiled += 1
            store(entry, compiled)

        monkeypatch.setattr(cache.Entry, "store", counted)
        monkeypatch.setattr(numba.config, "CACHE_DIR", str(folder / "cache"))
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        monkeypatch.syspath_prepend(folder)

    def call(self, source=SOURCE):
        self.path.write_text(source)
        importlib.invalidate_caches()
        try:
            return importlib.import_module(self.path.stem).entry(10)
        finally:
            del sys.modules[self.path.stem]


@pytest.fixture
def library(tmp_path, monkeypatch):
    return Library(tmp_path, monkeypatch)


@pytest.mark.parametrize(("old", "new"), [("A docstring", "Other words"), ("- 5", "- 6"), ("STEP = 1", "\n\nSTEP = 1")])
def test_an_edit_that_the_kernel_cannot_see_compiles_nothing(library, old, new):
    assert library.call() == library.call(SOURCE.replace(old, new)) == 11
    assert library.n_compiled == 1


@pytest.mark.parametrize(("old", "new", "expected"), [("STEP = 1", "STEP = 2", 12), ("+ STEP", "- STEP", 9)])
def test_an_edit_to_a_helper_or_a_constant_replaces_the_entry(library, old, new, expected):
    assert library.call() == 11
    assert library.call(SOURCE.replace(old, new)) == expected
    assert len(list(library.cache.iterdir())) == 1


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data[:999] + bytes(99) + data[1098:]],
    ids=["empty", "cut", "overwritten"],
)
def test_a_damaged_entry_is_compiled_again_and_mended(library, damage):
    library.call()
    (path,) = library.cache.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert library.call() == library.call() == 11
    assert library.n_compiled == 2


def test_a_full_disk_costs_only_time(library, monkeypatch):
    def no_room(path, data):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", no_room)
    assert library.call() == 11
    assert not list(library.cache.iterdir())


def test_an_entry_that_nothing_loads_is_removed(library):
    library.cache.mkdir(parents=True)
    forgotten = library.cache / "gone-0-0.bin"
    forgotten.touch()
    os.utime(forgotten, (0, 0))
    library.call()
    assert not forgotten.exists()


def test_another_processor_gets_an_entry_of_its_own(library, monkeypatch):
    library.call()
    codegen = type(cache.cpu_target.target_context.codegen())
    monkeypatch.setattr(codegen, "magic_tuple", lambda _: ("triple", "the same name", "+other features"))
    assert library.call() == 11
    assert len(list(library.cache.iterdir())) == 2


def test_a_fit_on_a_thread_outlasts_the_main_thread():
    code = """
import threading, numpy as np, gpuclust

def fit():
    threading.main_thread().join()
    X = np.random.default_rng(0).normal(size=(30_000, 2))
    labels = gpuclust.KMeans(40, random_state=0, n_jobs=2).fit(X).labels_
    print(len(set(labels)), gpuclust.distance.nearest_neighbors(X, n_neighbors=3, n_jobs=2)[1].shape)

threading.Thread(target=fit).start()
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert result.stdout.strip() == "40 (30000, 3)", result.stderr
