"""A bridge to BERTopic, which is not imported here and is no dependency of gpuclust.

BERTopic fits any clusterer, but asks for memberships and for the strengths of predictions only if it recognises the
class of the hdbscan package or of cuML. The mixin makes those two requests for it.
"""

from __future__ import annotations

from typing import Any

from gpuclust._input import on_host
from gpuclust.density import HDBSCAN

__all__ = ["BERTopicMixin"]


class BERTopicMixin:
    """Makes BERTopic take its probabilities from :class:`gpuclust.HDBSCAN`.

    Define ``class TopicModel(BERTopicMixin, BERTopic)`` with an empty body, and pass it ``hdbscan_model=HDBSCAN(...)``.
    With any other clusterer it behaves as BERTopic does. It relies on private methods of BERTopic, as of version 0.17.

    Examples
    --------
    >>> from gpuclust import HDBSCAN
    >>> from gpuclust.topics import BERTopicMixin
    >>> def topics_and_probabilities(documents):
    ...     from bertopic import BERTopic
    ...
    ...     class TopicModel(BERTopicMixin, BERTopic):
    ...         pass
    ...
    ...     return TopicModel(hdbscan_model=HDBSCAN(10, 11), calculate_probabilities=True).fit_transform(documents)
    """

    def _cluster_embeddings(self: Any, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        documents, probabilities = super()._cluster_embeddings(*args, **kwargs)  # type: ignore[misc]
        if isinstance(self.hdbscan_model, HDBSCAN) and self.calculate_probabilities:
            probabilities = self.hdbscan_model.membership_vectors()
        return documents, on_host(probabilities)

    def transform(self: Any, documents: Any, embeddings: Any = None, images: Any = None) -> tuple[Any, Any]:
        """Returns the topics of new documents and their probabilities, as ``BERTopic.transform`` does."""
        clusterer = self.hdbscan_model
        if not isinstance(clusterer, HDBSCAN):
            return super().transform(documents, embeddings, images)  # type: ignore[misc]
        # BERTopic checks, embeds and reduces the documents, but keeps the reduced rows to itself. A shallow copy of it
        # therefore runs with a clusterer that notes them.
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin.hdbscan_model = recorder = _Recorder(clusterer)
        topics, _ = super(BERTopicMixin, twin).transform(documents, embeddings, images)  # type: ignore[misc]
        shares = clusterer.membership_vectors(recorder.rows) if self.calculate_probabilities else recorder.strengths
        return topics, self._map_probabilities(on_host(shares), original_topics=True)


class _Recorder:
    """Predicts as the clusterer does, and keeps the rows and the strengths."""

    def __init__(self, clusterer: HDBSCAN) -> None:
        self._clusterer = clusterer

    def predict(self, rows: Any) -> Any:
        self.rows = rows
        labels, self.strengths = self._clusterer.predict(rows, return_strengths=True)
        return on_host(labels)
