"""Reorders a query's pages so that a newer statement comes before the older one that it contradicts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pipeline.markdown.blocks import get_line_number
from pipeline.markdown.sections import split_passages
from pipeline.markdown.words import extract_terms
from pipeline.retrieval.budget import select_excerpts
from pipeline.retrieval.search import PageHit, Query
from pipeline.sources.grounding.claims import extract_statements
from pipeline.trust.conflicts import Statement, load_page_conflicts
from pipeline.trust.ledger import Ledger

_MAX_NEWER_STATEMENTS_PER_PAGE = 2
# An older statement moves another page up only if it matches the query this well, relative to the best in its excerpt.
_MIN_RELATIVE_MATCH = 0.5


def promote_newer_facts(
    ledger: Ledger, query: Query, hits: Sequence[PageHit], ranked_hits: Mapping[str, PageHit], budget: int
) -> list[PageHit]:
    """`hits`, in which the page of a newer statement precedes that of the older, and selects that statement's passage.

    `ranked_hits` has the scores of the pages that were ranked but not routed.
    """
    hits_by_path = {**ranked_hits, **{hit.path: hit for hit in hits}}
    paths: dict[str, None] = {}
    for hit in hits:
        for newer in list(_find_newer_statements(ledger, query, hit, budget))[:_MAX_NEWER_STATEMENTS_PER_PAGE]:
            newer_hit = hits_by_path.get(newer.path) or PageHit(newer.path)
            top_score = max([0.0, *hit.passages.values(), *newer_hit.passages.values()]) + 1e-6
            passage_start = _find_passage_start(ledger.get_served_text(newer.path), newer.unit.line)
            hits_by_path[newer.path] = replace(newer_hit, passages=newer_hit.passages | {passage_start: top_score})
            paths.setdefault(newer.path)
        paths.setdefault(hit.path)
    return [hits_by_path[path] for path in paths]


def _find_newer_statements(ledger: Ledger, query: Query, hit: PageHit, budget: int) -> Iterator[Statement]:
    """Newest first."""
    if not (conflicts := [conflict for conflict in load_page_conflicts(ledger, hit.path) if conflict.is_outdated]):
        return
    weights = {term: query.corpus.compute_idf(term) for term in query.analysis.terms}

    def compute_match(*texts: str) -> float:
        return sum(weights.get(term, 0) for term in set(extract_terms(" ".join(texts))))

    content = select_excerpts([hit], {hit.path: ledger.get_served_text(hit.path)}, budget)[hit.path].content
    best_match = max((compute_match(unit.key) for unit in extract_statements(content)), default=0)
    for conflict in sorted(conflicts, key=lambda conflict: -conflict.other.time):
        unit = conflict.statement.unit
        match = compute_match(unit.key, unit.heading, conflict.other.unit.key)
        if unit.body in content and match >= _MIN_RELATIVE_MATCH * best_match:
            yield conflict.other


def _find_passage_start(text: str, line: int) -> int:
    starts = (passage.start for passage in split_passages(text) if get_line_number(text, passage.start) <= line)
    return max(starts, default=0)
