"""Implements `move` and `remove`. Moving a page rewrites the links to it and from it."""

import posixpath
from dataclasses import replace
from functools import partial

from pipeline.markdown import fields
from pipeline.markdown.links import Link, encode_link_path, get_page_key, get_relative_path, replace_link_targets
from pipeline.markdown.resolver import LinkResolver
from pipeline.storage.files import write_atomically
from pipeline.storage.page_tree import normalize_page_path
from pipeline.trust.records import PageRecord
from pipeline.write import gates
from pipeline.write.gates import WriteRefusedError
from pipeline.write.writer import PageWriter


def remove_page(writer: PageWriter, path: str) -> None:
    """Delete the file of `path`. The ledger retains its text, so `restore` can recover the page."""
    with writer.tracker.lock:
        deleted_record = _get_modifiable_record(writer, path).mark_deleted()
        with writer.ledger.begin_transaction():
            writer.ledger.save_record(deleted_record)
            writer.ledger.log_event("deleted", deleted_record)
            writer.directory.get_file(path).unlink()


def move_page(writer: PageWriter, old_path: str, new_path: str) -> list[str]:
    """Return the paths of the pages whose links were rewritten."""
    tracker, ledger = writer.tracker, writer.ledger
    with tracker.lock:
        index = tracker.refresh().corpus.index
        record = _get_modifiable_record(writer, old_path)
        old_file, new_file = writer.directory.get_file(old_path), writer.directory.get_file(new_path)
        if old_path == new_path or (new_file.exists() and not new_file.samefile(old_file)):
            raise WriteRefusedError(f"{new_path} already exists; choose another path")
        if set(new_path) & set("#|[]^") - set(old_path):
            raise WriteRefusedError(f"{new_path} contains # | [ ] or ^, which wikilinks cannot; choose another path")
        if writer.directory.is_ignored(new_path) and not writer.directory.is_ignored(old_path):
            raise WriteRefusedError(
                f"{new_path} is listed in .gitignore, so it would not be served; choose another path"
            )
        paths = ledger.get_stamps().keys()
        updater = _LinkUpdater(old_path, new_path, LinkResolver(paths), LinkResolver(paths - {old_path} | {new_path}))
        referrers = {
            path for path, target in index.get_links() if path in paths and updater.find_corrected_target(target, path)
        }
        referrers |= {citation.path for citation in ledger.get_citations(source=old_path) if citation.path in paths}
        with ledger.begin_transaction():
            ledger.delete_record(old_path)
            ledger.save_record(moved_record := replace(record, path=new_path, stamp=""))
            ledger.move_citations(old_path, new_path)
            ledger.log_event("renamed", moved_record, old_path=old_path)
            new_file.parent.mkdir(parents=True, exist_ok=True)
            old_file.rename(new_file)
        return [
            current_path
            for path in sorted(referrers | {old_path})
            if updater.rewrite_page(writer, path, current_path := updater.map_path(path))
        ]


def _get_modifiable_record(writer: PageWriter, path: str) -> PageRecord:
    record = writer.get_current_record(path)
    if not record or not record.seen:
        raise WriteRefusedError(f"there is no page {path}")
    gates.check_not_transcript(path, *writer.get_versions(record))
    return record


def _is_exact_path(raw_target: str, source_path: str, target: str) -> bool:
    """Whether a web server or git host would resolve `raw_target` in `source_path` to the page `target`."""
    key = get_page_key(posixpath.normpath(posixpath.join(posixpath.dirname(source_path), raw_target)).lstrip("/"))
    return get_page_key(target) in (normalize_page_path(key + name) for name in ("", "/index", "/readme"))


class _LinkUpdater:
    """Rewrites the links affected by one move. `old_resolver` and `new_resolver` resolve links before and after it."""

    def __init__(self, old_path: str, new_path: str, old_resolver: LinkResolver, new_resolver: LinkResolver) -> None:
        self._old_path, self._new_path = old_path, new_path
        self._old_resolver, self._new_resolver = old_resolver, new_resolver

    def map_path(self, path: str) -> str:
        return self._new_path if path == self._old_path else path

    def find_corrected_target(self, raw_target: str, source_path: str, is_wikilink: bool = False) -> str | None:
        """Return the path of the page that `raw_target` referred to, if it no longer refers to that page.

        A Markdown link that was an exact relative path must remain one: only Obsidian finds a page by its name alone.
        """
        if not (old_target := self._old_resolver.resolve_link(raw_target, source_path)):
            return None
        target, current_path = self.map_path(old_target), self.map_path(source_path)
        is_broken = target != self._new_resolver.resolve_link(raw_target, current_path) or (
            not is_wikilink
            and _is_exact_path(raw_target, source_path, old_target)
            and not _is_exact_path(raw_target, current_path, target)
        )
        return target if is_broken else None

    def rewrite_page(self, writer: PageWriter, original_path: str, path: str) -> bool:
        """Apply the same rewrite to the trusted, served and file text, so that the page need not be judged again."""
        ledger, record = writer.ledger, writer.ledger.get_record(path)
        if not record or record.verdict == "unjudged":
            return False
        old_versions = writer.get_versions(record)
        trusted, served, file_text = (self._rewrite_text(text, original_path) for text in old_versions)
        if file_text == old_versions[2]:
            return False
        with ledger.begin_transaction():
            file = writer.directory.get_file(path)
            if not write_atomically(file, file_text.encode(), lambda: writer.read_file(path) == old_versions[2]):
                return False
            record = replace(
                record,
                trusted=record.trusted and ledger.store_text(trusted),
                served=ledger.store_text(served),
                seen=ledger.store_text(file_text),
                stamp="",
            )
            ledger.save_record(record)
            ledger.save_citations(
                replace(citation, text=self._rewrite_text(citation.text, original_path))
                for citation in ledger.get_citations(path=path)
            )
            writer.ledger.log_event("written", record)
        return True

    def _rewrite_text(self, text: str, source_path: str) -> str:
        if self._old_path in (sources := fields.get_values(text, "sources")):
            text = fields.set_field(text, "sources", fields.quote_value(list(map(self.map_path, sources))))
        return replace_link_targets(text, partial(self._rewrite_target, source_path))

    def _rewrite_target(self, source_path: str, link: Link) -> str | None:
        if not link.is_local:
            return None
        current_path, resolver = self.map_path(source_path), self._new_resolver
        target = (
            self.find_corrected_target(link.target, source_path, link.is_wikilink) if link.can_target_page else None
        )
        if target is None:
            needs_rebase = source_path != current_path and not link.is_wikilink and not link.target.startswith("/")
            if needs_rebase and (link.is_attachment or not resolver.resolve_link(link.target, current_path)):
                original_target = posixpath.join(posixpath.dirname(source_path), link.target)
                return encode_link_path(get_relative_path(original_target, current_path))
            return None
        has_extension = get_page_key(link.target) != link.target.casefold()
        full_path = posixpath.splitext(target)[0] + (posixpath.splitext(link.target)[1] if has_extension else "")
        if not link.is_wikilink:
            candidate = f"/{full_path}" if link.target.startswith("/") else get_relative_path(full_path, current_path)
            is_valid = resolver.resolve_link(candidate, current_path) == target
            return encode_link_path(candidate if is_valid else get_relative_path(target, current_path))
        name = posixpath.basename(full_path)
        return name if "/" not in link.target and resolver.resolve_link(name, current_path) == target else full_path
