"""The CUDA back end: launches of the kernels in ``kernels/``."""
