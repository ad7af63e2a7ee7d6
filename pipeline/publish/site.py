"""Implements `publish`: writes the trusted, public pages to a directory, and deletes those no longer publishable."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from pipeline.errors import PeripheralError
from pipeline.markdown import fields
from pipeline.markdown.links import Link
from pipeline.markdown.resolver import LinkResolver
from pipeline.markdown.sections import get_title
from pipeline.publish import page
from pipeline.publish.missing_pages import check_missing_pages
from pipeline.publish.pins import check_pin
from pipeline.publish.validation import PublishValidator
from pipeline.results import Held, Published
from pipeline.settings import Settings
from pipeline.storage.files import compute_hash, write_atomically
from pipeline.write.writer import PageWriter

# Maps the path of each published file to the hashes that it may have.
Manifest = dict[str, list[str]]


def publish_site(
    writer: PageWriter, state_directory: Path, settings: Settings, output_directory: Path, tier_b_paths: Sequence[str]
) -> Published:
    root = writer.directory.root
    if output_directory.is_relative_to(root) or root.is_relative_to(output_directory):
        raise PeripheralError(f"output directory {output_directory} overlaps the base; choose a directory outside it")
    with writer.tracker.lock:
        manifest_file = state_directory / "published" / f"{compute_hash(os.fsencode(output_directory))[:24]}.json"
        manifest: Manifest = json.loads(manifest_file.read_bytes()) if manifest_file.exists() else {}
        writer.tracker.refresh()
        check_missing_pages(writer.ledger, manifest.keys(), root)
        texts, omissions = _build_public_texts(writer, state_directory, settings, set(tier_b_paths))
        for pin in settings.pins:
            check_pin(pin, texts, root)
        contents = {path: text.encode() for path, text in texts.items()}
        removed_paths = _sync_directory(output_directory, contents, manifest, manifest_file)
    return Published(sorted(texts), removed_paths, omissions)


def _build_public_texts(
    writer: PageWriter, state_directory: Path, settings: Settings, tier_b_paths: set[str]
) -> tuple[dict[str, str], list[Held]]:
    existing_paths, validator = writer.ledger.get_stamps(), PublishValidator(writer, state_directory, settings)
    if missing_paths := tier_b_paths - existing_paths.keys():
        raise PeripheralError(f"no such page: {min(missing_paths)}")
    texts = {
        path: text
        for path in sorted(existing_paths)
        if (text := validator.build_public_text(path, path in tier_b_paths))
    }
    resolver = LinkResolver(existing_paths)

    def resolve_target(path: str, link: Link) -> str | list[str]:
        target = resolver.resolve_link(link.target, path) if link.can_target_page else None
        if target is None or target in texts:
            return target or []
        text = writer.ledger.get_served_text(target)
        return [target, get_title(target, text), *fields.get_values(text, "aliases")]

    public_texts = {
        path: page.rewrite_public_links(text, path, partial(resolve_target, path)) for path, text in texts.items()
    }
    return public_texts, validator.omissions


def _sync_directory(
    output_directory: Path, contents: dict[str, bytes], manifest: Manifest, manifest_file: Path
) -> list[str]:
    """Write `contents` to `output_directory`, and return the paths of the obsolete files that were deleted.

    A file is overwritten or deleted only if its hash is in the manifest, which is saved first to survive a crash.
    """
    new_hashes = {path: compute_hash(content) for path, content in contents.items()}
    disk_hashes = {
        path: compute_hash((output_directory / path).read_bytes())
        for path in {*manifest, *contents}
        if (output_directory / path).is_file()
    }
    for path in sorted({*disk_hashes, *contents}):
        file = output_directory / path
        is_modified = path in disk_hashes and disk_hashes[path] not in (*manifest.get(path, ()), new_hashes.get(path))
        if is_modified or file.resolve() != file:
            raise PeripheralError(
                f"{file} is not as publish wrote it, so no file was changed; move it out of the output directory"
            )
    interim_manifest = {
        path: [file_hash for file_hash in (disk_hashes.get(path), new_hashes.get(path)) if file_hash]
        for path in {*disk_hashes, *contents}
    }
    write_atomically(manifest_file, json.dumps(interim_manifest).encode())
    removed_paths = sorted(disk_hashes.keys() - contents.keys())
    for path in removed_paths:
        (output_directory / path).unlink()
        # The name of an empty directory could reveal a private page.
        with suppress(OSError):
            for parent in Path(path).parents[:-1]:
                (output_directory / parent).rmdir()
    output_directory.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        if disk_hashes.get(path) != new_hashes[path]:
            write_atomically(output_directory / path, content)
    write_atomically(manifest_file, json.dumps({path: [file_hash] for path, file_hash in new_hashes.items()}).encode())
    return removed_paths
