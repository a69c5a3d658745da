from gpuclust._estimator import Clusterer

__all__ = ["Clusterer"]
