"""The drivers of the reductions over pairs of items, written once for NumPy and CuPy. ``Space`` exposes them."""
