"""Runs a command with the simulated GPU:  python -m tests.support.simulated_gpu python script.py"""

import os
import sys

from tests.support.simulated_gpu import activate

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    activate()
    os.execvp(sys.argv[1], sys.argv[1:])
