"""k-medoids over a full float64 matrix, trying every step from scratch. ``D[i, m]`` is what row i costs at medoid m."""

import numpy as np

ROUNDING = 1e-12


def cost(D, medoids, weights=1.0):
    return (D[:, medoids].min(axis=1) * weights).sum()


def costs_with_each_row(D, medoids, weights=1.0):
    nearest = D[:, medoids].min(axis=1, initial=np.inf)
    return (np.minimum(D.T, nearest) * weights).sum(axis=1)


def swap_costs(D, medoids, weights=1.0):
    """[incoming row][position of the outgoing medoid]"""
    costs = np.stack([costs_with_each_row(D, np.delete(medoids, m), weights) for m in range(len(medoids))], axis=1)
    costs[medoids] = np.inf
    return costs


def build(D, k, weights=1.0):
    medoids = []
    for _ in range(k):
        costs = costs_with_each_row(D, medoids, weights)
        costs[medoids] = np.inf
        scale = cost(D, medoids, weights) if medoids else costs.min()
        medoids.append(np.flatnonzero(costs <= costs.min() + ROUNDING * scale)[-1])
    return np.sort(medoids)


def swap(D, medoids, weights=1.0):
    while True:
        medoids = np.sort(medoids)
        now, costs = cost(D, medoids, weights), swap_costs(D, medoids, weights)
        if not costs.min() < now * (1 - ROUNDING):
            return medoids
        row, position = np.argwhere(costs <= costs.min() + ROUNDING * now)[0]
        medoids[position] = row


def pam(D, k, weights=1.0):
    return swap(D, build(D, k, weights), weights)


def labels(D, medoids):
    nearest = D[:, medoids].argmin(axis=1)
    nearest[medoids] = np.arange(len(medoids))
    return nearest


def offer(D, medoids, row, allowance):
    """The medoids after the row's best swap, if that adds less than the allowance to the cost."""
    trials = [np.sort([*np.delete(medoids, m), row]) for m in range(len(medoids))]
    costs, now = np.array([cost(D, trial) for trial in trials]), cost(D, medoids)
    accepted = row not in medoids and costs.min() - now < allowance
    return trials[np.argmax(costs <= costs.min() + ROUNDING * now)] if accepted else medoids


def descend(D, medoids, next_order):
    while True:
        before = medoids
        for row in next_order():
            medoids = offer(D, medoids, row, -ROUNDING * cost(D, medoids))
        if medoids is before:
            return medoids


def fasterpam(D, medoids, rng):
    order = rng.permutation(len(D))
    return descend(D, medoids, lambda: order)


def randomized(D, medoids, rng):
    best = medoids
    for sweep in range(6):
        for row, luck in zip(rng.permutation(len(D)), rng.standard_exponential(len(D)), strict=True):
            temperature = 0.05 * cost(D, best) / len(best) / 2**sweep
            medoids = offer(D, medoids, row, temperature * luck)  # true with probability exp(-change / temperature)
            best = medoids if cost(D, medoids) < cost(D, best) * (1 - ROUNDING) else best
    return descend(D, best, lambda: rng.permutation(len(D)))
