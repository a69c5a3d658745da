"""KL divergence between clouds of samples, as a user of other libraries would write it.

Every doubt goes to the peer: the continuous ones have no weights, no tail and no leave-one-out.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import joblib
import numpy as np
from scipy.stats import gaussian_kde


def kde_loop(data):
    """One estimate per object, each evaluated at all the samples in one call, on every core."""
    objects = [x[~np.isnan(x).any(axis=1)] for x in data.X]
    points, counts = np.concatenate(objects).T, np.array([len(x) for x in objects])

    def column(own):
        return np.add.reduceat(np.log(gaussian_kde(own.T, "silverman")(points) + 1e-300), counts.cumsum() - counts)

    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        cross = np.array(list(pool.map(column, objects))).T / counts[:, None]
    return cross.diagonal()[:, None] - cross


def jax_map(data):
    """On the input's device, in float32, for objects of one size."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax.numpy as jnp

    return _jax_matrix()(jnp.from_dlpack(data.X) if data.device.is_gpu else data.X).block_until_ready()


@cache
def _jax_matrix():
    import jax
    import jax.numpy as jnp

    @jax.jit
    def matrix(samples):
        n, s, d = samples.shape
        points = samples.reshape(-1, d)

        def mean_log_density(one):
            own, h = one
            squares = sum((points[:, k, None] / h[k] - own[:, k] / h[k]) ** 2 for k in range(d))
            return jnp.log(jnp.exp(-0.5 * squares).sum(1) + 1e-30).reshape(n, s).mean(1) - jnp.log(h).sum()

        cross = jax.lax.map(mean_log_density, (samples, 1.06 * samples.std(1) * s**-0.2)).T
        return jnp.diag(cross)[:, None] - cross

    return matrix


def dense_product(data, smoothing=0.1):
    """Whole-number values, counted into an objects x values table, in NumPy or CuPy."""
    X = data.X.astype(np.int64)
    n, s, _ = X.shape
    places = data.device.asarray((int(X.max()) + 1) ** np.arange(data.d))
    values, codes = np.unique((X * places).sum(axis=2).ravel(), return_inverse=True)
    cells = codes.reshape(n, s) + data.device.asarray(np.arange(n)[:, None] * len(values))
    p = np.bincount(cells.ravel(), minlength=n * len(values)).reshape(n, -1) * ((1 - smoothing) / s)
    p += smoothing / len(values)
    logs = np.log(p)
    matrix = p @ -logs.T
    matrix += (p * logs).sum(axis=1)[:, None]
    return np.maximum(matrix, 0, out=matrix)
