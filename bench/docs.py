"""Writes the published tables into the documentation."""

import re
from collections.abc import Mapping
from pathlib import Path

from pipeline.errors import PeripheralError
from pipeline.storage.files import write_atomically


def update_tables(docs_directory: Path, tables: Mapping[str, str]) -> list[Path]:
    """Each of `tables` replaces the one table with the same header row. Returns the changed files."""
    old_texts = {file: file.read_text(encoding="utf-8") for file in sorted(docs_directory.glob("*.md"))}
    new_texts = dict(old_texts)
    for name, table in tables.items():
        header = table.partition("\n")[0]
        pattern = re.compile(rf"^{re.escape(header)}(?:\n\|.*)+", re.MULTILINE)
        matches = [(file, match) for file, text in new_texts.items() for match in pattern.finditer(text)]
        if len(matches) != 1:
            raise PeripheralError(f"{docs_directory} has {len(matches)} {name} tables with header {header}; expected 1")
        file, match = matches[0]
        new_texts[file] = match.string[: match.start()] + table + match.string[match.end() :]
    changed_files = [file for file, text in new_texts.items() if text != old_texts[file]]
    for file in changed_files:
        write_atomically(file, new_texts[file].encode())
    return changed_files
