"""New processes that import the library and make one call on iris: with empty compiler caches, and with full ones."""

import os
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import gpuclust
from benchmarks import inputs
from benchmarks.harness import Job, extra_within
from benchmarks.reference import require

ROOT = Path(gpuclust.__file__).parents[1]
SCRIPT = """
import {arrays}, {library}
X = {arrays}.asarray({rows})
print(({call}).tolist())
"""
CALLS = {
    "DensityPeaks": "gpuclust.DensityPeaks().fit_predict(X)",
    "DensityPeaks, Gaussian": "gpuclust.DensityPeaks(3, density='gaussian').fit_predict(X)",
    "KMeans": "gpuclust.KMeans(3, random_state=0).fit_predict(X)",
    "KMedoids": "gpuclust.KMedoids(3).fit_predict(X)",
    "AgglomerativeClustering": "gpuclust.AgglomerativeClustering(3).fit_predict(X)",
    "DivisiveClustering": "gpuclust.DivisiveClustering(3).fit_predict(X)",
    "DBSCAN": "gpuclust.DBSCAN().fit_predict(X)",
    "OPTICS": "gpuclust.OPTICS().fit_predict(X)",
    "HDBSCAN": "gpuclust.HDBSCAN().fit_predict(X)",
    "silhouette": "gpuclust.metrics.silhouette_samples(X, X[:, 2] > 2.5)",
}


def _in_a_new_process(script, *, cold):
    """Returns what the script prints. A cold process starts with empty caches."""
    with tempfile.TemporaryDirectory() as folder:
        settings = {"PYTHONPATH": str(ROOT), "MPLBACKEND": "agg"}
        if cold:
            settings |= {"NUMBA_CACHE_DIR": folder, "CUPY_CACHE_DIR": folder}
        process = subprocess.run(
            [sys.executable, "-"], input=script, cwd=folder, env=os.environ | settings, capture_output=True, text=True
        )
    if process.returncode:
        raise RuntimeError(f"exit status {process.returncode}: {process.stderr[-150:]}")
    return process.stdout.strip()


def _call(call, data, *, library="gpuclust", cold=False):
    arrays = "cupy" if data.device.is_gpu else "numpy"
    script = SCRIPT.format(arrays=arrays, library=library, rows=data.host_X.tolist(), call=call)
    return _in_a_new_process(script, cold=cold)


def _check(call, data, printed):
    expected = eval(call, {"gpuclust": gpuclust, "X": data.X})
    require(printed == str(expected.tolist()), "the new process found another result than this one")


def _first_pages(data, *, cold=False):
    text = "".join((ROOT / page).read_text(encoding="utf-8") for page in ("README.md", "docs/getting-started.md"))
    return _in_a_new_process("\n".join(re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)), cold=cold)


def _cold_job(name, data, run, check, seconds):
    """The target limits the time of compiling, which is what a cold process takes more than a later one."""
    later = {"a later process": run}
    return Job(
        name, data, partial(run, cold=True), check, extra_within(seconds), {}, later, once=True, in_process=False
    )


def everywhere(device):
    data = inputs.iris(device)
    for name, call in CALLS.items():
        yield _cold_job(f"first call, {name}", data, partial(_call, call), partial(_check, call), 5)
    if device.is_gpu:
        return

    def check_pages(data, printed):
        require(printed == _first_pages(data), "a later process printed something else")

    yield _cold_job("first call, README and first page", data, _first_pages, check_pages, 15)
    ours = CALLS["DensityPeaks"]
    peers = {"sklearn KMeans": partial(_call, "sklearn.cluster.KMeans(3).fit_predict(X)", library="sklearn.cluster")}
    later_fit = partial(_call, ours)
    yield Job("import and later fit", data, later_fit, partial(_check, ours), extra_within(2), peers, in_process=False)
