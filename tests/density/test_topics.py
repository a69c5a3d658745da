"""The bridge to BERTopic, against the real package where it is installed."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from gpuclust import HDBSCAN
from gpuclust.topics import BERTopicMixin

bertopic = pytest.importorskip("bertopic")
WORDS = ["goal match striker", "vote party minister", "share bank profit", "film actor award"]


class TopicModel(BERTopicMixin, bertopic.BERTopic):
    pass


def corpus(seed):
    """Returns documents, embeddings and subjects. Subjects differ in size, and the last 20 documents lie far out."""
    rng = np.random.default_rng(seed)
    subjects = np.r_[np.repeat(range(4), [30, 90, 50, 70]), np.arange(20) % 4]
    embeddings = np.eye(8)[subjects] * np.r_[np.full(240, 9), 25 + 2 * np.arange(20)][:, None] + rng.normal(
        size=(260, 8)
    )
    return [WORDS[subject] for subject in subjects], embeddings, subjects


def fitted(clusterer, **options):
    documents, embeddings, _ = corpus(0)
    model = TopicModel(umap_model=PCA(5), hdbscan_model=clusterer, **options)
    return model, *model.fit_transform(documents, embeddings)


def test_outliers_go_to_the_topic_of_their_subject():
    documents, _, subjects = corpus(0)
    model, topics, shares = fitted(HDBSCAN(15, 6), calculate_probabilities=True)
    assert shares.shape == (260, 4) and topics.count(-1) >= 15
    reduced = model.reduce_outliers(documents, topics, strategy="probabilities", probabilities=shares)
    assert_array_equal(reduced, np.array([3, 0, 2, 1])[subjects])  # Topics are numbered by falling size.


@pytest.mark.parametrize(
    "options", [{}, {"calculate_probabilities": True}, {"calculate_probabilities": True, "nr_topics": 3}]
)
def test_transform_gives_fitted_documents_their_topics_and_probabilities(options):
    documents, embeddings, _ = corpus(0)
    model, topics, probabilities = fitted(HDBSCAN(15, 6), **options)
    found, found_probabilities = pickle.loads(pickle.dumps(model)).transform(documents, embeddings)
    assert_array_equal(found, topics)
    assert_allclose(found_probabilities, probabilities, atol=1e-9)


def test_new_documents_get_the_topic_of_their_subject():
    documents, embeddings, subjects = corpus(1)
    _, shares = fitted(HDBSCAN(15, 6), calculate_probabilities=True)[0].transform(documents, embeddings)
    assert_array_equal(shares.argmax(axis=1), np.array([3, 0, 2, 1])[subjects])


def test_other_clusterers_are_left_to_bertopic():
    model, topics, probabilities = fitted(KMeans(4, random_state=0), calculate_probabilities=True)
    assert probabilities is None and model.transform(*corpus(0)[:2])[0] == topics
