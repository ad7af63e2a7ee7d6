"""Ranks pages for a query, by keywords and by embedding similarity."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, repeat
from typing import Self

import numpy as np

from pipeline.retrieval.abstention import should_abstain
from pipeline.retrieval.analysis import QueryAnalysis
from pipeline.retrieval.corpus import CorpusView
from pipeline.retrieval.dense_search import DenseScores, compute_dense_scores
from pipeline.retrieval.supersession import promote_replacements

_CANDIDATE_COUNT = 40
_MAX_TERMS = 24
_MAX_PASSAGES_PER_TERM = 2000
# Tuned on model-written questions about the training bases. Keyword scores are divided by the highest one.
_DENSE_WEIGHT, _COVERAGE_WEIGHT, _PASSAGE_KEYWORD_WEIGHT = 5.0, 2.5, 0.05
_PAGE_KEYWORD_WEIGHT, _PAGE_KEYWORD_COVERAGE_BONUS = 0.22, 0.8
_MAX_LINKS, _LINK_WEIGHT = 5, 0.4
_POOLING_TEMPERATURE = 0.15
# Embeddings hardly distinguish one date from another, so a date outweighs the other words of a query.
_DATE_WEIGHT = 4


@dataclass
class PageHit:
    """`passages` maps the start offset of each matching passage to its score."""

    path: str
    score: float = 0.0
    passages: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Ranking:
    """`hits` are sorted by score, however low. `coverage` is the largest share of the query in one passage."""

    hits: list[PageHit]
    coverage: float
    dense_scores: DenseScores | None


class Query(str):
    """A query's text with its analysis and its ranking in `corpus`.

    It is a `str` because `System.route` takes one: the ranking made for routing is then reused to select passages.
    """

    corpus: CorpusView
    analysis: QueryAnalysis

    @classmethod
    def bind(cls, text: str, corpus: CorpusView) -> Self:
        """Reuses what `text` already has, if it is a `Query`."""
        if isinstance(text, cls) and text.corpus is corpus:
            return text
        query = cls(text)
        query.corpus, query.analysis = corpus, text.analysis if isinstance(text, cls) else QueryAnalysis(text)
        return query

    @cached_property
    def ranking(self) -> Ranking:
        return rank_pages(self.corpus, self.analysis)


def search_pages(corpus: CorpusView, text: str) -> list[PageHit]:
    """The ranked pages, or none if the corpus seems to have no answer."""
    query = Query.bind(text, corpus)
    ranking = query.ranking
    scores = [hit.score for hit in ranking.hits]
    dense_scores = ranking.dense_scores
    if dense_scores and should_abstain(corpus.index, query.analysis, scores, ranking.coverage, dense_scores):
        return []
    return ranking.hits


def rank_pages(corpus: CorpusView, query: QueryAnalysis, use_keywords: bool = True, use_dense: bool = True) -> Ranking:
    index = corpus.index
    vectors = index.load_vectors() if use_dense and query.terms else None
    dense_scores = compute_dense_scores(vectors, query.embedding) if vectors else None
    terms = select_rare_terms(corpus, query.terms, _MAX_TERMS) if use_keywords else []
    term_weights = _compute_term_weights(corpus, query, terms, use_surprisal=dense_scores is not None)
    keyword_scores: dict[int, float] = defaultdict(float)
    coverages: dict[int, float] = defaultdict(float)
    for term in terms:
        for passage_id, score in index.match_passages([term], _MAX_PASSAGES_PER_TERM).items():
            keyword_scores[passage_id] += score
            coverages[passage_id] += term_weights[term]
    page_scores = _normalize_scores(index.match_pages(terms, _CANDIDATE_COUNT))
    link_scores = _normalize_scores(index.match_links(terms, _MAX_LINKS))
    candidate_ids = sorted(keyword_scores, key=keyword_scores.__getitem__, reverse=True)[: 3 * _CANDIDATE_COUNT]
    candidate_ids += dense_scores.find_nearest_passages(_CANDIDATE_COUNT) if dense_scores else []
    candidate_ids += [passage.id for path in link_scores for passage in index.get_page_passages(path)[:1]]
    passages = index.get_passages(candidate_ids)
    passage_ids = [passage.id for passage in passages]
    similarities = dense_scores.get_centered_scores(passage_ids) if dense_scores else [0.0] * len(passages)
    max_keyword_score = max(keyword_scores.values(), default=1)
    scores_by_page: dict[str, dict[int, float]] = defaultdict(dict)
    for passage, similarity in zip(passages, similarities, strict=True):
        # Squared, so that one word shared by chance, as across languages, contributes almost nothing.
        score = _COVERAGE_WEIGHT * coverages[passage.id] ** 2
        score += _PASSAGE_KEYWORD_WEIGHT * keyword_scores[passage.id] / max_keyword_score
        scores_by_page[passage.path][passage.start] = score + _DENSE_WEIGHT * similarity
    coverage = max(coverages.values(), default=0.0)
    page_weight = _PAGE_KEYWORD_WEIGHT + _PAGE_KEYWORD_COVERAGE_BONUS * coverage**3
    hits = []
    for path, scores in scores_by_page.items():
        # Log-sum-exp: several good passages score slightly more than one.
        pooled = _POOLING_TEMPERATURE * np.logaddexp.reduce(np.array(list(scores.values())) / _POOLING_TEMPERATURE)
        page_score = max(page_scores.get(path, 0), _LINK_WEIGHT * link_scores.get(path, 0))
        hits.append(PageHit(path, float(pooled) + page_weight * page_score, scores))
    return Ranking(_sort_hits(corpus, hits), coverage, dense_scores)


def _sort_hits(corpus: CorpusView, hits: list[PageHit]) -> list[PageHit]:
    """A replacement that moves above a superseded page takes that page's score, so the scores remain descending."""
    scores = {hit.path: hit.score for hit in sorted(hits, key=lambda hit: (-hit.score, hit.path))}
    passages = {hit.path: hit.passages for hit in hits}
    ranked_scores = chain(scores.values(), repeat(min(scores.values(), default=0.0)))
    paths = promote_replacements(corpus, scores)
    return [PageHit(path, score, passages.get(path, {})) for path, score in zip(paths, ranked_scores, strict=False)]


def select_rare_terms(corpus: CorpusView, terms: Iterable[str], max_count: int) -> list[str]:
    """The rarest of `terms` in the corpus. Very frequent terms do not discriminate, and are slow to match."""
    counts = sorted((count, term) for term in set(terms) if (count := corpus.index.count_passages(term)))
    max_frequency = max(500, corpus.index.count_passages("") // 5)
    return [term for rank, (count, term) in enumerate(counts[:max_count]) if count <= max_frequency or rank == 0]


def _compute_term_weights(
    corpus: CorpusView, query: QueryAnalysis, selected_terms: list[str], use_surprisal: bool
) -> dict[str, float]:
    """Each term's share of the query. IDF alone overweights "how" and "my", which are rare in a manual."""

    def get_word_weight(word: str) -> float:
        weight = min(max(query.surprisals[word] - 7, 0.3), 6) if use_surprisal else 1
        is_known_date = word in query.date_words and corpus.index.count_passages(query.word_terms[word][0])
        return _DATE_WEIGHT * weight if is_known_date else weight

    weights = {
        term: (corpus.compute_idf(term) + 0.01) * get_word_weight(word)
        for word in query.words
        for term in query.word_terms[word]
        if term in selected_terms or not corpus.index.count_passages(term)
    }
    total = sum(weights.values())
    return {term: weight / total for term, weight in weights.items()}


def _normalize_scores(scores: dict[str, float]) -> dict[str, float]:
    max_score = max(scores.values(), default=1)
    return {key: score / max_score for key, score in scores.items()}
