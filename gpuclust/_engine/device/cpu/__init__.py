"""The CPU back end: Numba code with explicit SIMD lanes, on threads."""
