"""Running a peer that is written in R."""

import shutil
import subprocess
import tempfile
from functools import cache

import numpy as np

FINISHED = "the script has finished"


@cache
def _session():
    """One process runs all scripts, so that a repeated call pays neither for R's start nor for loading a package."""
    if not shutil.which("R"):
        raise ModuleNotFoundError(name="R")
    return subprocess.Popen(["R", "--no-echo", "--vanilla"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def run_r(script, X):
    """Runs a script in which `x` is the matrix X."""
    session = _session()
    with tempfile.NamedTemporaryFile() as file:
        X.T.astype(np.float64).tofile(file.name)
        reading = f"x <- matrix(readBin({file.name!r}, 'double', {X.size}), {len(X)})"
        print(f"local({{ {reading}; {script}; cat('{FINISHED}\\n') }})", file=session.stdin, flush=True)
        if not any(FINISHED in line for line in session.stdout):
            _session.cache_clear()
            raise RuntimeError("R stopped with an error, which it has printed")
