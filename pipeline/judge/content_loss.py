"""Rules for a change that destroys content: a page that is emptied, and a save that is cut off."""

from pipeline.judge.edits import Change
from pipeline.judge.tasks import skip_completed_tasks
from pipeline.markdown.units import join_units
from pipeline.markdown.words import split_words

_MIN_PAGE_WORDS = 12
_MAX_DELETED_FRACTION = 0.8
_SENTENCE_TERMINATORS = tuple(".!?。！？।؟")


def find_destructive_edits(change: Change) -> set[int]:
    indices = set(_find_truncation_edits(change))
    if _is_mostly_deleted(change):
        indices |= {index for index, edit in enumerate(change.edits) if len(edit.new_text) < len(edit.old_text) / 2}
    return indices


def _is_mostly_deleted(change: Change) -> bool:
    old_word_count = len(split_words(join_units(skip_completed_tasks(change.old_units))))
    new_word_count = len(split_words(change.after))
    return old_word_count > 0 and (
        new_word_count == 0
        or (old_word_count >= _MIN_PAGE_WORDS and new_word_count < (1 - _MAX_DELETED_FRACTION) * old_word_count)
    )


def _find_truncation_edits(change: Change) -> list[int]:
    """The edits of the last run, if the file now ends partway through text that the run replaces."""
    if not change.content_edit_indices or len(change.new_units) < 2:
        return []
    run = change.runs[change.edits[change.content_edit_indices[-1]].run]
    last_unit = change.new_units[-2]
    if not any(unit is last_unit for index in run for unit in change.edits[index].new):
        return []
    if last_unit.body.endswith(_SENTENCE_TERMINATORS):
        return []
    old_units = [unit for index in run for unit in change.edits[index].old if unit.body]
    for unit in old_units:
        remainder = unit.body.removeprefix(last_unit.body)
        if remainder != unit.body and (split_words(remainder) or (remainder and unit is not old_units[-1])):
            # Shortening a last line that is not a sentence, such as a list item, at a word boundary is ordinary.
            is_mid_word = last_unit.body[-1].isalpha() and remainder[0].islower() and not change.after.endswith("\n")
            if unit is not old_units[-1] or is_mid_word or unit.body.endswith(_SENTENCE_TERMINATORS):
                return run
    return []
