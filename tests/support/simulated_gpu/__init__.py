"""A GPU in software, under the real CuPy and the real NVRTC.

Every kernel, gpuclust's and CuPy's own, runs as the PTX that a card would get, one warp at a time. ``docs/testing.md``
says how to use it, what it shows and what only a card can show.

``loader.py`` puts the functions of ``device.cpp`` in the place of CUDA's. When CuPy loads a kernel, ``syntax.py`` reads
its PTX, ``ptx.py`` translates it and ``program.py`` lays it out. ``scheduler.h`` then runs it, with the instructions of
``arithmetic.h``, ``memory.h`` and ``collectives.h``. ``libraries.py`` stands in for the machine code that CuPy ships.
"""

import importlib.machinery
import os
import sys
from pathlib import Path

_STARTUP = Path(__file__).parent / "startup"


def activate() -> None:
    """Puts the simulated GPU under CuPy, in this process and in the Python processes that it starts.

    Nothing is built or loaded until CuPy is imported.
    """
    if is_active():
        return
    if "cupy" in sys.modules:
        raise RuntimeError("The simulated GPU must be activated before CuPy is imported.")
    sys.meta_path.insert(0, _CupyFinder())
    paths = [str(_STARTUP), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(filter(None, paths)))


def is_active() -> bool:
    return any(isinstance(finder, _CupyFinder) for finder in sys.meta_path)


class _CupyFinder:
    """Finds CuPy as usual, and wraps its import in the two steps that replace the card."""

    def find_spec(self, name, path=None, target=None):
        spec = importlib.machinery.PathFinder.find_spec(name) if name == "cupy" else None
        if spec is None:
            return None
        import_cupy = spec.loader.exec_module

        def import_over_the_simulator(cupy):
            from tests.support.simulated_gpu import compiler, libraries, loader

            loader.replace_cuda()
            import_cupy(cupy)
            libraries.adapt(cupy)
            compiler.adapt(cupy.cuda.compiler)

        spec.loader.exec_module = import_over_the_simulator
        return spec
