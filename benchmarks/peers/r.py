"""Running a peer that is written in R."""

import shutil
import subprocess
import tempfile

import numpy as np


def run_r(script, X):
    """Runs a script in which `x` is the matrix X. Its time includes R's start, which is a fraction of a second."""
    if not shutil.which("Rscript"):
        raise ModuleNotFoundError(name="Rscript")
    with tempfile.NamedTemporaryFile() as file:
        X.T.astype(np.float64).tofile(file.name)
        reading = f"x <- matrix(readBin(commandArgs(TRUE), 'double', {X.size}), {len(X)})"
        subprocess.run(["Rscript", "-e", f"{reading}; {script}", file.name], check=True)
