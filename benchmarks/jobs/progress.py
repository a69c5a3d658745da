"""Calls with a progress bar, against the same calls without one."""

import contextlib
import io

import gpuclust
from benchmarks import inputs
from benchmarks.harness import Job, cost_within
from benchmarks.reference import require

CALLS = {
    "silhouette": lambda data: gpuclust.metrics.silhouette_score(data.X, data.labels),
    "Ward": lambda data: float(gpuclust.hierarchy.linkage(data.X, "ward")[:, 2].sum()),
    "PAM": lambda data: gpuclust.KMedoids(10).fit(data.X).inertia_,
}


def everywhere(device):
    data = inputs.blobs(device, 500_000 if device.is_gpu else 60_000, 16)
    for name, call in CALLS.items():

        def shown(data, call=call):
            with gpuclust.config_context(progress=True), contextlib.redirect_stderr(io.StringIO()):
                return call(data)

        def check(data, result, call=call):
            require(result == call(data), "the bar changed the result")

        yield Job(f"{name} with progress", data, shown, check, cost_within(1.02), baselines={"silent": call})
