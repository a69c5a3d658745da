"""Real sentence embeddings. ``python -m benchmarks.embeddings`` computes them ahead of a run.

The sentences are from the docstrings and comments of the installed packages, so they differ between installations.
"""

import os
import re
import sysconfig
from pathlib import Path

import numpy as np

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
COUNT, FEATURES = 50_000, 384
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "gpuclust" / "sentence-embeddings.npy"


def sentences():
    """The shortest distinct ones, which are the quickest to encode, in random order."""
    found = set()
    for folder in {sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")}:
        for path in Path(folder).rglob("*.py"):
            lines = re.findall(r'(?:"""\s*|# )([A-Z][a-z]+(?: [a-zA-Z,-]+){3,12})\.', path.read_text("utf-8", "ignore"))
            found.update(line.lower() for line in lines)
    if len(found) < COUNT:
        raise RuntimeError(f"The installed packages hold {len(found):,} sentences, and the benchmark needs {COUNT:,}.")
    return np.random.default_rng(0).permutation(sorted(found, key=lambda line: (len(line), line))[:COUNT]).tolist()


def load():
    if not CACHE.exists():
        from sentence_transformers import SentenceTransformer

        vectors = SentenceTransformer(MODEL).encode(sentences(), batch_size=128)
        CACHE.parent.mkdir(parents=True, exist_ok=True)
        np.save(CACHE, vectors)
    return np.load(CACHE)


if __name__ == "__main__":
    print(load().shape, "in", CACHE)
