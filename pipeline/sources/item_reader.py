"""The only reader of a source item's text, so no other code receives it unredacted."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import UnreadablePageError
from pipeline.markdown import fields
from pipeline.markdown.blocks import convert_line_endings
from pipeline.markdown.tiers import Tier, get_item_tier
from pipeline.markdown.words import contains_phrase, fold_text
from pipeline.settings import Settings
from pipeline.sources.declared import SourceItem
from pipeline.sources.entropy_scan import scan_for_sensitive_text
from pipeline.sources.names import NameMatcher, read_names
from pipeline.sources.redact import redact_text
from pipeline.storage.files import compute_hash
from pipeline.storage.page_tree import decode_page, read_limited_bytes


class QuarantineError(Exception):
    """The item may contain private data. The message quotes none of its text."""


@dataclass(frozen=True)
class RedactedItem:
    """`hash` is the hash of the unredacted file."""

    text: str
    hash: str
    tier: Tier


class ItemReader:
    def __init__(self, settings: Settings, state_directory: Path) -> None:
        names_file = settings.ingest.names
        names = read_names(state_directory / names_file.expanduser()) if names_file else []
        self.names = NameMatcher(names)
        self._private_terms = settings.lint.private
        self.rules_hash = compute_hash(repr((sorted(names), self._private_terms)))

    def get_label(self, item: SourceItem) -> str:
        """`item.key` with the file name redacted, which is safe to store and display."""
        return f"{item.source.name}:{redact_text(item.name, self.names)}"

    def read_item(self, item: SourceItem) -> RedactedItem:
        if self.get_label(item) != item.key or self.is_private(item.name):
            raise QuarantineError("its file name contains private data; rename it")
        try:
            content = read_limited_bytes(item.file)
        except OSError as error:
            raise UnreadablePageError(f"it cannot be read: {error.strerror}") from None
        decoded = decode_page("it", content).removeprefix("\ufeff")
        text = unicodedata.normalize("NFC", convert_line_endings(decoded, "\n"))
        if "\0" in text:
            raise UnreadablePageError("it is not UTF-8 text; save it as UTF-8")
        if fields.is_derived(text):
            raise UnreadablePageError("it is a derived page, which is never a source")
        text = redact_text(text, self.names)
        if cause := scan_for_sensitive_text(text) or (
            self.is_private(text) and "it contains a term from the private list"
        ):
            raise QuarantineError(cause)
        return RedactedItem(text, compute_hash(content), get_item_tier(text, item.source.tier))

    def is_private(self, text: str) -> bool:
        folded_text = fold_text(text) if self._private_terms else ""
        return any(contains_phrase(folded_text, fold_text(term)) for term in self._private_terms)
