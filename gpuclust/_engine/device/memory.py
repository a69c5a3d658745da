"""The memory of one device: the budget for work space, and the refusal of what cannot fit."""

from __future__ import annotations

from abc import ABC, abstractmethod

from gpuclust import _config

ALWAYS_FITS = 2**26
"""An allocation of up to this many bytes is not checked, since asking the system for free memory is slow."""


class Memory(ABC):
    name: str
    block_bytes: int
    """Whole-array steps run best on temporaries of about this size."""
    table_bytes: int | None = None
    """Unless the user sets a budget, ``table_room`` gives no more than this."""

    @abstractmethod
    def total_memory(self) -> int: ...

    @abstractmethod
    def has_room(self, n_bytes: int) -> bool: ...

    def budget(self) -> int:
        """Bytes of work space. It never depends on free memory, so that results are repeatable."""
        return _config.current().memory or self.total_memory() // 8

    def table_room(self, share: float) -> int:
        """This share of the budget, for distances that could be measured again. Only a set budget lifts the cap."""
        room = int(self.budget() * share)
        return room if _config.current().memory else min(room, self.table_bytes or room)

    def block_length(self, bytes_each: int) -> int:
        """How many entries to handle at a time when each needs this much work space."""
        return max(1, min(self.block_bytes, self.budget() // 16) // max(bytes_each, 1))

    def require(self, n_bytes: int, what: str, way_out: str) -> None:
        """Refuses an allocation that cannot succeed, before any work is done for it."""
        if n_bytes > ALWAYS_FITS and not self.has_room(n_bytes):
            raise MemoryError(f"{what} needs {n_bytes / 2**30:.1f} GiB, more than the {self.name} has free. {way_out}")

    def require_copy(self, n_bytes: int) -> None:
        """Refuses a working copy of the input that cannot fit."""
        self.require(n_bytes, "A working copy of the input", "Pass fewer rows, or C-ordered float32 ones.")
