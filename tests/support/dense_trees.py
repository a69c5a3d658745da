"""Trees from a dense float64 matrix, in forms too plain to be wrong."""

import numpy as np


def spanning_tree(D):
    """Kruskal's edges, with ties going to the lower ends."""
    lower, higher = np.triu_indices(len(D), 1)
    labels, edges = np.arange(len(D)), []
    for at in np.argsort(D[lower, higher], kind="stable"):
        i, j = lower[at], higher[at]
        if labels[i] != labels[j]:
            labels[labels == labels[j]] = labels[i]
            edges.append((i, j))
    return np.array(edges, dtype=np.int64).reshape(-1, 2)


def _split(D):
    """The splinter group, as a mask. The means are compared without dividing, so that whole distances tie exactly."""
    moved = np.arange(len(D)) == D.sum(axis=1).argmax()
    while (~moved).sum() > 1:
        scores = D[:, ~moved].sum(axis=1) * moved.sum() - D[:, moved].sum(axis=1) * ((~moved).sum() - 1)
        scores[moved] = 0
        if scores.max() <= 0:
            break
        moved[scores.argmax()] = True
    return moved


def diana(D):
    """The linkage matrix. Of equally high splits, the one met last on the way down and to the right comes first."""
    n, splits, stack = len(D), [], [tuple(range(len(D)))]
    while stack:
        if len(members := stack.pop()) > 1:
            block = D[np.ix_(members, members)]
            moved = _split(block)
            left, right = sorted(tuple(np.array(members)[mask]) for mask in (moved, ~moved))
            splits.append((block.max(), members, left, right))
            stack += [right, left]
    ids, Z = {(i,): i for i in range(n)}, []
    for height, members, left, right in sorted(splits, key=lambda split: -split[0])[::-1]:
        ids[members] = n + len(Z)
        Z.append([*sorted([ids[left], ids[right]]), height, len(members)])
    return np.array(Z).reshape(-1, 4)


def by_first_row(labels):
    _, firsts, codes = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[codes]
