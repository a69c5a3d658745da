"""Runs the tests that ship with scikit-learn and SciPy against gpuclust: ``python -m tests.upstream [pytest options]``.

Their modules import our functions under their own names. Tests of what gpuclust does not offer then run the peers' own
code. The wording of errors and warnings is not compared; their types are.
"""

import sys
from functools import partial

import pytest
import scipy.cluster.hierarchy
import sklearn.cluster
import sklearn.metrics.cluster

import gpuclust

SUITES = [
    *(f"sklearn.cluster.tests.test_{name}" for name in ("dbscan", "hdbscan", "hierarchical", "k_means", "optics")),
    *(f"sklearn.metrics.cluster.tests.test_{name}" for name in ("common", "supervised", "unsupervised")),
    "scipy.cluster.tests.test_hierarchy",
]
DIFFERENCES = {
    "private attributes are not mirrored": """
        kmeans_init_auto_with_initial_centroids n_init_auto sample_weight_init sample_weight_zero labelling_distinct""",
    "a precomputed matrix is dense, with a diagonal of 0 to within rounding": """
        dbscan_input_not_modified dbscan_precomputed_metric_with_degenerate_input_arrays silhouette_nonzero_diag
        silhouette_samples_precomputed_sparse hdbscan_usable_inputs""",
    "`algorithm` and `copy` have no effect": """
        hdbscan_algorithms hdbscan_cosine_metric_invalid_algorithm hdbscan_tree_invalid_metric
        hdbscan_sparse hdbscan_default_copy_warning warning_elkan_1_cluster""",
    "the whole tree is always kept": """
        agglomerative_clustering_distances compute_full_tree dist_threshold_invalid_parameters""",
    "a graph may be in pieces": "hdbscan_sparse_distances_disconnected_graph hdbscan_sparse_distances_too_few_nonzero",
    "an index of equal rows is NaN": "calinski_harabasz_score davies_bouldin_score",
    "empty labels are refused": "perfect_matches perfect_matches_with_changing_means",
    "other things are printed or warned of": """
        kmeans_verbose dbscan_metric_params warn_if_metric_bool_data_no_bool
        unsupported_uncondensed_distance_matrix_linkage_warning""",
}
"""Deliberate differences, and the tests that they fail in some or all cases. docs/migrating.md leads users to each."""


def dbscan(X, eps=0.5, *, sample_weight=None, **settings):
    """Most of the DBSCAN tests go through this function."""
    model = gpuclust.DBSCAN(eps, **settings).fit(X, sample_weight=sample_weight)
    return model.core_sample_indices_, model.labels_


def whatever_the_words(check, *args, match=None, **rest):
    return check(*args, **rest)


class Plugin:
    def pytest_configure(self):
        for theirs, ours in (sklearn.cluster, gpuclust), (sklearn.metrics.cluster, gpuclust.metrics):
            for name in set(theirs.__all__) & set(ours.__all__):
                setattr(theirs, name, getattr(ours, name))
        sklearn.cluster.dbscan = dbscan
        for name in ("raises", "warns"):
            setattr(pytest, name, partial(whatever_the_words, getattr(pytest, name)))

    def pytest_collection_modifyitems(self, items):
        # Only now, because SciPy's decorators look its own function up in a table.
        scipy.cluster.hierarchy.linkage = sys.modules[SUITES[-1]].linkage = gpuclust.hierarchy.linkage
        items[:] = [item for item in items if "MiniBatch" not in item.name and "minibatch" not in item.name]
        for item in items:
            for reason, names in DIFFERENCES.items():
                if item.originalname.removeprefix("test_") in names.split():
                    item.add_marker(pytest.mark.xfail(reason=reason))


if __name__ == "__main__":
    options = ["-q", "-c", "/dev/null", "--confcutdir=/", "-p", "no:cacheprovider", "--disable-warnings", *sys.argv[1:]]
    sys.exit(pytest.main([*options, "--pyargs", *SUITES], plugins=[Plugin()]))
