"""A new process that imports the library and clusters iris: with empty compiler caches, and with full ones."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import gpuclust
from benchmarks import inputs
from benchmarks.harness import Job, extra_within
from benchmarks.reference import require

SCRIPT = """
import json, sys
import {arrays}
from {module} import {estimator}
X = {arrays}.asarray(json.load(sys.stdin))
print({estimator}(n_clusters=3).fit(X).labels_.tolist())
"""


def _fit_in_new_process(data, module="gpuclust", estimator="DensityPeaks", **environment):
    script = SCRIPT.format(arrays="cupy" if data.device.is_gpu else "numpy", module=module, estimator=estimator)
    process = subprocess.run(
        [sys.executable, "-c", script],
        input=str(data.host_X.tolist()),
        cwd=Path(gpuclust.__file__).parents[1],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    if process.returncode:
        raise RuntimeError(f"exit status {process.returncode}: {process.stderr[-150:]}")
    return process.stdout.strip()


def _first_fit(data):
    with tempfile.TemporaryDirectory() as folder:
        return _fit_in_new_process(data, NUMBA_CACHE_DIR=folder, CUPY_CACHE_DIR=folder)


def _check(data, printed):
    labels = gpuclust.DensityPeaks(n_clusters=3).fit(data.X).labels_
    require(printed == str(labels.tolist()), "the new process found other labels than this one")


def everywhere(device):
    data, cached = inputs.iris(device), {"a later process": _fit_in_new_process}
    yield Job(
        "import and first fit",
        data,
        _first_fit,
        _check,
        extra_within(15),
        baselines=cached,
        once=True,
        in_process=False,
    )
    if not device.is_gpu:
        peers = {"sklearn KMeans": lambda data: _fit_in_new_process(data, "sklearn.cluster", "KMeans")}
        yield Job("import and later fit", data, _fit_in_new_process, _check, extra_within(2), peers, in_process=False)
