"""Jobs, their targets, and how one is checked and timed. A quantity that was not measured is NaN."""

import math
import re
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import gpuclust
from benchmarks.inputs import Input

Call = Callable[[Input], Any]

REPEAT_SECONDS = 1.0  # a call is not repeated again once its warm runs have taken this long
COMPILING = re.compile("fast_hdbscan|flashlib|jax|keops|torch", re.IGNORECASE)  # peers whose first call is slow
REHEARSAL_ROWS = 20_000  # enough to compile the code that a large input runs


@dataclass(frozen=True)
class Target:
    text: str
    max_seconds: Callable[[float], float] = lambda rival_seconds: math.inf
    max_bytes: float | None = None


def speedup(factor):
    """At least `factor` times as fast as the fastest rival."""
    return Target(f"{factor:g}x", lambda rival_seconds: rival_seconds / factor)


def cost_within(factor):
    """At most `factor` times as slow as the fastest rival."""
    return Target(f"1/{factor:g}x", lambda rival_seconds: rival_seconds * factor)


def extra_within(seconds):
    """At most `seconds` slower than the fastest rival."""
    return Target(f"+{seconds:g} s", lambda rival_seconds: rival_seconds + seconds)


def memory_within(megabytes):
    return Target(f"{megabytes:,} MB", max_bytes=megabytes * 1e6)


@dataclass(frozen=True)
class Job:
    """One public call on one input.

    `ours` and every rival take the input. `check` takes the input and our result, and raises if that is wrong.
    The rivals are the `peers`, from other libraries, and the `baselines`, which are other calls of our own.
    A job that is slow by design runs `once`: one call is timed, measured and checked.
    """

    name: str
    data: Input
    ours: Call
    check: Callable[[Input, Any], None]
    target: Target | None = None
    peers: dict[str, Call] = field(default_factory=dict)
    baselines: dict[str, Call] = field(default_factory=dict)
    once: bool = False
    in_process: bool = True

    @property
    def title(self):
        return f"{self.name} {self.data.title}"


def small_call(job):
    """The job as a test of overhead: 5 ms on the CPU, or no longer than scikit-learn."""
    if job.data.device.is_gpu:
        return replace(job, target=None, peers={}, baselines={})
    peers = {name: peer for name, peer in job.peers.items() if name.startswith("sklearn")}
    target = Target("5 ms or 1x", lambda rival_seconds: rival_seconds if rival_seconds > 5e-3 else 5e-3)
    return replace(job, target=target, peers=peers, baselines={})


def on_a_budget(job):
    """The job as a test of memory: 500 MB at most under a budget of 256 MB."""

    def ours(data):
        with gpuclust.config_context(memory=256_000_000):
            return job.ours(data)

    name = f"{job.name}, 256 MB budget"
    once = not job.data.device.is_gpu
    return replace(job, name=name, ours=ours, target=memory_within(500), peers={}, baselines={}, once=once)


def growth(job, factor):
    """The job as a test of scaling: at most `factor` times its cost on a tenth of the rows."""
    tenth = job.data.head(job.data.n // 10)
    baselines = {"a tenth of the rows": lambda _: job.ours(tenth)}
    return replace(job, name=f"{job.name}, growth", target=cost_within(factor), peers={}, baselines=baselines)


@dataclass
class Outcome:
    job: Job
    seconds: float = math.nan
    peak_bytes: float = math.nan
    rivals: dict[str, float] = field(default_factory=dict)  # seconds
    notes: list[str] = field(default_factory=list)
    error: str = ""

    @property
    def fastest_rival(self):
        return min(self.rivals.items(), key=lambda item: item[1], default=("-", math.nan))

    @property
    def verdict(self):
        target = self.job.target
        if self.error:
            return self.error
        if target is None:
            return "no target"
        limits = [(self.seconds, target.max_seconds(self.fastest_rival[1]))]
        if target.max_bytes is not None:
            limits.append((self.peak_bytes, target.max_bytes))
        if any(math.isnan(value) or math.isnan(limit) for value, limit in limits):
            return "unknown"
        return "met" if all(value <= limit for value, limit in limits) else "MISSED"


def timed(device, call):
    """Wall time of one call, the work it left on the device included, and its result."""
    device.synchronize()
    start = time.perf_counter()
    result = call()
    device.synchronize()
    return time.perf_counter() - start, result


def best_time(device, call, repeats):
    times = []
    while len(times) < repeats and sum(times) < REPEAT_SECONDS:
        times.append(timed(device, call)[0])
    return min(times)


def run(job, repeats, with_peers=True, hurry=False):
    """Check and time a job. Whatever goes wrong, with us or with a peer, ends up in the outcome."""
    outcome = Outcome(job)
    try:
        _run_ours(outcome, repeats)
        for name, baseline in job.baselines.items():
            outcome.rivals[name] = _time_rival(baseline, job.data, repeats)
    except Exception as error:
        traceback.print_exc(limit=-6)
        outcome.error = "FAILED"
        outcome.notes.append(_describe(error))
        return outcome
    for name, peer in job.peers.items() if with_peers else ():
        try:
            outcome.rivals[name] = _time_rival(peer, job.data, repeats, hurry and not COMPILING.search(name))
        except ModuleNotFoundError as error:
            outcome.notes.append(f"{name}: {error.name} is not installed")
        except Exception as error:
            outcome.notes.append(f"{name} failed: {_describe(error)}")
    return outcome


def profile(job):
    """Lines that say where one warm call of ours spends its time."""
    try:
        _warm_up(job)
        return job.data.device.profile(partial(job.ours, job.data))
    except Exception as error:
        return [f"no profile: {_describe(error)}"]


def _warm_up(job):
    job.data.load()
    job.data.device.release_memory()
    if not job.once:
        job.ours(job.data)
    elif job.data.n > REHEARSAL_ROWS:
        job.ours(job.data.head(REHEARSAL_ROWS))


def _run_ours(outcome, repeats):
    job = outcome.job
    device = job.data.device
    call = partial(job.ours, job.data)
    _warm_up(job)
    peak_bytes, (outcome.seconds, result) = device.peak_memory(lambda: timed(device, call))
    if job.in_process:
        outcome.peak_bytes = peak_bytes
    try:
        job.check(job.data, result)
    except AssertionError as error:
        outcome.error = "WRONG"
        outcome.notes.append(_describe(error))
    del result
    if not job.once:
        outcome.seconds = best_time(device, call, repeats)


def _time_rival(rival, data, repeats, hurry=False):
    call = partial(rival, data)
    data.device.release_memory()
    # The first call compiles, so it is rarely the best; but a slow peer gets only one more, and noise must not hurt it.
    first = timed(data.device, call)[0]
    return first if hurry and first > REPEAT_SECONDS / 2 else min(first, best_time(data.device, call, repeats))


def _describe(error):
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
