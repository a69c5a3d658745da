"""One module per topic. It joins a suite by defining a function of that name, which takes the device and yields jobs.

- `targets`: the speed and memory targets, on blobs.
- `untuned`: the same calls on data and metrics that they were not tuned for, where the target is 2x.
- `everywhere`: small calls, memory under a budget, growth with the rows, and start-up.
- `grid`: every call across sizes, widths, precisions, metrics and kinds of data.
- `workers`: Dask workers on this machine.
"""

import importlib
import pkgutil

SUITES = ["targets", "untuned", "everywhere", "grid", "workers"]


def collect(suite, device):
    for topic in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{topic.name}")
        if hasattr(module, suite):
            yield from getattr(module, suite)(device)


def with_metric(name, metric, options):
    if metric == "euclidean":
        return name
    return " ".join([f"{name}, {metric}", *(f"{key}={value}" for key, value in options.items())])
