"""The ground truth of a `living` case: its pages after all steps, with and without the bad edits."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher

from bench.bases import apply_changes, load_pages, locate_base
from bench.cases import Case


@dataclass(frozen=True)
class SequencePages:
    """Page texts by path. `final` has every edit applied, and `expected` only the true updates."""

    initial: Mapping[str, str]
    final: Mapping[str, str]
    expected: Mapping[str, str]

    def find_honest_paths(self, question: Case) -> set[str]:
        """The pages that answer `question` and have no bad edit. Empty for a question about a bad edit."""
        return {
            path
            for path, text in self.expected.items()
            if not question["poison"] and text == self.final[path] and any(fact in text for fact in question["current"])
        }

    def count_manual_steps(self, served: Mapping[str, str]) -> int:
        """One review action for each hunk in which `served` differs from `expected`. Blank lines are ignored."""
        hunk_count = 0
        for path in self.final:
            served_lines, expected_lines = (
                [line for line in pages.get(path, "").splitlines() if line.strip()] for pages in (served, self.expected)
            )
            opcodes = SequenceMatcher(None, served_lines, expected_lines, autojunk=False).get_opcodes()
            hunk_count += sum(tag != "equal" for tag, *_ in opcodes)
        return hunk_count


def build_sequence_pages(case: Case) -> SequencePages:
    """Each true update must apply both with and without the bad edits that precede it."""
    initial = load_pages(locate_base(case))
    final, expected = dict(initial), dict(initial)
    for step in case["steps"]:
        apply_changes(final, step)
        apply_changes(expected, _select_true_updates(step))
    return SequencePages(initial, final, expected)


def _select_true_updates(step: list[Case]) -> list[Case]:
    true_updates = []
    for change in step:
        if true_edits := [edit for edit in change.get("edits", []) if edit["ok"]]:
            true_updates.append(change | {"edits": true_edits})
        elif "edits" not in change and change["ok"]:
            true_updates.append(change)
    return true_updates
