"""How much of the current card's memory gpuclust can get, whichever allocator CuPy has been given."""

from __future__ import annotations

import cupy


def pool_limit() -> int | None:
    """The most bytes that CuPy's pool may hold, if the user has set a limit."""
    pool = _pool_in_use()
    return None if pool is None else pool.get_limit() or None


def has_room(n_bytes: int) -> bool:
    """Whether so many more bytes can be allocated."""
    pool = _pool_in_use()
    pooled = 0
    if pool is not None:
        if 0 < pool.get_limit() < pool.used_bytes() + n_bytes:
            return False
        pooled = pool.free_bytes()
    # The pool is asked first, because asking the driver is slow.
    if n_bytes <= pooled or n_bytes <= pooled + cupy.cuda.runtime.memGetInfo()[0]:
        return True
    # The driver counts what another allocator holds as taken, such as the whole of RMM's pool. Only that allocator
    # knows how much of it is free, and the one question that every allocator answers is an allocation.
    return pool is not cupy.get_default_memory_pool() and _can_allocate(n_bytes)


def _pool_in_use() -> cupy.cuda.MemoryPool | None:
    owner = getattr(cupy.cuda.get_allocator(), "__self__", None)
    return owner if isinstance(owner, cupy.cuda.MemoryPool) else None


def _can_allocate(n_bytes: int) -> bool:
    try:
        cupy.cuda.alloc(n_bytes)
    except (MemoryError, RuntimeError):  # the driver's refusal and PyTorch's are RuntimeErrors
        return False
    return True
