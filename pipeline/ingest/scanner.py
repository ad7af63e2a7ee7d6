"""Finds the source items that changed, and assigns the page paths of each item."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from pipeline.errors import PeripheralError
from pipeline.ingest.journal import ItemRecord
from pipeline.ingest.lint import count_words
from pipeline.markdown import fields
from pipeline.markdown.resolver import LinkResolver
from pipeline.markdown.tiers import Tier, get_page_tier
from pipeline.results import Held, Run
from pipeline.settings import Settings
from pipeline.sources.declared import Source, SourceItem, list_items
from pipeline.sources.item_reader import ItemReader
from pipeline.storage.files import compute_hash
from pipeline.storage.page_tree import PageDirectory, read_limited_bytes
from pipeline.trust.records import Citation
from pipeline.trust.renames import match_renames
from pipeline.write import gates
from pipeline.write.naming import generate_numbered_paths
from pipeline.write.writer import PageWriter

SHORT_NOTES_FILE = "short-notes.md"


class SourceScanner:
    def __init__(
        self, sources: dict[str, Source], reader: ItemReader, settings: Settings, writer: PageWriter, run: Run
    ) -> None:
        self._reader, self._settings, self._writer = reader, settings, writer
        self.items: list[SourceItem] = []
        self._scanned_sources: set[str] = set()
        self._unfiltered_resolvers: dict[str, LinkResolver] = {}
        for source in sources.values():
            try:
                self.items += list_items(source, writer.directory.root)
                self._scanned_sources.add(source.name)
            except PeripheralError as error:
                run.skipped.append(Held(source.name, str(error)))
        self.citations: dict[str, list[Citation]] = defaultdict(list)
        for citation in sorted(writer.ledger.get_citations(writer="ingest"), key=lambda citation: citation.part):
            self.citations[citation.source].append(citation)
        self._planned_paths: dict[tuple[str, int], str] = {}
        self._reserved_paths = {
            citation.path.casefold() for citations in self.citations.values() for citation in citations
        }

    def build_item_record(self, item: SourceItem, content_hash: str = "") -> ItemRecord:
        rules = self._reader.rules_hash, item.source.tier, str(item.file), self._settings.lint
        return ItemRecord(self._reader.get_label(item), item.stamp, content_hash, compute_hash(repr(rules)), "done")

    def classify_items(self, stored_records: dict[str, ItemRecord]) -> Iterator[tuple[SourceItem, ItemRecord | None]]:
        """Yield each item with its record, or with None if it changed. A file is read only if its stamp changed."""
        for item in self.items:
            current = self.build_item_record(item)
            stored = stored_records.get(current.key)
            if not stored or stored.rules != current.rules:
                yield item, None
            elif item.stamp and item.stamp == stored.stamp:
                yield item, stored
            else:
                yield item, replace(stored, stamp=item.stamp) if stored.hash == compute_item_hash(item) else None

    def apply_renames(self, texts: dict[SourceItem, str]) -> dict[str, str]:
        """Transfer the citations of each renamed item to its new key, and return a mapping from old to new keys."""
        removed_texts = {
            key: "".join(citation.text for citation in citations)
            for key, citations in self._find_removed_items().items()
        }
        added_texts = {item.key: text for item, text in texts.items() if item.key not in self.citations}
        keys_by_hash = {self.citations[key][0].hash: key for key in removed_texts}
        exact_matches = {
            item.key: keys_by_hash.pop(item_hash)
            for item in texts
            if removed_texts and item.key in added_texts and (item_hash := compute_item_hash(item)) in keys_by_hash
        }
        unmatched_texts = {key: removed_texts[key] for key in keys_by_hash.values()}
        fuzzy_matches = match_renames(unmatched_texts, added_texts, copies=added_texts) if removed_texts else {}
        renames = {old_key: new_key for new_key, old_key in (fuzzy_matches | exact_matches).items()}
        for old_key, new_key in renames.items():
            self.citations[new_key] = self.citations.pop(old_key)
        return renames

    def find_orphans(self, rewritten_items: set[SourceItem]) -> list[Held]:
        """Report the pages whose item was removed, and the items whose page was deleted."""
        orphaned_pages = [
            Held(key, f"it is gone or no longer included; its text stays in {citations[0].path}, with a note")
            for key, citations in self._find_removed_items().items()
            if self._writer.directory.get_file(citations[0].path).exists()
        ]
        existing_paths = self._writer.ledger.get_stamps()
        orphaned_items = [
            Held(citation.source, f"its page {citation.path} was deleted; `peripheral restore` recovers it")
            for item in self.items
            if item not in rewritten_items
            for citation in self.citations.get(item.key, ())
            if citation.path not in existing_paths
        ]
        return orphaned_pages + orphaned_items

    def _find_removed_items(self) -> dict[str, list[Citation]]:
        current_keys = {item.key for item in self.items}
        return {
            key: citations
            for key, citations in self.citations.items()
            if key not in current_keys and key.partition(":")[0] in self._scanned_sources
        }

    def is_excluded_target(self, item: SourceItem, target: str) -> bool:
        """Return whether `target`, which matches no included item, resolves to a note in the source's directory."""
        if item.source.name not in self._unfiltered_resolvers:
            self._unfiltered_resolvers[item.source.name] = LinkResolver(PageDirectory(item.source.folder).get_stamps())
        return bool(self._unfiltered_resolvers[item.source.name].resolve_link(target, item.name))

    def get_citation(self, item: SourceItem, part_number: int) -> Citation | None:
        """`part_number` 0 denotes a short item's section in a short-notes page."""
        return next((citation for citation in self.citations.get(item.key, ()) if citation.part == part_number), None)

    def get_page_path(self, item: SourceItem, part_number: int) -> str:
        if citation := self.get_citation(item, part_number):
            return citation.path
        if (item.key, part_number) not in self._planned_paths:
            file_stem = posixpath.splitext(posixpath.basename(item.name))[0].lstrip(".")
            stem = f"{self._get_output_directory(item)}/{file_stem}"
            self._planned_paths[item.key, part_number] = path = next(
                path
                for path in generate_numbered_paths(stem + (f"-{part_number}" if part_number > 1 else ""))
                if path.casefold() not in self._reserved_paths and self._is_path_available(path, item)
            )
            self._reserved_paths.add(path.casefold())
        return self._planned_paths[item.key, part_number]

    def get_short_notes_path(self, item: SourceItem, word_count: int, tier: Tier) -> str:
        """Return the first short-notes page in the item's directory that has `tier` and capacity for `word_count`."""
        if citation := self.get_citation(item, 0):
            return citation.path
        stem = f"{self._get_output_directory(item)}/{SHORT_NOTES_FILE.removesuffix('.md')}"
        for path in generate_numbered_paths(stem):
            text = self._writer.get_served_text(path)
            has_capacity = count_words(fields.get_body(text)) + word_count <= self._settings.lint.most_words
            is_compatible = (
                fields.is_derived(text) and fields.get_value(text, "type") == "notes" and get_page_tier(text) == tier
            )
            can_append = is_compatible and (has_capacity or item.key in fields.get_values(text, "sources"))
            if can_append or self._writer.is_path_unused(path):
                return path
        raise AssertionError

    def resolve_linked_item(self, item: SourceItem, target: str) -> SourceItem | None:
        resolver, items_by_name = self._link_indexes[item.source.name]
        return items_by_name.get(resolver.resolve_link(target, item.name) or "")

    @cached_property
    def _link_indexes(self) -> dict[str, tuple[LinkResolver, dict[str, SourceItem]]]:
        items_by_source: dict[str, dict[str, SourceItem]] = defaultdict(dict)
        for item in self.items:
            items_by_source[item.source.name][item.name] = item
        return {source_name: (LinkResolver(items), items) for source_name, items in items_by_source.items()}

    def _get_output_directory(self, item: SourceItem) -> str:
        components = (name.lstrip(".").replace("node_modules", "node-modules") for name in item.name.split("/")[:-1])
        return posixpath.normpath(posixpath.join(item.source.target, *components))

    def _is_path_available(self, path: str, item: SourceItem) -> bool:
        """A derived page whose only source is `item` is reusable, even if the local ledger has no citation for it."""
        if self._writer.is_path_unused(path):
            return True
        with suppress(gates.WriteRefusedError):
            text = self._writer.read_file(path) or ""
            return fields.is_derived(text) and fields.get_values(text, "sources") == [item.key]
        return False


def compute_item_hash(item: SourceItem) -> str:
    with suppress(OSError):
        return compute_hash(read_limited_bytes(item.file))
    return ""
