"""Implements `write`: validates one request from an agent or a person, applies it, and returns the result."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.errors import ModelError, PeripheralError
from pipeline.markdown import fields
from pipeline.markdown.blocks import get_front_matter
from pipeline.markdown.sections import find_sections, get_title
from pipeline.markdown.tiers import get_page_tier
from pipeline.markdown.units import split_units
from pipeline.results import Written
from pipeline.settings import Settings
from pipeline.sources.grounding.checker import EmbeddedChecker, VerbatimChecker
from pipeline.storage.files import compute_hash
from pipeline.systems.interface import PlacementAction
from pipeline.write import gates, naming, splice
from pipeline.write.cited_sources import CitedSource, SourceFinder, verify_text
from pipeline.write.gates import WriteRefusedError
from pipeline.write.merge import MergeConflictError, merge_texts
from pipeline.write.placement import choose_destination
from pipeline.write.source_support import SourceSupport
from pipeline.write.writer import PageWriter

MAX_CHARACTERS = 200_000
_MIN_HASH_DIGITS = 8


@dataclass(frozen=True)
class WriteRequest:
    text: str
    path: str | None = None
    section: str | None = None
    replace: str | None = None
    sources: Sequence[str] = ()
    field: tuple[str, str] | None = None

    def __post_init__(self) -> None:
        if not self.text.strip("\ufeff \t\r\n") and not self.field:
            raise PeripheralError("there is nothing to write: `text` is empty and no `field` is given")
        if len(self.text) > MAX_CHARACTERS:
            raise PeripheralError(
                f"`text` has {len(self.text):,} characters, but one write accepts up to {MAX_CHARACTERS:,}; split it"
            )
        if not self.path and (self.section or self.replace is not None or self.field):
            raise PeripheralError("a write with `section`, `replace` or `field` needs the page's path")
        values = [self.text, self.section or "", *self.sources, *(self.field or ())]
        if any(re.search("[\0\ud800-\udfff]", value) for value in values):
            raise PeripheralError("`text`, `section`, `field` or an entry of `sources` is not UTF-8 text")
        if self.section and not self.section.strip("# \t\r\n"):
            raise PeripheralError(f"`section` must not be blank: {self.section!r}")
        if self.replace is not None and (len(self.replace) < _MIN_HASH_DIGITS or not self.text.strip()):
            raise PeripheralError(
                f"`replace` requires `text`, and at least {_MIN_HASH_DIGITS} digits of the `hash` that `read` returned"
            )


class WriteOperation:
    def __init__(self, request: WriteRequest, writer: PageWriter, state_directory: Path, settings: Settings) -> None:
        self._request, self._writer = request, writer
        self._uses_embedded_models = settings.model.uses_embedded_models
        self._find_source = SourceFinder(writer, state_directory, settings).find_source
        self._path = writer.directory.resolve_new_page_path(request.path) if request.path else ""
        self._section, self._text = request.section, request.text
        self._action: PlacementAction | None = None
        self._cited_sources: list[CitedSource] = []
        self._source_names: list[str] = []
        self._is_verified = False
        self._generated_text = ""

    def execute_request(self) -> Written:
        try:
            return self._write_page()
        except (WriteRefusedError, ModelError) as error:
            proposal_id = error.proposal_id if isinstance(error, WriteRefusedError) else None
            return Written("refused", self._action, self._path or None, reason=str(error), proposal=proposal_id)
        except MergeConflictError:
            text = self._writer.get_served_text(self._path)
            reason = "the text changed after it was read; apply the change to `content`, and retry with this `hash`"
            return Written("conflict", self._action, self._path, compute_hash(text), reason=reason, content=text)

    def _write_page(self) -> Written:
        self._text = splice.normalize_input(self._text)
        self._check_sources()
        if not self._path:
            # Placement needs every page judged. That is done first, with the lock held for one page at a time.
            self._writer.tracker.refresh()
        with self._writer.tracker.lock:
            if not self._path:
                destination = choose_destination(
                    self._writer, self._text, self._cited_sources, self._uses_embedded_models
                )
                self._text, self._path, self._section = destination.text, destination.path, destination.section
                if destination.is_duplicate:
                    served_hash = compute_hash(self._writer.get_served_text(self._path))
                    return Written("unchanged", "duplicate", self._path, served_hash)
            result = self._writer.save_page(self._path, self._apply_edit, self._build_support)
        record = result.record
        return Written(
            "written" if result.is_changed else "unchanged", self._action, record.path, record.served, record.decision
        )

    def _check_sources(self) -> None:
        names = (" ".join(name.split()) for name in self._request.sources)
        sources_by_name = {name: self._find_source(name) for name in names if name}
        self._cited_sources = [source for source in sources_by_name.values() if source]
        self._source_names = [source.name if source else name for name, source in sources_by_name.items()]
        if self._cited_sources and self._text:
            checker = EmbeddedChecker() if self._uses_embedded_models else VerbatimChecker()
            self._is_verified = verify_text(self._text, self._cited_sources, checker)

    def _apply_edit(self, served: str) -> str:
        request = self._request
        text = self._splice_text(served) if self._text else served
        if not text and self._writer.read_file(self._path) is None:
            raise WriteRefusedError(f"cannot set `field`: there is no page {self._path}")
        if request.field:
            text = fields.set_field(text, request.field[0], fields.format_value(request.field[1]))
        text = self._apply_gates(served, text)
        is_front_matter_unchanged = get_front_matter(text) == get_front_matter(served)
        if self._action != "duplicate" or request.field:
            text = fields.append_values(text, "sources", self._source_names)
        if self._cited_sources and not served:
            text = self._mark_as_derived(text)
        headings = "".join(
            f"\n# {unit.key}"
            for unit in split_units(text)
            if unit.kind == "heading" and unit.key == self._get_generated_heading(served)
        )
        self._generated_text = (get_front_matter(text) if is_front_matter_unchanged else "") + headings
        return text

    def _apply_gates(self, served: str, text: str) -> str:
        gates.check_fields(served, text)
        added_sources = set(fields.get_values(text, "sources")) - set(fields.get_values(served, "sources"))
        for source in (*self._cited_sources, *filter(None, map(self._find_source, sorted(added_sources)))):
            if source.name == self._path:
                raise WriteRefusedError(f"{self._path} cannot cite itself as a source")
            if source.tier > get_page_tier(text):
                raise WriteRefusedError(f"{source.name} is tier {source.tier}, so a more public page cannot cite it")
        if (concepts := fields.get_values(text, "concepts")) == fields.get_values(served, "concepts"):
            return text
        names = (name.strip() for value in concepts for name in value.split(","))
        valid_names = gates.filter_verbatim_names(names, fields.get_body(text))
        return text if valid_names == concepts else fields.set_field(text, "concepts", fields.quote_value(valid_names))

    def _get_generated_heading(self, served: str) -> str:
        return (self._section or "").rpartition(" > ")[2] if served else self._derive_title()

    def _derive_title(self) -> str:
        return (
            naming.derive_title_from_path(self._path)
            if self._request.path
            else naming.derive_title_from_text(self._text)
        )

    def _mark_as_derived(self, text: str) -> str:
        if not fields.get_value(text, "title"):
            text = fields.set_field(text, "title", fields.format_value(get_title(self._path, text)))
        return fields.set_field(fields.set_field(text, "origin", "derived"), "tier", get_page_tier(text))

    def _splice_text(self, served: str) -> str:
        section, text = self._section, self._text
        if self._request.replace:
            self._action = "extend_section"
            merge_base = self._get_merge_base(self._request.replace.lower())
            return merge_texts(merge_base, splice.replace_text(merge_base, text, section), served)
        if not served.strip():
            self._action = "new_file"
            self._check_no_similar_path()
            return splice.build_new_page(self._derive_title(), text, section)
        if splice.contains_text(served, text, section):
            self._action = "duplicate"
            return served
        is_new_section = not find_sections(served, section) if section else splice.get_opening_heading(text)
        self._action = "new_section" if is_new_section else "extend_section"
        return splice.append_text(served, text, section)

    def _get_merge_base(self, hash_prefix: str) -> str:
        """Return the version whose hash starts with `hash_prefix`. Only a version that was served is eligible."""
        ledger = self._writer.ledger
        record = ledger.get_record(self._path)
        if not record or not record.seen:
            raise WriteRefusedError(f"there is no page {self._path} to replace; write without a hash to create it")
        served_hashes = (
            [record.served]
            if record.served.startswith(hash_prefix)
            else [event.served for event in ledger.get_history(self._path)]
        )
        matching_hashes = (served_hash for served_hash in served_hashes if served_hash.startswith(hash_prefix))
        content = next(map(ledger.get_content, matching_hashes), None)
        if content is None:
            raise MergeConflictError
        return content.decode()

    def _check_no_similar_path(self) -> None:
        if not self._request.path:
            return
        directory, key = posixpath.dirname(self._path), naming.get_similarity_key(naming.get_stem(self._path))
        for path in self._writer.ledger.get_stamps():
            is_sibling = path != self._path and posixpath.dirname(path) == directory
            if is_sibling and naming.get_similarity_key(naming.get_stem(path)) == key:
                raise WriteRefusedError(
                    f"`path` is too similar to the existing page {path}; write to that page, or choose another name"
                )

    def _build_support(self, text: str) -> SourceSupport:
        if not self._is_verified:
            return SourceSupport()
        previous_citations = self._writer.ledger.get_citations(path=self._path, writer="write")
        previous_by_source = {citation.source: citation for citation in previous_citations}
        cited_text = fields.get_body(f"{self._text}\n").strip()
        citations = [source.build_citation(self._path, cited_text) for source in self._cited_sources]
        for index, citation in enumerate(citations):
            if (previous := previous_by_source.get(citation.source)) and citation.text not in previous.text:
                # Text verified against an older version of the source keeps its original hash and timestamp.
                citations[index] = replace(previous, text=f"{previous.text}\n\n{citation.text}")
        return SourceSupport(citations, generated_text=self._generated_text)
