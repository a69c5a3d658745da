"""How much memory this process may use: the machine's, or less under a container's or the shell's limit."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import psutil

from gpuclust._engine.device.memory import Memory

ROOT = Path("/")


class _Group(NamedTuple):
    """A Linux control group with a limit. Beyond it the process is killed, and sees no ``MemoryError``."""

    limit: int
    usage: Path
    prefix: str  # of the statistics that include the groups below

    def free(self) -> int:
        """Cached files count as used, but give way."""
        stats = dict(map(str.split, self.usage.with_name("memory.stat").read_text().splitlines()))
        cached = sum(int(stats.get(self.prefix + name, 0)) for name in ("active_file", "inactive_file"))
        return self.limit - int(self.usage.read_text()) + cached


# By the controller that names the process's group: the folder, the limit, the usage and the prefix.
_VERSIONS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", ""),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


class HostMemory(Memory):
    name = "machine"
    block_bytes = 2**22
    table_bytes = 2**30

    def total_memory(self) -> int:
        return min([_machine_total(), *(group.limit for group in _groups()), *(limit for limit, _ in _limits())])

    def has_room(self, n_bytes: int) -> bool:
        return n_bytes <= free_memory()


HOST = HostMemory()


def aligned(count: int, dtype: Any, make: Any = np.zeros) -> np.ndarray:
    """Returns a vector that starts on a cache line and shares none with another array. ``make`` allocates it."""
    size = count * np.dtype(dtype).itemsize
    HOST.require_copy(size)
    block = make(size + 128, np.uint8)
    skip = -block.ctypes.data % 64
    return block[skip : skip + size].view(dtype)


def free_memory() -> int:
    used = psutil.Process().memory_info()
    under_limits = (limit - getattr(used, field) for limit, field in _limits())
    return min([psutil.virtual_memory().available, *(group.free() for group in _groups()), *under_limits])


@cache
def _machine_total() -> int:
    return psutil.virtual_memory().total


@cache
def _groups() -> list[_Group]:
    """Returns the process's own control group and those above it. A container may show only the top of that path."""
    groups = []
    for line in _text(ROOT / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        for controller in _VERSIONS.keys() & controllers.split(","):
            mount, limit_file, usage_file, prefix = _VERSIONS[controller]
            own = PurePosixPath(name.lstrip("/"))
            for folder in (ROOT / mount / part for part in (own, *own.parents)):
                limit = _text(folder / limit_file).strip()
                if limit.isdigit() and int(limit) < _machine_total():
                    groups.append(_Group(int(limit), folder / usage_file, prefix))
    return groups


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def _limits() -> Iterator[tuple[int, str]]:
    """``ulimit -v`` and ``-d``, which only Linux enforces, each with psutil's name for what it counts."""
    if psutil.LINUX:
        import resource

        for kind, field in (resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data"):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield limit, field
