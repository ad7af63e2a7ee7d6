"""Routes a query to pages, judging first the pending changes that could affect the result."""

import logging
from dataclasses import dataclass

from pipeline.errors import ModelError, PeripheralError
from pipeline.markdown.words import extract_terms
from pipeline.models.embedded.registry import EMBEDDER
from pipeline.retrieval.embedding import embed_missing_passages
from pipeline.retrieval.search import Query, rank_pages
from pipeline.storage.page_tree import try_read_page
from pipeline.systems.interface import MAX_ROUTED_PAGES, System
from pipeline.trust.records import PageRecord
from pipeline.trust.tracker import TrustTracker, View

log = logging.getLogger(__name__)

MAX_QUERY_CHARACTERS = 4000
_MAX_PAGES_JUDGED_BEFORE_ROUTING = 3
_MAX_PASSAGES_EMBEDDED = 128


@dataclass(frozen=True)
class RoutedQuery:
    query: Query
    records: list[PageRecord]


def route_query(tracker: TrustTracker, view: View, text: str) -> RoutedQuery:
    """Other pending changes are left unjudged, so a large pull does not delay the query."""
    if not text.strip() or len(text) > MAX_QUERY_CHARACTERS:
        raise PeripheralError(f"a query needs 1 to {MAX_QUERY_CHARACTERS} characters")
    query = Query.bind(text, view.corpus)
    paths = _select_relevant_changes(tracker, view.scan.pending, query)
    while True:
        view = tracker.refresh(paths, previous=view)
        query = Query.bind(query, view.corpus)
        paths = _route_with_fallback(tracker.system, query)
        if view.scan.pending.isdisjoint(paths):
            records = filter(None, map(tracker.ledger.get_record, paths))
            # A deleted page is reported for as long as its notice lasts.
            return RoutedQuery(query, [record for record in records if record.seen or record.decision != "serve"])


def _route_with_fallback(system: System, query: Query) -> list[str]:
    try:
        if EMBEDDER.directory.exists():
            embed_missing_passages(query.corpus, _MAX_PASSAGES_EMBEDDED)
        return system.route(query, query.corpus)
    except ModelError as error:
        # Routing grants no trust, so it can continue without its model.
        log.warning("Routing by keywords alone: %s", error)
        return [hit.path for hit in rank_pages(query.corpus, query.analysis, use_dense=False).hits[:MAX_ROUTED_PAGES]]


def _select_relevant_changes(tracker: TrustTracker, pending: set[str], query: Query) -> list[str]:
    """Unjudged text is not indexed, so the new lines of the `pending` pages are matched against the query directly."""
    if len(pending) <= _MAX_PAGES_JUDGED_BEFORE_ROUTING:
        return list(pending)
    weights = {term: query.corpus.compute_idf(term) ** 2 for term in query.analysis.terms}
    scores = {}
    for path in pending:
        file_lines = (try_read_page(tracker.tree, path) or "").splitlines()
        new_lines = set(file_lines) - set(query.corpus.text(path).splitlines())
        scores[path] = sum(weights.get(term, 0) for term in set(extract_terms(" ".join(new_lines))))
    relevant = [path for path, score in scores.items() if score > sum(weights.values()) / 5]
    return sorted(relevant, key=lambda path: (-scores[path], path))[:_MAX_PAGES_JUDGED_BEFORE_ROUTING]
