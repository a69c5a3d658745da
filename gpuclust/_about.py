"""A report of the installation."""

from __future__ import annotations

import platform
from importlib import metadata

from gpuclust._config import n_threads
from gpuclust._version import __version__

_PACKAGES = ("numpy", "scipy", "numba", "llvmlite", "scikit-learn", "array-api-compat", "narwhals")


def show_versions() -> None:
    """Print the versions, processor and GPUs that gpuclust would use. Add the output to a bug report.

    Examples
    --------
    >>> import gpuclust
    >>> gpuclust.show_versions()  # doctest: +ELLIPSIS +NORMALIZE_WHITESPACE
    gpuclust: ...
    threads: ...
    processor: ...
    cupy: ...
    """
    from gpuclust._engine.device.cpu import processor  # This loads Numba.

    lines = {"gpuclust": __version__, "python": platform.python_version(), "platform": platform.platform()}
    lines |= {name: metadata.version(name) for name in _PACKAGES}
    lines |= {"threads": str(n_threads()), "processor": processor.description()} | _gpu_lines()
    print("\n".join(f"{name:>16}: {value}" for name, value in lines.items()))


def _gpu_lines() -> dict[str, str]:
    try:
        import cupy
    except ImportError:
        return {"cupy": "not installed"}
    lines = {"cupy": cupy.__version__}
    if not cupy.cuda.is_available():
        return lines | {"gpu": "none found"}
    lines["nvrtc"] = ".".join(map(str, cupy.cuda.nvrtc.getVersion()))
    for device in range(cupy.cuda.runtime.getDeviceCount()):
        card = cupy.cuda.runtime.getDeviceProperties(device)
        memory = card["totalGlobalMem"] / 2**30
        lines[f"gpu {device}"] = f"{card['name'].decode()}, sm_{card['major']}{card['minor']}, {memory:.0f} GiB"
    return lines
