"""The examples give the CPU's labels on the CUDA path."""

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpuclust
from tests.support import datasets
from tests.support.examples import load_example, run_example


def test_the_first_example(gpu):
    example = load_example("first_clustering.py")
    names = example["main"].__globals__
    models = []
    names["save_picture"] = lambda X, model, path: models.append(model)
    run_example(example, "--rows", 2000)
    names["gpu_module"] = lambda: None
    run_example(example, "--rows", 2000)
    on_gpu, on_cpu = models
    assert on_gpu.n_clusters_ == 7
    assert_array_equal(on_gpu.labels_.get(), on_cpu.labels_)


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("source", "n_rows"),
    [("generated", 200), ("credit", 300), pytest.param("credit", None, marks=pytest.mark.needs_card("4,454 rows"))],
)
def test_customer_segments(gpu, monkeypatch, tmp_path, source, n_rows):
    arguments = ["--rows", n_rows]
    if source == "credit":
        path = datasets.ROOT / "real" / "credit.csv.gz"
        if not path.exists():
            pytest.skip("the credit data is absent; set GPUCLUST_TEST_DATA to the folder that holds it")
        arguments = [tmp_path / "credit.csv"]
        pd.read_csv(path, nrows=n_rows).to_csv(arguments[0], index=False)

    select = gpuclust.select_n_clusters
    selections = []

    def select_and_keep(*args, **keywords):
        selections.append(select(*args, **keywords))
        return selections[-1]

    monkeypatch.setattr(gpuclust, "select_n_clusters", select_and_keep)
    run_example("customer_segments.py", *arguments)
    monkeypatch.delattr("gpuclust._engine.sweep.cpu.runner.CpuRunner")  # so that nothing can fall back to the CPU
    with gpuclust.config_context(device="cuda"):
        run_example("customer_segments.py", *arguments)
    on_cpu, on_gpu = selections
    assert_array_equal(on_gpu.estimator.labels_, on_cpu.estimator.labels_)
