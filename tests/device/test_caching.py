"""No cached attribute holds a lock that a forked child could inherit."""

import threading
from pathlib import Path

import gpuclust
from gpuclust._engine.device.caching import cached


class Slow:
    def __init__(self, wait):
        self.wait = wait

    @cached
    def value(self):
        return [self.wait()]


def test_an_attribute_is_computed_once_and_waits_for_no_other_thread():
    entered, released = threading.Event(), threading.Event()
    held = Slow(lambda: entered.set() or released.wait(30))
    thread = threading.Thread(target=lambda: held.value)
    thread.start()
    entered.wait(30)
    other = Slow(released.is_set)
    first = other.value
    released.set()
    thread.join()
    assert first == [False]
    assert other.value is first
    assert held.value == [True]


def test_the_library_does_not_use_the_cached_property_that_locks():
    sources = Path(gpuclust.__file__).parent.rglob("*.py")
    users = [path.name for path in sources if "cached_property" in path.read_text(encoding="utf-8")]
    assert users == ["caching.py"]  # Its docstring gives the reason.
