"""Makes the engine take a route that it would choose by itself only for larger or other input."""

import numpy as np

from gpuclust._engine.device.cpu.backend import CpuBackend
from gpuclust._engine.kmeans import dense as dense_kmeans
from gpuclust._engine.kmeans.cpu.steps import CpuSteps
from gpuclust._engine.kmeans.cuda import steps as cuda_kmeans
from gpuclust._engine.kmedoids import boxes, medoids
from gpuclust._engine.linkage import cost_model
from gpuclust._engine.sparse.cpu import steps as sparse_steps
from gpuclust._engine.sweep.cpu.quantize import CpuQuantizer
from gpuclust._engine.sweep.cuda.quantize import CudaQuantizer
from gpuclust._engine.uncertain import kl_grid, lattice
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

    def prune_wide_rows(self):
        """Sweeps build a tree of boxes even for wide rows that lie in no clumps."""
        self.prune()
        self._set("gpuclust._engine.sweep.pairs.is_clumped", lambda _: True)

    def hold_several_lists(self):
        """A thread of a GPU keeps the neighbours of several rows, as it does among many rows."""
        self._set("gpuclust._engine.sweep.cuda.tiling.FEW_LISTS", 0)

    def merge_runs(self, ways):
        """A GPU merges this many sorted runs of the k-d order at a time."""
        self._set("gpuclust._engine.sweep.cuda.tree.WAYS", ways)

    def launch_sweeps_warp_by_warp(self, backend):
        """A sweep on this GPU starts with launches of one warp."""
        self._set("gpuclust._engine.device.cuda.pacing.FIRST_WORK", 1)
        self._set("gpuclust._engine.device.cuda.pacing.FEWEST_WARPS", 1)
        self._set(backend, "n_multiprocessors", 1)

    def tabulate_from(self, n_features):
        """Few rows with so many features are measured once, into a table."""
        self._set("gpuclust._engine.reductions.distances.TABLE_FEATURES", n_features)

    def store_distances_for_medoids(self):
        """PAM stores the distances of any wide rows that fit."""
        self._set(medoids, "STORED_FROM", 0)

    def leave_out_the_cells(self):
        """DBSCAN takes the box tree for points in the plane, on the CPU too."""
        self._set("gpuclust._engine.density.grid.laid_over", lambda *_: None)

    def insist_on_cells(self):
        """DBSCAN takes its grid of cells, in small pieces, however few the rows. A test fails if it builds a tree."""
        self.prune()
        self._set("gpuclust._engine.density.grid.PIECE", 100)
        self._set("gpuclust._engine.sweep.box_tree.spatial_order", None)

    def allow_cells(self, pairs_per_row):
        """A step of DBSCAN gives up its grid of cells after so many pairs."""
        self._set("gpuclust._engine.density.grid.PAIRS_PER_ROW", pairs_per_row)

    def walk_optics_in_short_steps(self):
        self._set("gpuclust._engine.density.host.optics_order.STEP", 100)

    def probe_spanning_trees_densely(self):
        """A round of a spanning tree probes every fourth row, so that few rows give it probes."""
        self._set("gpuclust._engine.reductions.spanning.PROBE_STEP", 4)

    def list_few_neighbors(self):
        """HDBSCAN lists fewer neighbours than a core distance needs, as it does for a large ``min_samples``."""
        self._set("gpuclust._engine.density.reachability.MAX_LISTED", 3)

    def crowd_the_saddles(self):
        """The table of saddles starts too small, and has to grow."""
        self._set("gpuclust._engine.peaks.neighbor_graph.SLOTS_PER_BASIN", 1)

    def list_few_edges(self):
        """A spanning tree starts from so few neighbours that its rows have to search again."""
        self._set("gpuclust._engine.reductions.spanning._list_length", lambda n, cheap_search: 2 if cheap_search else 4)

    def set_linkage_costs(self, given):
        """Linkage chooses among its ways of merging by this ``CostModel``."""
        for name in "CPU_COSTS", "GPU_COSTS":
            self._set(cost_model, name, given)

    def hold_linkage_to_its_budget(self):
        """Linkage takes no table beyond the budget, and little work space."""
        self._set("gpuclust._engine.linkage.by_table.LEAST_TABLE_BYTES", 0)
        self._set("gpuclust._engine.linkage.links.LEAST_WORK_BYTES", 2**17)

    def cut_links_short(self):
        """Links are measured for so few rows at a time that clusters straddle the cuts."""
        self._set("gpuclust._engine.linkage.links._work_entries", lambda items: 256)

    def outgrow_centres_early(self):
        """Clusters of three members count as too large to be found through their centres."""
        self._set("gpuclust._engine.linkage.driver.LARGE_CLUSTER", 2)

    def make_wide_turns_dear(self):
        """Merging wide rows in turn counts as slower than any table."""
        self._set("gpuclust._engine.linkage.driver.SECONDS_PER_TURN_WORK", 1)

    def split_on_small_matrices(self):
        """DIANA's matrices have 64 rows."""
        self._set("gpuclust.hierarchy._diana.MATRIX_SIDE", 64)

    def order_leaves_in_small_tasks(self):
        """Even clusters of a few dozen leaves are shared among the threads."""
        self._set("gpuclust._engine.linkage.host.leaf_order.TASK_WORK", 2**12)

    def take_the_lattice(self):
        """Gaussian sums go through a lattice wherever a few rows share a cell."""
        self._set("gpuclust._engine.peaks.lattice._pays", lambda *_: True)
        self._set("gpuclust._engine.peaks.lattice.CROWD_PER_NODE", 0.02)

    def thin_for_the_cutoff(self, margin):
        """A thinned set brackets the cut-off, however few the rows, within this many standard errors."""
        self._set("gpuclust._engine.peaks.quantile.THINNING_SECONDS", 0)
        self._set("gpuclust._engine.peaks.quantile.MARGIN", margin)

    def rank_by_merging_up_to(self, n_items):
        """A GPU leaves the ranking of more items than this to CuPy's sort."""
        self._set("gpuclust._engine.peaks.ranking.MOST_MERGED", n_items)

    def forbid_swept_group_sums(self):
        """A test fails if its table of sums per group comes from a sweep over all pairs."""
        self._set("gpuclust._engine.reductions.groups._swept_sums", None)

    def sum_groups_without_sweeps(self):
        """Sums per group take their metric's own route at any size. A test fails if its input has none."""
        self._set("gpuclust._engine.reductions.groups._beats_the_sweep", lambda *_: True)
        self.forbid_swept_group_sums()

    def keep_only_nearest_means(self, list_length=None):
        """Silhouettes make no table of sums. Under a norm they list so many centroids, or with None visit all pairs."""
        self._set("gpuclust._engine.reductions.nearest_means.table_seconds", lambda *_: 1e9)
        self._set("gpuclust._engine.reductions.nearest_means._Means.list_length", lambda *_: list_length)

    def plan_small_tables(self):
        """Linkage plans a table of some 60 clusters, so that few rows take the ways of many."""
        for name in "CPU_COSTS", "GPU_COSTS":
            self._set(
                cost_model, name, getattr(cost_model, name)._replace(table_bytes=3 * 2**14, dear_table_bytes=3 * 2**14)
            )

    def take_products(self):
        """Wide rows get dot-product bounds, however few they are."""
        for quantizer in CpuQuantizer, CudaQuantizer:
            self._set(quantizer, "fewest", (0, 0))

    def prune_centres(self, wanted=True):
        """Whether k-means sorts the rows into groups of neighbours, which skip far centres."""
        self._set(dense_kmeans, "GROUPS_PER_CELL", 1)
        for steps in CpuSteps, cuda_kmeans.CudaSteps:
            self._set(steps, "pruning_pays", lambda *_: wanted)

    def skip_settled_rows(self, wanted=True):
        """Whether k-means keeps Hamerly's bounds on the CPU."""
        self._set(CpuSteps, "bounds_pay", lambda *_: wanted)

    def cut_rounds_into_launches(self):
        """A round of k-means on a GPU is launched three tasks at a time."""
        self._set(cuda_kmeans, "QUEUED_WORK", 1)
        self._set(cuda_kmeans, "paced_launches", lambda _, __, n, ___: ((i, min(i + 3, n)) for i in range(0, n, 3)))

    def price_by_table(self, wanted=True):
        """Whether k-medoids shortlists its candidates with a table, or prices them all exactly."""
        self._set(medoids, "TABLE_FROM", 0 if wanted else np.inf)

    def rule_out_boxes(self):
        """PAM bounds boxes of candidates at any cost. The result is a list that gains the survivors of each step."""
        lists = []
        survivors = boxes.CandidateBoxes.survivors

        def at_any_cost(self, most_boxes):
            lists.append(survivors(self, np.inf))
            return lists[-1]

        self._set(boxes, "FEWEST_ITEMS", 0)
        self._set(boxes, "ITEMS_PER_MEDOID", 0)
        self._set(boxes.CandidateBoxes, "survivors", at_any_cost)
        return lists

    def cut_sparse_work_small(self):
        for name in "SHORTEST_PIECE", "LONGEST_PIECE", "COLUMNS_PER_PANEL", "TALLEST_PANEL":
            self._set(sparse_steps, name, 64)

    def search_sparse_lists(self):
        """Sparse neighbours are found through the lists of the features, in several pieces."""
        self._set(sparse_steps, "LISTED_COST", 0)
        self._set(sparse_steps, "FEWEST_LISTED", 0)
        self._set(sparse_steps, "LONGEST_PIECE", 2**10)

    def take_a_grid(self, n_nodes=None):
        """An approximate divergence uses a grid even where the exact route is quicker, perhaps of a given size."""
        self._set(kl_grid, "GREATEST_COST", np.finfo(np.float32).max.item())
        if n_nodes is not None:
            self._set(kl_grid, "NODES", dict.fromkeys(kl_grid.NODES, (n_nodes,)))

    def take_a_lattice(self, wanted=True):
        """Whether an exact divergence uses a lattice where the samples lie on one, however few they are."""
        self._set(lattice, "LEAST_PAIRS", 0 if wanted else np.inf)
        self._set(lattice, "PRODUCTS_PER_PAIR", np.inf)


def _cuda_backend():
    from gpuclust._engine.device.cuda.backend import CudaBackend

    return CudaBackend
