"""Every public call that reads a table goes through the one wrapper."""

import inspect

import pytest

import gpuclust
from gpuclust import distance, hierarchy, metrics, uncertain

METHODS = ("cut", "dbscan_clustering", "fit", "fit_transform", "predict", "score", "transform")
EXPORTED = {
    name: getattr(package, name)
    for package in (gpuclust, distance, hierarchy, metrics, uncertain)
    for name in package.__all__
}
FUNCTIONS = [name for name, value in EXPORTED.items() if inspect.isfunction(value) and name not in gpuclust.__all__]
ESTIMATORS = [name for name, value in EXPORTED.items() if hasattr(value, "fit")]


def is_wrapped(function):
    """scikit-learn puts a wrapper of its own around ``transform``."""
    if function.__code__.co_qualname == "public_call.<locals>.call":
        return True
    return hasattr(function, "__wrapped__") and is_wrapped(function.__wrapped__)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_is_wrapped(name):
    assert is_wrapped(EXPORTED[name])


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimators_methods_are_wrapped(name):
    methods = [getattr(EXPORTED[name], method) for method in METHODS if hasattr(EXPORTED[name], method)]
    assert [method.__name__ for method in methods if not is_wrapped(method)] == []
