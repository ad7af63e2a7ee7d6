"""Resolves a link target to a page path, by Obsidian's rules."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable

from pipeline.markdown.links import get_page_key
from pipeline.storage.page_tree import normalize_page_path


class LinkResolver:
    """Matching ignores letter case and the file extension. A page's aliases are not valid link targets."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._path_by_key: dict[str, str] = {}
        self._paths_by_suffix: dict[str, list[str]] = defaultdict(list)
        for path in sorted(paths, key=lambda path: (len(path), path)):
            self._path_by_key.setdefault(key := get_page_key(path), path)
            while "/" in key:
                self._paths_by_suffix[key := key.partition("/")[2]].append(path)

    def resolve_link(self, target: str, source: str) -> str | None:
        """Tries `target` relative to the root and to the directory of `source`, then as the nearest path suffix."""
        key = get_page_key(normalize_page_path(target))
        directory = posixpath.dirname(source)
        # A name without an extension is tried relative to the root first, as in Obsidian. A file name is tried relative
        # to `directory` first, as on the web.
        is_bare_name = key == normalize_page_path(target).casefold()
        prefixes = ["", directory.casefold()] if is_bare_name else [directory.casefold(), ""]
        prefixes = [directory.casefold()] if key.startswith(("./", "../")) else prefixes
        full_keys = [posixpath.normpath(posixpath.join(prefix, key)).lstrip("/") for prefix in prefixes]
        if match := self._find_first_path(full_keys):
            return match
        suffix_matches = self._paths_by_suffix.get(key, [])
        descendants = (path for path in suffix_matches if path.startswith(f"{directory}/"))
        match = next(descendants, suffix_matches[0] if suffix_matches else None)
        # Site generators serve a directory's index page at the directory's URL.
        index_keys = (posixpath.normpath(f"{parent}/{name}") for parent in full_keys for name in ("index", "readme"))
        return match or self._find_first_path(index_keys)

    def _find_first_path(self, keys: Iterable[str]) -> str | None:
        return next((self._path_by_key[key] for key in keys if key in self._path_by_key), None)
