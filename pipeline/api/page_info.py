"""Builds a page's metadata: its tier, provenance and expiry time."""

from collections.abc import Iterable

from pipeline.markdown import fields
from pipeline.markdown.sections import get_title
from pipeline.publish.validation import get_effective_tier
from pipeline.results import About
from pipeline.sources.declared import Source
from pipeline.trust.corroboration import compute_depth
from pipeline.trust.records import PageRecord
from pipeline.trust.staleness import get_staleness_notice
from pipeline.write.writer import PageWriter


def describe_pages(
    writer: PageWriter, records: Iterable[PageRecord], sources: dict[str, Source], stale_days: float
) -> list[About]:
    def describe_page(record: PageRecord) -> About:
        path, text = record.path, writer.ledger.get_text(record.served)
        citations = writer.ledger.get_citations(path=path)
        oldest_check_time = min((citation.time for citation in citations), default=None)
        return About(
            path=path,
            title=get_title(path, text),
            decision=record.decision,
            tier=get_effective_tier(writer, path, sources),
            depth=compute_depth(writer.ledger, record, text),
            is_derived=fields.is_derived(text),
            is_transcript=fields.is_transcript(text),
            sources=fields.get_values(text, "sources"),
            expires=None if oldest_check_time is None else oldest_check_time + stale_days * 86400,
            caveat=get_staleness_notice(writer.ledger, path, stale_days),
        )

    return list(map(describe_page, records))
