"""Implements `capture`, the only way to write a transcript. It appends a redacted turn, which is judged lazily."""

import re
from dataclasses import replace
from datetime import datetime

from pipeline.errors import PeripheralError
from pipeline.markdown import fields
from pipeline.markdown.blocks import convert_line_endings, detect_line_ending
from pipeline.settings import load_settings
from pipeline.sources.item_reader import ItemReader
from pipeline.sources.redact import redact_sensitive_text, redact_text
from pipeline.storage.files import write_atomically
from pipeline.storage.page_tree import MAX_PAGE_BYTES, is_page_path
from pipeline.storage.paths import get_state_directory
from pipeline.trust.ledger import Ledger
from pipeline.trust.protection import ROLE_PATTERN
from pipeline.trust.records import PageRecord
from pipeline.write import naming
from pipeline.write.gates import WriteRefusedError
from pipeline.write.writer import PageWriter

TRANSCRIPT_DIRECTORY = "transcripts"


def get_transcript_path(name: str | None) -> str:
    return (
        name
        if name and is_page_path(name)
        else f"{TRANSCRIPT_DIRECTORY}/{naming.slugify_title(name or f'{datetime.now():%Y-%m-%d}')}.md"
    )


def capture_turn(writer: PageWriter, path: str, text: str, role: str | None) -> None:
    if not text.strip():
        raise PeripheralError("there is nothing to capture: `text` is empty")
    if not re.fullmatch(ROLE_PATTERN, role or "Turn"):
        raise PeripheralError(f"`role` must be one word, such as user or assistant, not {role!r}")
    state_directory = get_state_directory(writer.directory.root)
    names = ItemReader(load_settings(state_directory), state_directory).names
    text = redact_sensitive_text(redact_text(text, names))
    heading = f"## {role or 'Turn'}, {datetime.now():%Y-%m-%d %H:%M:%S}"
    with writer.tracker.lock:
        old_text = writer.read_file(path)
        if old_text is not None and not fields.is_transcript(old_text):
            raise WriteRefusedError(f"{path} is not a transcript; use `write`, or capture under another name")
        header = f"---\ntype: transcript\n---\n# {naming.derive_title_from_path(path)}\n" if old_text is None else ""
        separator = "\n" if old_text and not old_text.endswith("\n") else ""
        turn = f"{header}{separator}\n{heading}\n\n{text.strip()}\n"
        turn_bytes = convert_line_endings(turn, detect_line_ending(old_text or "")).encode(errors="replace")
        if len((old_text or "").encode()) + len(turn_bytes) > MAX_PAGE_BYTES:
            raise WriteRefusedError(
                f"{path} would exceed the size limit of {MAX_PAGE_BYTES // 10**6} MB; capture under another name"
            )
        write_atomically(writer.directory.get_file(path), (old_text or "").encode() + turn_bytes)
        if old_text is None and writer.directory.is_ignored(path):
            _register_page(writer.ledger, path)


def _register_page(ledger: Ledger, path: str) -> None:
    """A scan finds an ignored file only if the ledger records it as written."""
    with ledger.begin_transaction():
        record = ledger.get_record(path) or PageRecord(path, None, ledger.store_text(""), None)
        ledger.save_record(record := replace(record, seen=record.served, retry=True))
        ledger.log_event("written", record)
