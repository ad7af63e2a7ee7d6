"""Chooses the placement of a new text with the default models, by a linear score for each candidate."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from pipeline.markdown.sections import get_title, parse_sections, strip_link_targets, summarize_page
from pipeline.markdown.words import extract_terms
from pipeline.models.embedded.embedder import embed_cached
from pipeline.retrieval.analysis import QueryAnalysis
from pipeline.retrieval.corpus import CorpusView
from pipeline.retrieval.search import PageHit, rank_pages
from pipeline.sources.grounding.claims import extract_statements, parse_claim, replace_links_with_labels
from pipeline.sources.grounding.restatement import RestatementChecker
from pipeline.sources.grounding.source_text import SourceText
from pipeline.systems.interface import Placement
from pipeline.systems.placement import NEW_FILE, can_accept_placement, is_entailed_by_page

WEIGHTS_FILE = Path(__file__).with_name("placement_weights.json")

_MAX_CANDIDATE_PAGES = 4
_MAX_DUPLICATE_SEARCH_PAGES = 2
_MAX_CANDIDATE_SECTIONS = 10
_MAX_EMBEDDING_TOKENS = 160
_MIN_RETAINED_TERM_SHARE = 0.85


@dataclass(frozen=True)
class PlacementCandidate:
    placement: Placement
    features: dict[str, float]


def choose_placement(text: str, corpus: CorpusView) -> Placement:
    hits = rank_pages(corpus, QueryAnalysis(text)).hits
    for hit in hits[:_MAX_DUPLICATE_SEARCH_PAGES]:
        if is_duplicate(corpus.text(hit.path), text):
            return Placement("duplicate", hit.path)
    candidates = build_candidates(text, corpus, hits)
    return candidates[select_best_candidate(candidates, _load_weights())].placement


def select_best_candidate(candidates: list[PlacementCandidate], weights: dict[str, float]) -> int:
    scores = [
        sum(weights.get(name, 0) * value for name, value in candidate.features.items()) for candidate in candidates
    ]
    return int(np.argmax(scores))


def is_duplicate(page: str, text: str) -> bool:
    source = SourceText(page)
    new_sentences = (
        replace_links_with_labels(unit.key) for unit in extract_statements(text) if not source.has_sentence(unit.key)
    )
    return is_entailed_by_page(page, text, RestatementChecker()) and not any(
        _is_extended_sentence(sentence, source) for sentence in new_sentences
    )


def _is_extended_sentence(sentence: str, source: SourceText) -> bool:
    """Whether `sentence` retains the terms of a line of `source` and adds others.

    A paraphrase replaces terms instead. An extended sentence has new information, which the entailment model misses.
    """
    terms = parse_claim(sentence).content_terms
    terms_by_line = (parse_claim(line).content_terms for line in source.lines)
    has_retained_line = any(
        len(line_terms) >= 3 and len(line_terms & terms) >= _MIN_RETAINED_TERM_SHARE * len(line_terms)
        for line_terms in terms_by_line
    )
    return has_retained_line and not terms <= parse_claim(" ".join(source.select_premises(sentence))).content_terms


@cache
def _load_weights() -> dict[str, float]:
    return dict(json.loads(WEIGHTS_FILE.read_bytes()))


def build_candidates(text: str, corpus: CorpusView, hits: list[PageHit]) -> list[PlacementCandidate]:
    term_weights = {term: corpus.compute_idf(term) ** 2 + 0.01 for term in sorted(set(extract_terms(text)))}
    unknown_terms = [term for term in term_weights if not corpus.index.count_passages(term)]
    eligible_hits = [hit for hit in hits if can_accept_placement(corpus.text(hit.path))][:_MAX_CANDIDATE_PAGES]
    embedding = embed_cached([strip_link_targets(text)], _MAX_EMBEDDING_TOKENS)[0]
    vectors = corpus.index.load_vectors()
    similarities = np.einsum("pd,d->p", vectors.matrix, embedding) if vectors else np.full(1, 0.5)
    corpus_features = {"usual_meaning": similarities.mean(), "near_meaning": np.percentile(similarities, 90)}
    text_features = {"is": 1.0, "unknown_words": _compute_coverage(term_weights, unknown_terms)}
    candidates = [PlacementCandidate(NEW_FILE, _prefix_features("file", corpus_features | text_features))]
    for hit in eligible_hits:
        best_other_score = max((other.score for other in eligible_hits if other is not hit), default=hit.score)
        score_margin = float(np.tanh(hit.score - best_other_score))
        candidates += _build_page_candidates(hit.path, corpus, term_weights, embedding, score_margin)
    return candidates


def _build_page_candidates(
    path: str, corpus: CorpusView, term_weights: dict[str, float], embedding: np.ndarray, score_margin: float
) -> list[PlacementCandidate]:
    page = corpus.text(path)
    title = get_title(path, page)
    bodies = {
        section: strip_link_targets(page[section.heading.end : section.direct_content_end]).strip()
        for section in parse_sections(page)
    }
    coverages = {
        section: _compute_coverage(term_weights, extract_terms(f"{section.heading.title} {body}"))
        for section, body in bodies.items()
        if body
    }
    sections = sorted(coverages, key=lambda section: -coverages[section])[:_MAX_CANDIDATE_SECTIONS]
    heading_texts = [
        f"{title}. {section.heading.title}." if section.heading.title != title else f"{title}." for section in sections
    ]
    section_texts = [
        f"{heading_text} {' '.join(bodies[section].split())}"
        for heading_text, section in zip(heading_texts, sections, strict=True)
    ]
    vectors = embed_cached([title, summarize_page(path, page), *heading_texts, *section_texts], _MAX_EMBEDDING_TOKENS)
    similarities = np.einsum("td,d->t", vectors, embedding)
    heading_similarities, body_similarities = (
        similarities[2:].reshape(2, -1) if sections else (similarities[:1], similarities[1:2])
    )

    def compute_heading_coverage(heading: str) -> float:
        heading_weights = {term: corpus.compute_idf(term) + 0.01 for term in extract_terms(heading)}
        return _compute_coverage(heading_weights, term_weights)

    page_features = {
        "is": 1.0,
        "lead": score_margin,
        "title_meaning": similarities[0],
        "summary_meaning": similarities[1],
        "mean_meaning": body_similarities.mean(),
        "best_meaning": body_similarities.max(),
        "page_words": _compute_coverage(term_weights, extract_terms(page)),
        "title_words": compute_heading_coverage(title),
    }
    candidates = [PlacementCandidate(Placement("new_section", path), _prefix_features("page", page_features))]
    for index, section in enumerate(sections):
        section_features = {
            "heading_meaning": heading_similarities[index],
            "body_meaning": body_similarities[index],
            "body_words": coverages[section],
            "heading_words": compute_heading_coverage(section.heading.title),
            "is_opening": float(section.heading.level == 1),
        }
        placement = Placement("extend_section", path, " > ".join(section.heading_path))
        candidates.append(PlacementCandidate(placement, _prefix_features("section", page_features | section_features)))
    return candidates


def _compute_coverage(weights: dict[str, float], terms: Iterable[str]) -> float:
    return sum(weights.get(term, 0) for term in sorted(set(terms))) / (sum(weights.values()) or 1)


def _prefix_features(prefix: str, features: dict[str, float]) -> dict[str, float]:
    return {f"{prefix}_{name}": float(value) for name, value in features.items()}
