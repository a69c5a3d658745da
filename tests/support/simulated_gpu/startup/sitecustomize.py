"""Python runs this file first in each process that has its folder on PYTHONPATH, such as a Dask worker."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[4]))

from tests.support.simulated_gpu import activate

activate()
