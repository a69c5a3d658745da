"""Settings, and living beside other code: imports and pickles."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuclust
from gpuclust import _config
from tests.support.datasets import blobs

X = blobs(3000, 2, dtype=np.float32)[0]


def test_a_context_overrides_only_its_own_settings_and_thread():
    with gpuclust.config_context(memory=10**6), gpuclust.config_context(n_threads=3):
        assert _config.current() == _config.Config(n_threads=3, memory=10**6)
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(_config.current).result() == _config.Config()
    assert _config.current() == _config.Config()


def test_set_config_reaches_every_thread(monkeypatch):
    monkeypatch.setattr(_config, "_defaults", _config.Config())
    gpuclust.set_config(memory=1e9)
    gpuclust.set_config(n_threads=1)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(_config.current).result() == _config.Config(n_threads=1, memory=10**9)


@pytest.mark.parametrize(
    "settings", [{"n_threads": 0}, {"n_threads": 1.5}, {"memory": 256}, {"memory": "1G"}, {"gpu": 1}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        gpuclust.set_config(**settings)


def test_show_versions_names_the_dependencies(capsys):
    gpuclust.show_versions()
    printed = capsys.readouterr().out
    assert (
        f"gpuclust: {gpuclust.__version__}" in printed and f"numpy: {np.__version__}" in printed and "cupy" in printed
    )


def test_importing_loads_no_heavy_optional_package():
    heavy = {"cupy", "numba", "matplotlib", "dask", "torch", "jax"}
    code = f"import sys, gpuclust; print(sorted({heavy} & set(sys.modules)))"
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=root).strip() == "[]"


def test_a_pickle_holds_only_host_arrays_and_predicts_on_any_device(backend):
    model = gpuclust.DensityPeaks(3, halo=True).fit(backend.asarray(X[:200]), sample_weight=np.arange(200) % 3)
    stored = pickle.dumps(model)
    assert b"cupy" not in stored and b"array_api_strict" not in stored and b"gpuclust._" not in stored
    loaded, expected = pickle.loads(stored), backend.to_host(model.predict(backend.asarray(X)))
    assert_array_equal(loaded.predict(X), expected)
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(backend.to_host(loaded.predict(backend.asarray(X))), expected)
    assert_array_equal(loaded.cut(2, inplace=True), backend.to_host(model.cut(2)))
