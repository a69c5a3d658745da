"""The KL divergence between uncertain objects, in float64 and too plain to be wrong."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import cauchy, norm


def normalised(objects, weights):
    weights = [np.ones(len(x)) for x in objects] if weights is None else weights
    return [np.asarray(x, float).reshape(len(x), -1) for x in objects], [w / np.sum(w) for w in weights]


def discrete(objects, weights=None, smoothing=0.1, n_values=None):
    objects, weights = normalised(objects, weights)
    values = np.unique(np.concatenate(objects), axis=0)
    shares = np.array([w @ (x[:, None] == values).all(axis=2) for x, w in zip(objects, weights, strict=True)])
    p = (1 - smoothing) * shares + smoothing / (n_values or len(values))
    return (p[:, None] * np.log(p[:, None] / p)).sum(axis=2).clip(0)


def continuous(objects, weights=None, smoothing=1e-6, leave_one_out=True, n_fitted=None):
    """The constants come from the first ``n_fitted`` objects."""
    objects, weights = normalised(objects, weights)
    pooled, among = np.concatenate(objects[:n_fitted]), range(len(objects))
    ranges = np.ptp(pooled, axis=0)
    objects, ranges = [(x - pooled[0])[:, ranges > 0] for x in objects], ranges[ranges > 0]
    means = np.array([w @ x for x, w in zip(objects, weights, strict=True)])
    variances = np.array([w @ (x - mean) ** 2 for x, w, mean in zip(objects, weights, means, strict=True)])
    units = np.sqrt(variances[:n_fitted].mean(axis=0))
    sigmas = np.maximum(np.sqrt(variances), 0.1 * np.where(units > 1e-9 * ranges, units, ranges))

    def mean_log_density(i, j, omit=False):
        bandwidths = 1.06 * sigmas[j] * (weights[j] ** 2).sum() ** 0.2
        shares = np.tile(weights[j], (len(objects[i]), 1))
        if omit and len(shares) > 1:
            np.fill_diagonal(shares, 0)
        with np.errstate(divide="ignore"):
            shares, log_smoothing = np.log(shares / shares.sum(axis=1, keepdims=True)), np.log(smoothing)
        kernels = logsumexp(norm.logpdf(objects[i][:, None], objects[j], bandwidths).sum(axis=2) + shares, axis=1)
        tail = cauchy.logpdf(objects[i], means[j], sigmas[j]).sum(axis=1)
        return weights[i] @ np.logaddexp(np.log1p(-smoothing) + kernels, log_smoothing + tail)

    own = np.array([mean_log_density(i, i, leave_one_out) for i in among])
    cross = np.array([[mean_log_density(i, j) for j in among] for i in among])
    return (own[:, None] - cross).clip(0) * (1 - np.eye(len(among)))
