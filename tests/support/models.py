"""One model of each estimator for rows, and ways to look into a stored one."""

import io
import pickle

import numpy as np
import pytest

import gpuclust

MODELS = [
    gpuclust.AgglomerativeClustering(3, linkage="single"),
    gpuclust.DBSCAN(1.0),
    gpuclust.DensityPeaks(3, percent=10, halo=True),
    gpuclust.DivisiveClustering(3),
    gpuclust.HDBSCAN(store_centers="both"),
    gpuclust.KMeans(3, random_state=0),
    gpuclust.KMedoids(3, metric="seuclidean"),
    gpuclust.OPTICS(),
]
each_model = pytest.mark.parametrize("estimator", MODELS, ids=lambda model: type(model).__name__)


def fitted_arrays(model):
    return {name: value for name, value in vars(model).items() if name[-1] == "_" and isinstance(value, np.ndarray)}


def reopened(value):
    """Returns the value after a round trip, and the classes and functions that its pickle names besides NumPy's."""
    names = set()

    def restore(cls, format):
        names.add(cls.replace(":", ".") if isinstance(cls, str) else f"{cls.__module__}.{cls.__name__}")
        return gpuclust.storage.restore(cls, format)

    class Watchful(pickle.Unpickler):
        def find_class(self, module, name):
            if (module, name) == ("gpuclust.storage", "restore"):
                return restore
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    loaded = Watchful(io.BytesIO(pickle.dumps(value))).load()
    return loaded, {name for name in names if not name.startswith("numpy.")}
