"""Composes and lints the pages of one source item, and saves them through the write path."""

import posixpath
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from pipeline.ingest import extract, normalizer
from pipeline.ingest.lint import Linter, count_words
from pipeline.ingest.llm_composer import LlmPageComposer
from pipeline.ingest.scanner import SourceScanner
from pipeline.judge.verdicts import REASONS
from pipeline.markdown import fields
from pipeline.markdown.links import Link, encode_link_path, format_link, get_relative_path, redact_label
from pipeline.markdown.resolver import LinkResolver
from pipeline.markdown.sections import get_title
from pipeline.markdown.tiers import Tier
from pipeline.settings import Lint
from pipeline.sources.declared import SourceItem
from pipeline.sources.item_reader import RedactedItem
from pipeline.trust.records import Citation
from pipeline.write import naming, splice
from pipeline.write.derive import remove_derived_text, save_derived_text
from pipeline.write.gates import WriteRefusedError
from pipeline.write.writer import PageWriter

PRIVATE_LINK_LABEL = "another note"
# Links target only planned pages, the front matter is generated, and parts are split to fit the length limit.
_RULES_MET_BY_CONSTRUCTION = "fields", "sources", "length", "links", "front_matter"


@dataclass
class ItemPageWriter:
    """`run_save` receives a page's path and a function that saves it, so that the caller can record and commit it."""

    writer: PageWriter
    scanner: SourceScanner
    rules: Lint
    composer: LlmPageComposer | None
    run_save: Callable[[str, Callable[[], bool]], None]
    report_warning: Callable[[SourceItem, str], None]
    _redacted_items: dict[str, RedactedItem] = field(default_factory=dict)
    _has_dedicated_page: dict[str, bool] = field(default_factory=dict)

    def register_item(self, item: SourceItem, redacted: RedactedItem) -> bool:
        """Return whether `item` has any text. Register all items before writing, so that links between them resolve."""
        text = normalizer.convert_to_markdown(redacted.text, item.file.suffix, self.rules)
        self._redacted_items[item.key] = replace(redacted, text=text)
        word_count = count_words(normalizer.normalize_page(text, self.rules))
        has_page = bool(self.scanner.get_citation(item, 1))
        self._has_dedicated_page[item.key] = word_count >= self.rules.least_words or has_page
        return word_count > 0

    def write_item(self, item: SourceItem) -> None:
        if placeholder_count := normalizer.count_placeholders(self._redacted_items[item.key].text, self.rules):
            self.report_warning(item, f"{placeholder_count} placeholders were left out")
        part_numbers = (
            self._write_dedicated_pages(item) if self._has_dedicated_page[item.key] else self._write_short_note(item)
        )
        for citation in self.scanner.citations.get(item.key, ()):
            if citation.part not in part_numbers:
                self.run_save(citation.path, partial(remove_derived_text, self.writer, citation))

    def _write_dedicated_pages(self, item: SourceItem) -> range:
        parts = extract.split_parts(
            self._get_title(item), self._normalize_item(item, self.scanner.get_page_path(item, 1)), self.rules
        )
        paths = [self.scanner.get_page_path(item, part_number) for part_number in range(1, len(parts) + 1)]
        for index, (part, path) in enumerate(zip(parts, paths, strict=True)):
            body, warnings = self.composer.compose_page(part) if self.composer else (part.body, [])
            for warning in warnings:
                self.report_warning(item, warning)
            if paths[index + 1 :]:
                next_link = format_link(parts[index + 1].title, paths[index + 1], path)
                body += f"\n\n{extract.CONTINUATION_PREFIX}{next_link}."
            page_fields = {"title": fields.format_value(part.title)}
            self._save_part(item, index + 1, path, f"# {part.title}\n\n{body}\n", page_fields)
        return range(1, len(parts) + 1)

    def _write_short_note(self, item: SourceItem) -> range:
        """Write a short item verbatim, as one section of a page shared with the other short items in its directory."""
        title = self._get_title(item)
        word_count = self.rules.least_words + count_words(title)
        path = self.scanner.get_short_notes_path(item, word_count, self._get_tier(item))
        parts = extract.split_parts(title, self._normalize_item(item, path), self.rules)
        body = "\n\n".join(part.body for part in parts)
        previous, citations = self.scanner.get_citation(item, 0), self.writer.ledger.get_citations(path=path)
        if any(citation.text.startswith(f"## {title}\n") for citation in citations if citation != previous):
            title = f"{title} ({posixpath.basename(item.name)})"
        directory_name = posixpath.basename(posixpath.dirname(path)) or item.source.name
        page_fields = {
            "title": fields.format_value(f"{naming.derive_title_from_path(f'{directory_name}.md')}: short notes"),
            "type": "notes",
        }
        self._save_part(item, 0, path, f"## {title}\n\n{splice.shift_headings(body, 3)}\n", page_fields)
        return range(1)

    def _get_title(self, item: SourceItem) -> str:
        if item.key not in self._redacted_items:
            return get_title(item.name, self.scanner.citations[item.key][0].text)
        title = extract.extract_title(item.name, self._redacted_items[item.key].text)
        return normalizer.replace_banned_characters(title, self.rules)

    def _get_tier(self, item: SourceItem) -> Tier:
        if item.key in self._redacted_items:
            return self._redacted_items[item.key].tier
        cited_tiers = (citation.tier for citation in self.scanner.citations.get(item.key, ()))
        return max(cited_tiers, default="C")

    def _normalize_item(self, item: SourceItem, path: str) -> str:
        def rewrite_link(link: Link) -> str | None:
            if not link.is_local or not link.can_target_page:
                return None
            target_item = self.scanner.resolve_linked_item(item, link.target)
            if target_item and self._has_dedicated_page.get(
                target_item.key, bool(self.scanner.get_citation(target_item, 1))
            ):
                target_path = self.scanner.get_page_path(target_item, 1)
                if link.is_definition:
                    return f"[{link.label}]: {encode_link_path(get_relative_path(target_path, path))}"
                return format_link(link.label or self._get_title(target_item), target_path, path, link.anchor)
            # `publish` redacts only links, so it would not redact a private note's name once that is plain text.
            tier = self._get_tier(item)
            is_private = self._get_tier(target_item) > tier if target_item else tier != "C" and not link.label
            if (
                is_private
                and not link.is_definition
                and (target_item or self.scanner.is_excluded_target(item, link.target))
            ):
                return redact_label(link.label, [link.target], PRIVATE_LINK_LABEL)
            return None

        return normalizer.normalize_page(self._redacted_items[item.key].text, self.rules, rewrite_link)

    def _save_part(self, item: SourceItem, part_number: int, path: str, text: str, page_fields: dict[str, str]) -> None:
        redacted, output_directory = self._redacted_items[item.key], item.source.into
        if output_directory and posixpath.relpath(path, output_directory).startswith("../"):
            raise WriteRefusedError(f"page {path} is outside {output_directory}, the source's `into` directory")
        rules = replace(self.rules, skip=(*self.rules.skip, *_RULES_MET_BY_CONSTRUCTION))
        if problems := Linter(rules, self.writer.directory, LinkResolver(()), {}, strict=True).lint_text(path, text):
            raise WriteRefusedError(f"lint: {problems[0].message}")
        citation = Citation(
            path, item.key, "ingest", text, redacted.hash, time.time(), redacted.tier, str(item.file), part_number
        )

        def save_page() -> bool:
            result = save_derived_text(self.writer, citation, self.scanner.get_citation(item, part_number), page_fields)
            causes = {REASONS[finding.reason] for finding in result.blocked_findings if finding.reason != "dependent"}
            for cause in sorted(causes):
                self.report_warning(item, f"the judge left text out of {path}: {cause}")
            return result.is_changed

        self.run_save(path, save_page)
