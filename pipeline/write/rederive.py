"""Merges newly derived text into a page after its source changed, preserving manual additions."""

from contextlib import suppress

from pipeline.markdown.sections import Section, parse_sections
from pipeline.sources.grounding.claims import extract_statements, parse_claim, replace_links_with_labels
from pipeline.write.merge import (
    MergeConflictError,
    Segments,
    join_segments,
    keep_both_additions,
    merge_texts,
    merge_words,
    split_segments,
)


def merge_derived_text(previous_text: str | None, new_text: str, page: str) -> str:
    """Return `new_text` merged with the manual changes that turned the derived `previous_text` into `page`.

    If `previous_text` is None, the merge base consists of the segments common to `new_text` and `page`.
    """
    if previous_text is None:
        page_segments = set(split_segments(page))
        previous_text = join_segments([segment for segment in split_segments(new_text) if segment in page_segments])
    previous_text, page, orphans = _extract_orphaned_sections(previous_text, new_text, page)
    merged = merge_texts(previous_text, new_text, page, _resolve_conflict)
    return "\n\n".join([merged.rstrip(), *orphans]).lstrip("\n") + "\n" if orphans else merged


def _resolve_conflict(base: Segments, ours: Segments, theirs: Segments) -> Segments:
    """Keep the manual sentences in `theirs`, except those that retain a fact that the source corrected in `ours`."""
    if len(base) == len(ours) == len(theirs) == 1:
        with suppress(MergeConflictError):
            return merge_words(base, ours, theirs)
    new_claims = [parse_claim(replace_links_with_labels(segment.key)) for segment in ours]
    old_values = {
        value for segment in base for value in parse_claim(replace_links_with_labels(segment.key)).numeric_values
    }
    corrected_values = old_values.difference(*(claim.numeric_values for claim in new_claims)) if ours else set()

    def is_consistent(key: str) -> bool:
        claim = parse_claim(replace_links_with_labels(key))
        return not claim.numeric_values & corrected_values and not any(map(claim.contradicts, new_claims))

    additions = [
        segment for segment in theirs if segment not in base and segment not in ours and is_consistent(segment.key)
    ]
    return keep_both_additions((), additions, ours)


def _extract_orphaned_sections(previous_text: str, new_text: str, page: str) -> tuple[str, str, list[str]]:
    """Extract manual additions to sections that are absent from `new_text`, so that they keep their original heading.

    Return `previous_text` and `page` without those sections, and each addition prefixed with its heading.
    """
    new_titles = {section.heading.title for section in parse_sections(new_text)}
    new_keys = {unit.key for unit in extract_statements(new_text)}
    orphans: list[str] = []
    for old_section in reversed(parse_sections(previous_text)[1:]):
        if old_section.heading.title in new_titles:
            continue
        old_section_text = _get_text_before_subsections(previous_text, old_section)
        old_keys = {unit.key for unit in extract_statements(old_section_text)}
        page_section = next(
            (section for section in parse_sections(page) if section.heading_path[1:] == old_section.heading_path[1:]),
            None,
        )
        if page_section and 2 * len(old_keys & new_keys) <= len(old_keys):
            derived_segments = set(split_segments(old_section_text))
            page_segments = split_segments(_get_text_before_subsections(page, page_section))
            if added := join_segments(
                [segment for segment in page_segments if segment not in derived_segments]
            ).strip():
                orphans.insert(0, f"{page[page_section.heading.start : page_section.heading.end].strip()}\n\n{added}")
                previous_text = (
                    previous_text[: old_section.heading.start] + previous_text[old_section.direct_content_end :]
                )
                page = page[: page_section.heading.start] + page[page_section.direct_content_end :]
    return previous_text, page, orphans


def _get_text_before_subsections(text: str, section: Section) -> str:
    return text[section.heading.start : section.direct_content_end]
