"""A Space: n items and the dissimilarity between them. Its methods are the engine's reductions."""

from gpuclust._space.density import DensitySteps
from gpuclust._space.kmeans import KMeansSteps
from gpuclust._space.kmedoids import KMedoidsSteps
from gpuclust._space.linkage import LinkageSteps
from gpuclust._space.peaks import PeakSteps
from gpuclust._space.reductions import Reductions
from gpuclust._space.uncertain import UncertainSteps


class Space(KMeansSteps, KMedoidsSteps, LinkageSteps, DensitySteps, PeakSteps, UncertainSteps, Reductions):
    """Each base class holds the methods of one feature, in the module of that name."""
