"""The cache of compiled kernels on disk. It only saves time: whatever goes wrong with it, the kernel is compiled again.

An entry is named ``<kernel>-<content>-<slot>.bin``. The content digests the code, the compiler and the processor, and
decides whether the entry may be used. The slot digests the installation and the types of the arguments, so that an
entry replaces the one that an earlier version left for the same purpose.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.misc.appdirs import user_cache_dir

from gpuclust._engine.device.cpu.fingerprint import fingerprint
from gpuclust._engine.device.cpu.lanes import LANES

UNUSED_SECONDS = 60 * 24 * 3600
"""An entry that nothing has loaded for this long is removed, since its kernel may no longer exist."""

_INSTALLATION = Path(__file__).parent
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def folders() -> list[Path]:
    """Returns where entries are looked for. A new entry goes to the first folder that takes it."""
    chosen = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    if chosen:
        return [Path(chosen) / "gpuclust"]
    return [_INSTALLATION / "__pycache__" / "kernels", Path(user_cache_dir("gpuclust", appauthor=False))]


class Entry:
    """The place in the cache of one kernel, compiled for one signature."""

    def __init__(self, function: Callable[..., Any], signature: tuple[Any, ...]) -> None:
        processor = cpu_target.target_context.codegen().magic_tuple(), LANES  # its name and its features
        compiler = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
        self.kernel = function.__name__
        self.content = _digest(fingerprint(function, signature), processor, compiler)
        self.slot = _digest(_INSTALLATION, function.__module__, signature, processor)

    def load(self) -> CompileResult | None:
        """Returns the compiled kernel, or None if there is no entry or only a damaged one."""
        for folder in folders():
            with suppress(OSError):
                for path in folder.glob(f"{self.kernel}-{self.content}-*.bin"):
                    stored = path.read_bytes()
                    checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
                    if hashlib.sha256(payload).digest() == checksum:
                        with suppress(OSError):
                            path.touch()
                        return _rebuilt(payload)
        return None

    def store(self, compiled: CompileResult) -> None:
        """Writes the entry, unless every folder is read-only or full."""
        with global_compiler_lock:
            payload = serialize.dumps(compiled._reduce())
        for folder in folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                self._remove_stale(folder)
                path = folder / f"{self.kernel}-{self.content}-{self.slot}.bin"
                _write_at_once(path, hashlib.sha256(payload).digest() + payload)
                return

    def _remove_stale(self, folder: Path) -> None:
        oldest_kept = time.time() - UNUSED_SECONDS
        for file in os.scandir(folder):
            is_replaced = file.name.startswith(f"{self.kernel}-") and file.name.endswith(f"-{self.slot}.bin")
            with suppress(OSError):  # Another process may have removed it first.
                if is_replaced or file.stat().st_mtime < oldest_kept:
                    os.unlink(file)


def _digest(*facts: Any) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:20]


def _rebuilt(payload: bytes) -> CompileResult:
    with global_compiler_lock:
        cpu_target.target_context.refresh()
        return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(payload))


def _write_at_once(path: Path, contents: bytes) -> None:
    """Writes under another name first, so that no process ever reads half an entry."""
    draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(contents)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
