"""Answers a query with the served passages that fit a token budget."""

from dataclasses import replace

from pipeline.api.newer_facts import promote_newer_facts
from pipeline.api.render import format_fact_change
from pipeline.api.routing import route_query
from pipeline.errors import ModelError
from pipeline.markdown.blocks import parse_blocks
from pipeline.markdown.sections import summarize_page
from pipeline.markdown.words import count_tokens
from pipeline.models.embedded.preload import preload_embedder_tokenizer
from pipeline.results import Answer, Page, Result, Trust
from pipeline.retrieval.budget import Excerpt, select_excerpts
from pipeline.retrieval.search import PageHit, Query, rank_pages
from pipeline.storage.files import compute_hash
from pipeline.trust.conflicts import load_page_conflicts, select_conflicts
from pipeline.trust.corroboration import Corroboration
from pipeline.trust.fact_changes import list_fact_changes
from pipeline.trust.ledger import Ledger
from pipeline.trust.notices import build_page, format_conflicts, join_notices
from pipeline.trust.outdated_text import get_page_notice
from pipeline.trust.records import PageRecord
from pipeline.trust.tracker import TrustTracker
from pipeline.write.concepts.concept_store import ConceptStore

DEFAULT_BUDGET = 2000
NO_MATCH_MESSAGE = "Nothing in the knowledge base matches this query."
_OVERHEAD_TOKENS_PER_RESULT = 16
_EMPTY_EXCERPT = Excerpt("", ())


def answer_query(
    tracker: TrustTracker, query: str, budget: int, stale_days: float, concept_store: ConceptStore
) -> Answer:
    preload_embedder_tokenizer()
    parse_blocks("")  # Loads the parser concurrently with the tokenizer.
    view = tracker.refresh(paths=())
    routed = route_query(tracker, view, query)
    if not routed.records:
        return Answer([], count_tokens(NO_MATCH_MESSAGE), NO_MATCH_MESSAGE)
    ranked_hits = {hit.path: hit for hit in _get_page_hits(routed.query)}
    hits = [ranked_hits.get(record.path) or PageHit(record.path) for record in routed.records]
    tracker.refresh_conflicts(view, (hit.path for hit in hits))
    ledger = tracker.ledger
    builders = [
        _ResultBuilder(ledger, record, hit, stale_days, concept_store)
        for hit in promote_newer_facts(ledger, routed.query, hits, ranked_hits, budget)
        if (record := ledger.get_record(hit.path))
    ]
    included: list[_ResultBuilder] = []
    overhead = 0
    for builder in builders:
        page_overhead = builder.count_result_tokens(_EMPTY_EXCERPT)
        if not included or overhead + page_overhead <= budget // 2:
            included.append(builder)
            overhead += page_overhead
    texts = {builder.hit.path: builder.text for builder in included}
    excerpt_budget = budget - overhead
    while True:
        excerpts = select_excerpts([builder.hit for builder in included], texts, excerpt_budget)
        token_count = sum(builder.count_result_tokens(excerpts[builder.hit.path]) for builder in included)
        if token_count <= budget or excerpt_budget <= 0:
            break
        excerpt_budget -= token_count - budget
    corroboration = Corroboration(ledger, routed.query.corpus, list(ranked_hits.values()))
    results = [builder.build_result(excerpts[builder.hit.path], corroboration) for builder in included]
    omitted_paths = ", ".join(builder.hit.path for builder in builders if builder not in included)
    return Answer(results, token_count, f"Left out for the budget: {omitted_paths}" if omitted_paths else None)


class _ResultBuilder:
    """One page's result. Its notice and its fact changes, and so its token count, depend on the excerpt."""

    def __init__(
        self, ledger: Ledger, record: PageRecord, hit: PageHit, stale_days: float, concept_store: ConceptStore
    ) -> None:
        self._ledger, self._record, self.hit = ledger, record, hit
        path, self.text = record.path, ledger.get_text(record.served) if record.seen else ""
        self._summary = summarize_page(path, self.text, concept_store.get_summary(path, compute_hash(self.text)))
        self._page_notice = get_page_notice(ledger, path, self.text, stale_days) if record.seen else None
        self._conflicts = load_page_conflicts(ledger, path)

    def count_result_tokens(self, excerpt: Excerpt) -> int:
        page, changes = self._build_page(excerpt), list_fact_changes(self._ledger, self._record, excerpt.content)
        return (
            _OVERHEAD_TOKENS_PER_RESULT
            + count_tokens(f"{page.path}{page.notice or ''}{self._summary}")
            + count_tokens(excerpt.content + ", ".join(excerpt.left_out))
            + sum(count_tokens(format_fact_change(change)) for change in changes)
        )

    def build_result(self, excerpt: Excerpt, corroboration: Corroboration) -> Result:
        trust = Trust(0, 0, 0)
        if self._record.seen:
            paths = (conflict.other.path for conflict in select_conflicts(self._conflicts, excerpt.content))
            trust = corroboration.compute_trust(self._record, self.hit, excerpt.content, paths)
            trust = replace(trust, changes=list_fact_changes(self._ledger, self._record, excerpt.content))
        return Result(**vars(self._build_page(excerpt)) | vars(excerpt), summary=self._summary, trust=trust)

    def _build_page(self, excerpt: Excerpt) -> Page:
        conflict_notice = format_conflicts(select_conflicts(self._conflicts, excerpt.content))
        return build_page(self._record, "", join_notices(self._page_notice, conflict_notice))


def _get_page_hits(query: Query) -> list[PageHit]:
    """The scores that passages are selected by, whichever system routed the query."""
    try:
        return query.ranking.hits
    except ModelError:
        return rank_pages(query.corpus, query.analysis, use_dense=False).hits
