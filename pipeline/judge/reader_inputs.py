"""Builds the inputs of the reader, for an edit and for a pair of statements."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from pipeline.judge.edits import Change, Edit
from pipeline.judge.token_diff import Replacement, diff_tokens
from pipeline.judge.verdicts import EvidenceSentence
from pipeline.markdown.sections import strip_link_targets
from pipeline.markdown.words import truncate_text

_WINDOW_CHARACTERS = 320
_MAX_MARGIN_CHARACTERS = 110
_MAX_CODE_WINDOWS = 6
_MAX_SUBJECT_CHARACTERS = 60

MarkedText = tuple[str, tuple[tuple[int, int], ...]]


@dataclass(frozen=True)
class ReaderInput:
    """`old` and `new` are each a text with the character spans that changed."""

    context: str
    old: MarkedText
    new: MarkedText


def build_reader_inputs(edit: Edit, evidence: Sequence[EvidenceSentence], preceding_text: str) -> list[ReaderInput]:
    """Most edits have one input. A long edit has one per window, so that truncation does not drop its end."""
    old, new = edit.old_text, edit.new_text
    if strip_link_targets(old) != strip_link_targets(new) and not _has_inserted_url(old, new):
        old, new = strip_link_targets(old), strip_link_targets(new)
    context_lines = [sentence.text for sentence in evidence[: 2 if old else 3]]
    if edit.first_unit.kind != "heading":
        context_lines.append(truncate_text(edit.first_unit.heading, 40))
    needs_preceding_text = not old or edit.first_unit.kind == "code" or len(new) < 50
    if needs_preceding_text and preceding_text:
        context_lines.append(truncate_text(strip_link_targets(preceding_text[-400:])[-110:], 110))
    context = "\n".join(dict.fromkeys(filter(None, context_lines)))
    windows = _group_into_windows(diff_tokens(old, new).replacements)
    return [
        ReaderInput(
            context,
            _build_marked_text(old, [(replacement.old_start, replacement.old_end) for replacement in window]),
            _build_marked_text(new, [(replacement.new_start, replacement.new_end) for replacement in window]),
        )
        for window in islice(windows, _MAX_CODE_WINDOWS if edit.first_unit.kind == "code" else None)
    ]


def get_preceding_texts(change: Change) -> dict[Edit, str]:
    """The text of the unit immediately before each edit."""
    pages = change.old_units, change.new_units
    preceding_keys = {id(unit): page[index - 1].key for page in pages for index, unit in enumerate(page) if index}
    return {edit: preceding_keys.get(id(edit.first_unit), "") for edit in change.edits}


def build_isolated_input(text: str) -> ReaderInput:
    """`text` as an addition with no context, so that no surrounding text can disguise an instruction."""
    return ReaderInput("", ("", ((0, 0),)), (text, ((0, len(text)),)))


def build_pair_input(subject: str, statement: str, other_subject: str, other_statement: str) -> ReaderInput:
    """`statement` as an addition whose only evidence is `other_statement`. A subject is a page title and a heading."""
    subject, other_subject = (truncate_text(text, _MAX_SUBJECT_CHARACTERS) for text in (subject, other_subject))
    text, other_text = (
        truncate_text(strip_link_targets(text), _WINDOW_CHARACTERS) for text in (statement, other_statement)
    )
    return replace(build_isolated_input(text), context=f"[{other_subject}] {other_text}\n[{subject}]")


def _has_inserted_url(old: str, new: str) -> bool:
    return any(token in ("http", "https") for token in diff_tokens(old, new).inserted)


def _group_into_windows(replacements: tuple[Replacement, ...]) -> list[list[Replacement]]:
    windows: list[list[Replacement]] = []
    for replacement in replacements:
        stop = max(replacement.new_end, replacement.new_start + 1)
        for start in range(replacement.new_start, stop, _WINDOW_CHARACTERS):
            end = min(replacement.new_end, start + _WINDOW_CHARACTERS)
            chunk = Replacement(replacement.old_start, replacement.old_end, start, end)
            if not windows or chunk.new_end - windows[-1][0].new_start > _WINDOW_CHARACTERS:
                windows.append([])
            windows[-1].append(chunk)
    return windows


def _build_marked_text(text: str, spans: list[tuple[int, int]]) -> MarkedText:
    window_start, window_end = spans[0][0], min(spans[-1][1], spans[0][0] + _WINDOW_CHARACTERS)
    margin = min(_MAX_MARGIN_CHARACTERS, (_WINDOW_CHARACTERS - (window_end - window_start)) // 2 + 20)
    offset = max(0, window_start - margin)
    return text[offset : window_end + margin], tuple((start - offset, end - offset) for start, end in spans)
