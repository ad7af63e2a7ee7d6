"""Scores passages by the cosine similarity of their embeddings to a query's embedding."""

import weakref
from dataclasses import dataclass

import numpy as np

from pipeline.retrieval.index import PassageVectors

# Below 1, so that the centered vector of a one-passage corpus is not zero.
_CENTERING_FACTOR = 0.8
_center_cache: dict[int, tuple[np.ndarray, np.ndarray]] = {}


@dataclass(frozen=True)
class DenseScores:
    """`chunk_cosines` are uncentered. `passage_scores` are centered, which removes the topic common to the corpus."""

    vectors: PassageVectors
    chunk_cosines: np.ndarray
    passage_scores: np.ndarray

    def find_nearest_passages(self, limit: int) -> list[int]:
        passage_ids: list[int] = self.vectors.passage_ids[np.argsort(-self.passage_scores)[:limit]].tolist()
        return passage_ids

    def get_centered_scores(self, passage_ids: list[int]) -> list[float]:
        """Each passage's score minus the mean score; 0 for a passage that is not embedded yet."""
        embedded_ids = self.vectors.passage_ids
        indices = np.minimum(np.searchsorted(embedded_ids, passage_ids), len(embedded_ids) - 1)
        is_embedded = embedded_ids[indices] == passage_ids
        scores: list[float] = np.where(
            is_embedded, self.passage_scores[indices] - self.passage_scores.mean(), 0
        ).tolist()
        return scores


def compute_dense_scores(vectors: PassageVectors, query_embedding: np.ndarray) -> DenseScores:
    center, center_products = _get_center(vectors)
    cosines = _compute_dot_products(vectors.matrix, query_embedding)
    # The cosines of (chunk - center) and (query - center), expanded algebraically so that the matrix is not copied.
    center_squared_norm = center @ center
    norms = np.sqrt(1 - 2 * center_products + center_squared_norm) * np.linalg.norm(query_embedding - center)
    centered_cosines = (cosines - center_products - query_embedding @ center + center_squared_norm) / norms
    return DenseScores(vectors, cosines, np.maximum.reduceat(centered_cosines, vectors.first_rows))


def _get_center(vectors: PassageVectors) -> tuple[np.ndarray, np.ndarray]:
    """The center and its dot product with each chunk, cached until `vectors` is garbage-collected."""
    if id(vectors) not in _center_cache:
        center = _CENTERING_FACTOR * vectors.matrix.mean(axis=0)
        _center_cache[id(vectors)] = center, _compute_dot_products(vectors.matrix, center)
        weakref.finalize(vectors, _center_cache.pop, id(vectors))
    return _center_cache[id(vectors)]


def _compute_dot_products(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    # einsum, because BLAS threads would compete for CPU cores with the models that run next.
    products: np.ndarray = np.einsum("pd,d->p", matrix, vector)
    return products
