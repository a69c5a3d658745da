"""Makes the engine take a route that it would choose by itself only for larger or other input."""

from gpuclust._engine.device.cpu.backend import CpuBackend
from gpuclust._engine.linkage import pace
from gpuclust._engine.sweep.cpu.quantize import CpuCoder
from gpuclust._engine.sweep.cuda.quantize import CudaCoder
from tests.support.devices import has_gpu


class Routes:
    """What the ``routes`` fixture gives. Each choice holds on every back end, until it is changed or the test ends."""

    def __init__(self, monkeypatch, on_gpu):
        self._set = monkeypatch.setattr
        self._backends = [CpuBackend]
        if on_gpu and has_gpu():
            self._backends.append(_cuda_backend())

    def prune(self, wanted=True):
        """Whether sweeps build a tree of boxes, however few the rows."""
        for backend in self._backends:
            self._set(backend, "ordering_pays", lambda *_: wanted)

    def prune_above(self, n_rows):
        """Only sweeps over more rows than this build a tree of boxes."""
        for backend in self._backends:
            self._set(backend, "ordering_pays", lambda _, count, *__: count > n_rows)

    def probe_spanning_trees_densely(self):
        """A round of a spanning tree probes every fourth row, so that few rows give it probes."""
        self._set("gpuclust._engine.reductions.spanning.PROBE_STEP", 4)

    def list_few_neighbors(self):
        """HDBSCAN lists fewer neighbours than a core distance needs, as it does for a large ``min_samples``."""
        self._set("gpuclust._engine.density.reachability.MAX_LISTED", 3)

    def crowd_the_saddles(self):
        """The table of saddles starts too small, and has to grow."""
        self._set("gpuclust._engine.peaks.neighbor_graph.SLOTS_PER_BASIN", 1)

    def plan_small_tables(self):
        """Linkage plans a table of some 60 clusters, so that few rows take the ways of many."""
        for name in "CPU_PACE", "GPU_PACE":
            self._set(pace, name, getattr(pace, name)._replace(table_bytes=3 * 2**14, dear_table_bytes=3 * 2**14))

    def take_products(self):
        """Wide rows get dot-product bounds, however few they are."""
        for coder in CpuCoder, CudaCoder:
            self._set(coder, "fewest", (0, 0))


def _cuda_backend():
    from gpuclust._engine.device.cuda.backend import CudaBackend

    return CudaBackend
