"""What each GPU job asks of a card, counted on the simulated GPU at a size that it can run. Nothing here is timed."""

import math
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

from gpuclust._engine.device import costs
from gpuclust._engine.device.cuda import pacing
from tests.support.simulated_gpu import native
from tests.support.simulated_gpu.profile import profile

PAIR_WORK = 2e8
"""Pairs times (features + 4) in a job of the default size, which the simulator gets through in some seconds."""
FEWEST_ROWS = 1100
"""Just enough for wide rows to take the tensor cores."""
FEWEST_OBJECTS = 30
INSTRUCTION_LIMIT = 10**9
"""After this many, about a minute's worth, a job is given up."""

COLUMNS = ["job", "input", "launches", "waits", "copied MB", "warp instructions", "estimate, ms", "notes"]
HEADER = [
    "These are counts on a simulated GPU, for the first rows of each input. They are not measured times.",
    "The estimate is for an H100: the kernels, plus the launches, waits and copies. It is no speed (docs/testing.md).",
]


def default_rows(data):
    n_rows = max(int(round(math.sqrt(PAIR_WORK / (data.d + 4)), -2)), FEWEST_ROWS)
    if data.host_X.ndim == 3:  # uncertain objects, whose samples are compared
        return max(n_rows // data.host_X.shape[1], FEWEST_OBJECTS)
    return n_rows


@contextmanager
def at_a_cards_pace():
    """Cuts long jobs into launches as for a warm call on a quick card, and not by the simulator's own slow clock."""
    with (
        mock.patch.object(costs, "time", SimpleNamespace(monotonic=lambda: 0.0)),
        mock.patch.object(pacing, "FIRST_WORK", pacing.TRUSTED_WORK),
    ):
        yield


def count(job, n_rows=None):
    """The cells of the job's line, and whether it ran and gave the right result."""
    data = job.data.head(n_rows or default_rows(job.data))
    native.restart(instruction_limit=INSTRUCTION_LIMIT)
    try:
        data.load()
        with at_a_cards_pace(), profile() as report:
            result = job.ours(data)
        job.check(data, result)
    except Exception as error:
        message = " ".join(str(error).split())[:200]
        return [job.name, data.title, *"-----", f"FAILED: {type(error).__name__}: {message}"], False
    finally:
        native.restart()
    busiest = max(report.kernels, key=lambda name: report.kernels[name].seconds, default="no kernel")
    cells = [
        f"{report.totals['launches']:,}",
        f"{report.totals['waits']:,}",
        f"{report.copied_bytes / 1e6:.2f}",
        f"{report.instructions:,}",
        f"{1e3 * report.device_seconds:.2f} + {1e3 * report.host_seconds:.2f}",
    ]
    return [job.name, data.title, *cells, f"most in {busiest}"], True
