"""Predicts that a corpus has no answer to a query."""

import math
from collections.abc import Sequence

from pipeline.retrieval.analysis import QueryAnalysis, embed_query
from pipeline.retrieval.dense_search import DenseScores, compute_dense_scores
from pipeline.retrieval.index import SearchIndex

_SUFFICIENT_COVERAGE = 0.7
_MIN_SIMILARITY = 0.57
_MAX_COMMON_WORD_SURPRISAL = 11.5
_FREQUENT_TERM_SHARE = 0.15
_MAX_KEYWORD_QUERY_WORDS, _LONG_QUERY_TERMS = 4, 12
# A logistic model, fitted on model-written questions about the training bases.
_WEIGHTS = {
    "top_score": -1.7,
    "margin": -1,
    "peak_similarity": 8.9,
    "length": -3.75,
    "similarity_drift": 28,
    "same_language": 3.1,
    "unknown_name": 1.4,
}
_ABSTENTION_THRESHOLD = -3.3


def should_abstain(
    index: SearchIndex, query: QueryAnalysis, page_scores: Sequence[float], coverage: float, dense_scores: DenseScores
) -> bool:
    """`page_scores` are in descending order. `coverage` is the largest share of the query in one passage."""
    is_fully_embedded = len(dense_scores.passage_scores) >= index.count_passages("")
    if not page_scores or coverage >= _SUFFICIENT_COVERAGE or not is_fully_embedded:
        return False
    known_words = [word for word in query.words if min(map(index.count_passages, query.word_terms[word]), default=0)]
    if len(query.words) <= _MAX_KEYWORD_QUERY_WORDS and known_words == query.words:
        return False
    if dense_scores.chunk_cosines.max() < _MIN_SIMILARITY:
        return True
    # Unknown words are no signal if the query is in another language, in which case its common words are unknown too.
    common_words = [word for word in query.words if query.surprisals[word] < _MAX_COMMON_WORD_SURPRISAL]
    if 3 * sum(word in known_words for word in common_words) <= 2 * len(common_words):
        return False
    features = _extract_features(index, query, known_words, common_words, page_scores, dense_scores)
    return sum(weight * features[name] for name, weight in _WEIGHTS.items()) > _ABSTENTION_THRESHOLD


def _extract_features(
    index: SearchIndex,
    query: QueryAnalysis,
    known_words: list[str],
    common_words: list[str],
    page_scores: Sequence[float],
    dense_scores: DenseScores,
) -> dict[str, float]:
    max_similarity = known_similarity = float(dense_scores.chunk_cosines.max())
    if known_words != query.words:
        known_scores = compute_dense_scores(dense_scores.vectors, embed_query(" ".join(known_words)))
        known_similarity = float(known_scores.chunk_cosines.max())
    # The common words of a language that the corpus is written in are frequent there.
    max_count = max(index.count_passages(term) for word in common_words for term in query.word_terms[word])
    same_language = min(1, max_count / index.count_passages("") / _FREQUENT_TERM_SHARE)
    has_unknown_name = any(word != word.lower() and word not in known_words for word in query.words[1:])
    return {
        "top_score": math.log(max(page_scores[0], 0.1)),
        "margin": page_scores[0] - page_scores[:3][-1],
        # High similarity with a low score: the topic is covered, but the words of the query are not.
        "peak_similarity": max_similarity - float(dense_scores.chunk_cosines.mean()),
        # A long query scores lower than a short one even where it is answered.
        "length": math.log(min(len(set(query.terms)), _LONG_QUERY_TERMS)),
        # An unknown word raises the similarity if it is a synonym, and lowers it if it is another topic.
        "similarity_drift": known_similarity - max_similarity,
        "same_language": same_language,
        "unknown_name": same_language * has_unknown_name,
    }
