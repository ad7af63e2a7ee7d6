"""Detects renames by matching added pages to deleted pages on text similarity."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from pipeline.trust.page_identity import PageVersion, has_same_subject

_MIN_OVERLAP = 0.5
_MIN_OVERLAP_WITH_SAME_NAME = 0.25
_MIN_SHARED_BIGRAMS = 5
# A bigram that occurs in more deleted pages than this is boilerplate, and would make matching quadratic.
_MAX_PAGES_PER_BIGRAM = 50


def match_renames(
    old_texts: Mapping[str, str], new_texts: Mapping[str, str], copies: Collection[str]
) -> dict[str, str]:
    """Map new paths to old paths. Overlap is relative to the smaller page, so padding or truncation hides no rename.

    The paths in `copies` coexisted with the deleted pages and may only quote them, so their overlap is relative to
    the larger page.
    """
    old_pages = {path: PageVersion(path, text) for path, text in old_texts.items()}
    paths_by_bigram, paths_by_text = defaultdict(list), defaultdict(list)
    for path, page in old_pages.items():
        paths_by_text[page.text].append(path)
        for bigram in page.bigrams:
            paths_by_bigram[bigram].append(path)
    candidates = []
    for new_path, text in new_texts.items():
        new = PageVersion(new_path, text)
        candidates += [
            (2.0, _has_same_name(old_path, new_path), new_path, old_path)
            for old_path in paths_by_text[text][:_MAX_PAGES_PER_BIGRAM]
            if text.strip()
        ]
        rare_bigrams = (bigram for bigram in new.bigrams if len(paths_by_bigram[bigram]) <= _MAX_PAGES_PER_BIGRAM)
        match_counts = Counter(old_path for bigram in rare_bigrams for old_path in paths_by_bigram[bigram])
        for old in (old_pages[old_path] for old_path, _ in match_counts.most_common(10)):
            shared_count = len(new.bigrams & old.bigrams)
            has_same_name = _has_same_name(old.path, new_path)
            overlap = shared_count / (max if new_path in copies else min)(len(new.bigrams), len(old.bigrams))
            is_similar = (
                overlap >= _MIN_OVERLAP_WITH_SAME_NAME
                if has_same_name
                else overlap >= _MIN_OVERLAP and shared_count >= _MIN_SHARED_BIGRAMS
            )
            if is_similar and has_same_subject(old, new):
                candidates.append((old.compute_similarity(new), has_same_name, new_path, old.path))
    renames: dict[str, str] = {}
    matched_old_paths = set()
    for _, _, new_path, old_path in sorted(candidates, reverse=True):
        if new_path not in renames and old_path not in matched_old_paths:
            renames[new_path] = old_path
            matched_old_paths.add(old_path)
    return renames


def _has_same_name(old_path: str, new_path: str) -> bool:
    return old_path.rpartition("/")[2].casefold() == new_path.rpartition("/")[2].casefold()
