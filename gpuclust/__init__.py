from gpuclust._version import __version__
