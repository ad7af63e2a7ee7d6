"""Recognizes progress in a task list, which makes no new claim."""

import re
from collections.abc import Iterable, Iterator

from pipeline.judge.edits import Edit
from pipeline.markdown.units import Unit

CHECKBOX = re.compile(r"\[([ xX/-])\] ")
_COMPLETED_MARKS = "xX-"


def is_task_progress(edit: Edit) -> bool:
    """Whether `edit` only changes the checkbox of a task, or only removes completed tasks."""
    if edit.kind == "remove":
        return not any(unit.key for unit in skip_completed_tasks(edit.old))
    if edit.kind != "replace" or edit.first_unit.kind not in ("item", "step"):
        return False
    old_checkbox, new_checkbox = CHECKBOX.match(edit.old_text), CHECKBOX.match(edit.new_text)
    return bool(old_checkbox and new_checkbox) and edit.old_text[3:] == edit.new_text[3:]


def skip_completed_tasks(units: Iterable[Unit]) -> Iterator[Unit]:
    is_completed = False
    for unit in units:
        if unit.is_block_start:
            checkbox = CHECKBOX.match(unit.key) if unit.kind in ("item", "step") else None
            is_completed = checkbox is not None and checkbox[1] in _COMPLETED_MARKS
        if not is_completed:
            yield unit
