"""Find topics in text embeddings by k-means on their directions, and find near-duplicates.

Without a file, it embeds the docstrings of scikit-learn and SciPy by TF-IDF and a truncated SVD, and downloads nothing.
"""

import argparse
import re
from pathlib import Path

import numpy as np
import scipy
import sklearn
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

import gpuclust


def docstring_summaries(count):
    found = set()
    for package in sklearn, scipy:
        for path in Path(package.__file__).parent.rglob("*.py"):
            found.update(re.findall(r'"""\s*([A-Z][a-z]+(?: [\w,-]+){4,}\.)', path.read_text(encoding="utf-8")))
    return np.random.default_rng(0).permutation(sorted(found))[:count].tolist()


def embed(texts):
    words = TfidfVectorizer(stop_words="english", min_df=2, dtype=np.float32).fit_transform(texts)
    return TruncatedSVD(min(128, *words.shape), random_state=0).fit_transform(words)


def read(parser, options):
    """The embeddings, and a text for each."""
    if options.embeddings is None:
        if options.texts:
            parser.error("--texts describes the rows of an embeddings file, so give that too")
        texts = docstring_summaries(options.rows or 3000)
        return embed(texts), texts
    X = np.load(options.embeddings)
    if not isinstance(X, np.ndarray):
        with X as arrays:
            if options.array not in arrays:
                parser.error(f"{options.embeddings} holds {list(arrays)}; name the embeddings in --array")
            X = arrays[options.array]
    if X.ndim != 2:
        parser.error(f"the embeddings in {options.embeddings} must be a 2-D array, with a row per text")
    texts = [f"row {row}" for row in range(len(X))]
    if options.texts:
        texts = options.texts.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
        if len(texts) != len(X):
            parser.error(f"{options.texts} has {len(texts):,} lines, but there are {len(X):,} embeddings")
    return X[: options.rows], texts[: options.rows]


def report(X, texts, n_topics):
    print(f"{len(X):,} texts with {X.shape[1]} features")
    X = normalize(X.astype(np.float32))
    model = gpuclust.KMeans(n_topics, n_init=5, random_state=0).fit(X)
    _, central = gpuclust.distance.nearest_neighbors(model.cluster_centers_, X, n_neighbors=1)
    silhouettes = gpuclust.metrics.silhouette_samples(X, model.labels_, metric="cosine")
    print(f"{n_topics} topics, with a silhouette of {silhouettes.mean():.3f}\n\n texts  silhouette  most central text")
    for topic in np.unique(model.labels_):
        members = model.labels_ == topic
        print(f"{members.sum():6,}  {silhouettes[members].mean():10.3f}  {texts[central[topic, 0]]}")

    distances, neighbors = gpuclust.distance.nearest_neighbors(X, n_neighbors=1, metric="cosine")
    closest = distances.argmin()
    print(f"\n{np.count_nonzero(distances < 0.01):,} texts have a near-duplicate. The closest pair is")
    print(f"  {texts[closest]}\n  {texts[neighbors[closest, 0]]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embeddings", nargs="?", type=Path, help="a .npy or .npz file with a row per text")
    parser.add_argument("--array", default="embeddings", help="their name in a .npz file; default: %(default)s")
    parser.add_argument("--texts", type=Path, help="a UTF-8 file with a line for each of those rows")
    parser.add_argument("--topics", type=int, default=12, help="default: %(default)s")
    parser.add_argument("--rows", type=int, help="use only this many; default: all of a file, or 3,000 docstrings")
    options = parser.parse_args()
    if options.rows is not None and options.rows < 1:
        parser.error(f"--rows must be at least 1, got {options.rows}")
    try:
        report(*read(parser, options), options.topics)
    except (OSError, EOFError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
