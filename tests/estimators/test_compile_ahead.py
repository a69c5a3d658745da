"""``compile_ahead``, and the report of the processor."""

import numpy as np

import gpuclust
from gpuclust._engine.device.cpu import jit, processor


def test_nothing_is_left_to_compile_for_the_estimators_named(monkeypatch):
    estimator = gpuclust.KMeans(random_state=0)
    gpuclust.compile_ahead([estimator], n_features=[2], dtypes=["float32"])
    assert not hasattr(estimator, "labels_")

    requested = []
    instance = jit._instance
    monkeypatch.setattr(jit, "_instance", lambda *args: requested.append(args[0]) or instance(*args))
    for n_rows in 40, 9000:
        X = np.random.default_rng(0).random((n_rows, 2), np.float32)
        gpuclust.metrics.silhouette_score(X, estimator.fit(X).predict(X))
    assert requested == []


def test_a_processor_without_fma_is_named_as_slow(monkeypatch, capsys):
    codegen = type(processor.cpu_target.target_context.codegen())
    for triple, features, is_slow in [("x86_64", "+avx,-fma", True), ("x86_64", "+fma", False), ("aarch64", "", False)]:
        monkeypatch.setattr(codegen, "magic_tuple", lambda _, found=(triple, "name", features): found)
        gpuclust.show_versions()
        assert ("25 times slower" in capsys.readouterr().out) == is_slow
