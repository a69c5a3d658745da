"""The Numba code of density peaks."""
