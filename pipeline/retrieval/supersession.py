"""Ranks the replacement of a superseded page above that page."""

from collections.abc import Sequence

from pipeline.markdown.resolver import LinkResolver
from pipeline.markdown.supersession import get_predecessor_targets, get_replacement_targets, is_superseded
from pipeline.retrieval.corpus import CorpusView

_MAX_INSPECTED_PAGES = 6
# If no page is named as the replacement, a current page with at least this share of the old page's score is assumed.
_MIN_SCORE_RATIO = 0.4


def promote_replacements(corpus: CorpusView, scores: dict[str, float]) -> list[str]:
    """The paths of `scores`, which are in descending order, with each superseded page after its replacement.

    A replacement that is not in `scores` is inserted.
    """
    paths = list(scores)
    top_paths = paths[:_MAX_INSPECTED_PAGES]
    old_paths = [path for path in top_paths if is_superseded(corpus.text(path))]
    if not old_paths:
        return paths
    resolver = LinkResolver(corpus.index.get_titles())
    current_paths = [path for path in top_paths if path not in old_paths]
    for old_path in old_paths:
        similar_paths = (path for path in current_paths if scores[path] >= _MIN_SCORE_RATIO * scores[old_path])
        replacement = _find_replacement(corpus, resolver, old_path, top_paths) or next(similar_paths, None)
        if replacement and replacement not in paths[: (index := paths.index(old_path))]:
            paths = [*paths[:index], replacement, *(path for path in paths[index:] if path != replacement)]
    return paths


def _find_replacement(corpus: CorpusView, resolver: LinkResolver, path: str, candidates: Sequence[str]) -> str | None:
    """Follows a chain of replacements to its first page that is not superseded."""
    visited_paths = [path]
    while is_superseded(text := corpus.text(path)):
        named_paths = [resolver.resolve_link(target, path) for target in get_replacement_targets(text)]
        named_paths += [
            candidate
            for candidate in candidates
            for target in get_predecessor_targets(corpus.text(candidate))
            if resolver.resolve_link(target, candidate) == path
        ]
        if not (path := next((name for name in named_paths if name and name not in visited_paths), "")):
            return None
        visited_paths.append(path)
    return path
