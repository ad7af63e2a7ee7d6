"""Decides whether a page may be published, and with which caveats."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pipeline.errors import PeripheralError
from pipeline.markdown import fields
from pipeline.markdown.tables import normalize_cell, parse_table_rows
from pipeline.markdown.tiers import Tier, get_item_tier, get_page_tier, get_strictest_tier
from pipeline.publish import page
from pipeline.results import Held
from pipeline.settings import Settings
from pipeline.sources.declared import Source, list_items, load_sources
from pipeline.sources.item_reader import ItemReader
from pipeline.storage.page_tree import read_limited_bytes
from pipeline.trust.records import Citation
from pipeline.trust.staleness import get_staleness_cause
from pipeline.write.writer import PageWriter


def get_effective_tier(writer: PageWriter, path: str, sources: dict[str, Source]) -> Tier:
    """Return the strictest current tier among all versions of the page and of every source that it cites."""

    def get_recorded_tier(page_path: str) -> Tier:
        record = writer.ledger.get_record(page_path)
        return get_strictest_tier(writer.get_versions(record) if record and record.seen else [])

    citations, versions = writer.ledger.get_citations(path=path), writer.get_versions(writer.ledger.get_record(path))
    source_names = {
        *(citation.source for citation in citations),
        *(name for text in versions for name in fields.get_values(text, "sources")),
    }
    declared_sources = (sources.get(name.partition(":")[0]) for name in source_names if ":" in name)
    cited_page_tiers = (get_recorded_tier(name) for name in source_names if writer.ledger.get_record(name))
    return max(
        [
            get_recorded_tier(path),
            *cited_page_tiers,
            *(source.tier for source in declared_sources if source),
            *(_read_current_tier(citation) for citation in citations if citation.file),
        ]
    )


def _read_current_tier(citation: Citation) -> Tier:
    """Return the stricter of the tier recorded at ingestion and the current `tier` field of `citation.file`."""
    with suppress(OSError):
        return get_item_tier(read_limited_bytes(Path(citation.file)).decode(errors="replace"), citation.tier)
    return citation.tier


@dataclass
class PublishValidator:
    """`omissions` accumulates the public pages that were fully or partly omitted, each with its cause."""

    writer: PageWriter
    state_directory: Path
    settings: Settings
    omissions: list[Held] = field(default_factory=list)

    def build_public_text(self, path: str, is_requested: bool) -> str | None:
        """Return the text to publish, or None. A tier B page is published only if it `is_requested` explicitly."""
        max_tier: Tier = "B" if is_requested else "A"
        ledger = self.writer.ledger
        versions = trusted, _, file_text = self.writer.get_versions(ledger.get_record(path))
        if min(map(get_page_tier, versions)) > max_tier and not is_requested:
            return None
        tier = get_effective_tier(self.writer, path, self._sources)
        if tier > max_tier and is_requested:
            raise PeripheralError(f"{path} is tier {tier}, which is never published")
        if tier > max_tier or not trusted:
            is_new = get_page_tier(trusted) > max_tier
            cause = "it is new, or newly public, and not approved" if is_new else f"its source is tier {tier}"
            if get_page_tier(file_text) <= max_tier:
                self.omissions.append(Held(path, cause))
            return None
        body, has_unverified_changes = page.build_public_body(path, versions, max_tier)
        if violation := self._find_violation(path, page.assemble_page(trusted, body, []), fields.is_derived(trusted)):
            self.omissions.append(Held(path, violation))
            return None
        if any(
            "tier" in row.header and row.is_data and normalize_cell(row.get_cell("tier"))[-1:] not in "abc"
            for row in parse_table_rows(trusted)
        ):
            self.omissions.append(Held(path, "table rows whose tier is not A, B or C were left out"))
        staleness_causes = {
            get_staleness_cause(ledger, citation, self.settings.stale_days) or ""
            for citation in ledger.get_citations(path=path)
        }
        caveats = [*fields.get_values(trusted, "caveat"), *fields.get_values(trusted, "caveats")]
        caveats += [f"This page may be out of date: its source {cause}." for cause in sorted(staleness_causes - {""})]
        if has_unverified_changes:
            self.omissions.append(Held(path, "its unverified changes were left out; approve them to publish them"))
            caveats.append("Recent changes to this page are unverified, and were left out.")
        return page.assemble_page(trusted, body, caveats)

    def _find_violation(self, path: str, text: str, is_derived: bool) -> str | None:
        if self._reader.is_private(f"{path} {text}"):
            return "it contains a term from the private list"
        if is_derived and self._reader.names.find_spans(text):
            return "it contains a name from the list of names"
        if page.has_html_tier_column(text):
            return "it has tiers in an HTML table; convert the table to Markdown"
        citations = self.writer.ledger.get_citations(path=path)
        file_citations = (citation for citation in citations if citation.file and Path(citation.file).exists())
        if any(citation.source not in self._included_item_keys for citation in file_citations):
            return "its source file is no longer included in any declared source"
        return None

    @cached_property
    def _sources(self) -> dict[str, Source]:
        return load_sources(self.state_directory)

    @cached_property
    def _reader(self) -> ItemReader:
        return ItemReader(self.settings, self.state_directory)

    @cached_property
    def _included_item_keys(self) -> set[str]:
        existing_sources = (source for source in self._sources.values() if source.folder.is_dir())
        return {item.key for source in existing_sources for item in list_items(source, self.writer.directory.root)}
