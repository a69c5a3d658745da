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


def tame_moments(values, weights, is_wild):
    weights = weights if is_wild.all() else weights * ~is_wild
    mean = np.average(values, weights=weights)
    return mean, np.average((values - mean) ** 2, weights=weights)


def unit_of(objects, weights):
    """W of one feature. ``objects`` holds a vector for each."""
    pooled = np.concatenate(objects)
    gaps = abs(pooled - (median := np.quantile(pooled, 0.5, method="lower")))
    reach = 100 * np.quantile(gaps[gaps > 0], 0.5, method="lower")
    variances = np.array(
        [tame_moments(x, w, abs(x - median) > reach)[1] for x, w in zip(objects, weights, strict=True)]
    )
    variances[variances < 1e-30 * reach**2] = 0  # The rounding of a mean of equal values.
    usual = np.quantile(variances[variances > 0], 0.5, method="lower") if variances.any() else 0
    spread, span = np.sqrt(variances[variances <= 100 * usual].mean()), np.ptp(pooled[gaps <= reach])
    return min(spread, span) if spread > 1e-9 * span else span


def wild_in_object(x, units):
    gaps = abs(x - np.median(x, axis=0))
    return gaps > 30 * np.maximum(np.median(gaps, axis=0), units)


def continuous(objects, weights=None, smoothing=1e-6, leave_one_out=True, n_fitted=None):
    """The constants come from the first ``n_fitted`` objects."""
    objects, weights = normalised(objects, weights)
    pooled, among = np.concatenate(objects[:n_fitted]), range(len(objects))
    objects = [(x - np.median(pooled, axis=0))[:, np.ptp(pooled, axis=0) > 0] for x in objects]
    features = range(objects[0].shape[1])
    units = np.array([unit_of([x[:, f] for x in objects[:n_fitted]], weights[:n_fitted]) for f in features])
    wild = [wild_in_object(x, units) for x in objects]
    moments = np.array([[tame_moments(objects[i][:, f], weights[i], wild[i][:, f]) for f in features] for i in among])
    means, sigmas = moments[..., 0], np.maximum(np.sqrt(moments[..., 1]), 0.1 * units)

    def mean_log_density(i, j, omit=False):
        bandwidths = 1.06 * sigmas[j] * (weights[j] ** 2).sum() ** 0.2
        shares = np.tile(weights[j], (len(objects[i]), 1))
        if omit and len(shares) > 1:
            np.fill_diagonal(shares, 0)
        with np.errstate(divide="ignore"):
            shares, log_smoothing = np.log(shares / shares.sum(axis=1, keepdims=True)), np.log(smoothing)
        if smoothing:
            shares[:, (wild[j] & (wild[j].sum(axis=0) == 1)).any(axis=1)] = -np.inf
        kernels = logsumexp(norm.logpdf(objects[i][:, None], objects[j], bandwidths).sum(axis=2) + shares, axis=1)
        tail = cauchy.logpdf(objects[i], means[j], sigmas[j]).sum(axis=1)
        return weights[i] @ np.logaddexp(np.log1p(-smoothing) + kernels, log_smoothing + tail)

    own = np.array([mean_log_density(i, i, leave_one_out) for i in among])
    cross = np.array([[mean_log_density(i, j) for j in among] for i in among])
    return (own[:, None] - cross).clip(0) * (1 - np.eye(len(among)))
