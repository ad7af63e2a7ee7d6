"""Computes a passage's `Trust` from the ledger and from the other pages that match the query."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from pipeline.markdown import fields
from pipeline.markdown.sections import split_passages
from pipeline.markdown.units import split_units
from pipeline.results import Trust
from pipeline.retrieval.corpus import CorpusView
from pipeline.retrieval.search import PageHit
from pipeline.sources.grounding.claims import Claim, extract_statements, parse_claim, replace_links_with_labels
from pipeline.trust.ledger import Ledger
from pipeline.trust.records import PageRecord

_MAX_COMPARED_PAGES = 8
_MAX_CLAIMS_PER_PAGE = 30


class Corroboration:
    """Compares each page's best passage. A derived page, a transcript or a copy of the passage is not independent."""

    def __init__(self, ledger: Ledger, corpus: CorpusView, hits: Sequence[PageHit]) -> None:
        self._ledger, self._corpus, self._hits = ledger, corpus, hits

    def compute_trust(self, record: PageRecord, hit: PageHit, content: str, conflicting_paths: Iterable[str]) -> Trust:
        """`conflicting_paths` are the pages that have a stored conflict with `content`."""
        page_claims = self._claims_by_path[hit.path] if hit.path in self._claims_by_path else self._extract_claims(hit)
        distinct_pages = {
            frozenset(claims): path for path, claims in reversed(self._claims_by_path.items()) if path != record.path
        }
        supporting_paths, contradicting_paths = set(), set(conflicting_paths) - {record.path}
        for path in distinct_pages.values():
            other_claims = self._claims_by_path[path]
            if len(page_claims) > 1 and other_claims.keys() == page_claims.keys():
                continue
            related_pairs = [
                (text, other_claim, claim)
                for text, other_claim in other_claims.items()
                for claim in page_claims.values()
                if other_claim.has_shared_terms(claim)
            ]
            agreeing = {text: claim for text, other_claim, claim in related_pairs if other_claim.agrees_with(claim)}
            # A table or a list may pair the same terms with several values, so a match rules out a contradiction.
            contradicting = [
                text
                for text, other_claim, claim in related_pairs
                if claim not in agreeing.values() and other_claim.contradicts(claim)
            ]
            if any(self._corpus.is_evidence(path, text) for text in contradicting if text not in agreeing):
                contradicting_paths.add(path)
            elif any(self._corpus.is_evidence(path, text) for text in agreeing):
                supporting_paths.add(path)
        depth = compute_depth(self._ledger, record, content)
        return Trust(depth, len(supporting_paths - contradicting_paths), len(contradicting_paths))

    @cached_property
    def _claims_by_path(self) -> dict[str, dict[str, Claim]]:
        return {hit.path: self._extract_claims(hit) for hit in self._hits[:_MAX_COMPARED_PAGES]}

    def _extract_claims(self, hit: PageHit) -> dict[str, Claim]:
        text = self._corpus.text(hit.path)
        passages = split_passages(text)
        best = max(passages, key=lambda passage: hit.passages.get(passage.start, -1), default=None)
        units = extract_statements(text if len(passages) == 1 else text[best.start : best.end]) if best else []
        return {unit.body: parse_claim(replace_links_with_labels(unit.key)) for unit in units[:_MAX_CLAIMS_PER_PAGE]}


def compute_depth(ledger: Ledger, record: PageRecord, content: str) -> int:
    """The minimum provenance depth of the sentences in `content`: 0 no source, 1 first-hand, 2 cited and verified."""
    trusted, citations = ledger.get_text(record.trusted), ledger.get_citations(path=record.path)
    is_derived = fields.is_derived(trusted)
    if not trusted:
        return 0
    if not citations and record.trusted == record.served:
        return int(not is_derived)
    served = ledger.get_text(record.served)
    cited_keys = {unit.key for citation in citations for unit in split_units(citation.text)}
    trusted_keys, served_keys = ({unit.key for unit in split_units(text)} for text in (trusted, served))
    content_keys = {unit.key for unit in split_units(content or served) if unit.kind not in ("heading", "front_matter")}
    depths = (
        0 if key not in trusted_keys else 2 if key in cited_keys else int(not is_derived)
        for key in content_keys & served_keys - {""}
    )
    return min(depths, default=0)
