"""Optional libraries, whose tests are skipped without them."""

import importlib
import os

import pytest


def library_named(name):
    """In CI a missing library is an error, because CI must not pass by skipping."""
    return importlib.import_module(name) if os.environ.get("CI") else pytest.importorskip(name)
