"""Runs the programs of ``examples/`` in the test's own process, which saves importing everything again."""

import io
import runpy
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

EXAMPLES = Path(__file__).parents[2] / "examples"


def load_example(name):
    """Returns the names that the example defines, without running it."""
    return runpy.run_path(str(EXAMPLES / name))


def run_example(example, *arguments):
    """Runs an example, given by its file name or as loaded, with this command line. Returns what it printed."""
    if isinstance(example, str):
        example = load_example(example)
    command_line = [example["__file__"], *map(str, arguments)]
    with mock.patch("sys.argv", command_line), redirect_stdout(io.StringIO()) as printed:
        example["main"]()
    return printed.getvalue()
