"""Resolves the sources that a write cites, applies the gates to them, and verifies the written text against them."""

import re
import time
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pipeline.errors import UnreadablePageError
from pipeline.judge.omission import remove_units
from pipeline.markdown.blocks import replace_spans
from pipeline.markdown.links import find_links
from pipeline.markdown.resolver import LinkResolver
from pipeline.markdown.tables import parse_table_rows
from pipeline.markdown.tiers import Tier, get_page_tier, get_row_tier, get_strictest_tier
from pipeline.markdown.units import split_units
from pipeline.markdown.words import truncate_text
from pipeline.settings import Settings
from pipeline.sources.declared import Source, SourceItem, list_items, load_sources
from pipeline.sources.grounding.checker import Checker, find_unsupported_units
from pipeline.sources.grounding.source_text import SourceText
from pipeline.sources.item_reader import ItemReader, QuarantineError
from pipeline.storage.page_tree import is_page_path
from pipeline.trust.records import Citation
from pipeline.write import gates
from pipeline.write.gates import WriteRefusedError
from pipeline.write.writer import PageWriter

_MAX_REPORTED_UNITS = 3


@dataclass(frozen=True)
class CitedSource:
    """`text` is the full content. Only `trusted_text`, which is trusted and not itself derived, can verify a write."""

    name: str
    text: str
    trusted_text: str
    content_hash: str
    tier: Tier
    file: str = ""

    def build_citation(self, path: str, text: str) -> Citation:
        return Citation(path, self.name, "write", text, self.content_hash, time.time(), self.tier, self.file)


@dataclass
class SourceFinder:
    writer: PageWriter
    state_directory: Path
    settings: Settings
    _items_by_source: dict[str, dict[str, SourceItem]] = field(default_factory=dict)

    def find_source(self, name: str) -> CitedSource | None:
        """Return None if `name` is a URL or free text, which can be recorded but not verified."""
        source_name, _, item_name = name.partition(":")
        if item_name and (source := self._sources.get(source_name)):
            return self._load_item(source, item_name)
        return None if "://" in name else self._load_page(name)

    @cached_property
    def _sources(self) -> dict[str, Source]:
        return load_sources(self.state_directory)

    @cached_property
    def _reader(self) -> ItemReader:
        return ItemReader(self.settings, self.state_directory)

    def _load_item(self, source: Source, item_name: str) -> CitedSource:
        if source.name not in self._items_by_source:
            items = list_items(source, self.writer.directory.root)
            self._items_by_source[source.name] = {item.name: item for item in items}
        if not (item := self._items_by_source[source.name].get(item_name)):
            raise WriteRefusedError(f"source {source.name} does not include the file {item_name}")
        try:
            redacted = self._reader.read_item(item)
        except (QuarantineError, UnreadablePageError) as error:
            raise WriteRefusedError(f"{item.key} cannot be used as a source: {error}") from None
        return CitedSource(item.key, redacted.text, redacted.text, redacted.hash, redacted.tier, str(item.file))

    def _load_page(self, name: str) -> CitedSource | None:
        writer = self.writer
        raw_target = next((link.target for link in find_links(name)), name)
        target = re.sub(r"#.*|:\d+$", "", raw_target)
        resolver = LinkResolver(writer.directory.get_stamps())
        path = resolver.resolve_link(target.removeprefix(f"{writer.directory.root}/"), "")
        if not (record := writer.get_current_record(path) if path else None):
            if is_page_path(Path(target).name) or name.startswith("[["):
                raise WriteRefusedError(
                    f"there is no page {name}; cite a page of the base, NAME:FILE of a declared source, or a URL"
                )
            return None
        trusted, served, _ = versions = writer.get_versions(record)
        if not all(map(gates.is_source, versions)):
            raise WriteRefusedError(
                f"{record.path} is a derived page, which is never a source; cite its original source instead"
            )
        citations = writer.ledger.get_citations(path=record.path)
        cited_keys = {unit.key for citation in citations for unit in split_units(citation.text)} - {""}
        trusted = remove_units(trusted, {unit for unit in split_units(trusted) if unit.key in cited_keys})
        # Verification must not make the content of a private row publishable.
        private_rows = (row for row in parse_table_rows(trusted) if get_row_tier(row) > get_page_tier(trusted))
        trusted = replace_spans(trusted, ((row.start, row.end, "") for row in private_rows))
        return CitedSource(record.path, served, trusted, record.served, get_strictest_tier(versions))


def verify_text(text: str, sources: list[CitedSource], checker: Checker) -> bool:
    """Return whether the trusted text of `sources` supports all of `text`.

    Raise `WriteRefusedError` for a statement that not even the full text of `sources` supports.
    """
    trusted_text = "\n\n".join(source.trusted_text for source in sources)
    full_text = "\n\n".join(source.text for source in sources)
    if not (failures := find_unsupported_units(text, SourceText(trusted_text), checker)):
        return True
    if full_text != trusted_text:
        failures = find_unsupported_units(text, SourceText(full_text), checker)
    # A heading is a label chosen by the author, so an unsupported heading only leaves the text unverified.
    if failures := [failure for failure in failures if failure.unit.kind != "heading"]:
        details = " ".join(
            f'"{truncate_text(failure.unit.key, 80)}": {failure.cause}.' for failure in failures[:_MAX_REPORTED_UNITS]
        )
        raise WriteRefusedError(f"{details} Correct that text to match the source, or omit it.")
    return False
