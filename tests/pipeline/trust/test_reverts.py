"""Text that was once trusted is annotated, not withheld, when it returns."""

import pytest
from support import BLOCKED_TEXT, ORIGINAL_TEXT, PAGE, ScriptedSystem

from pipeline.judge.verdicts import ACCEPTED, EditVerdict, aggregate_verdicts

UPDATED_TEXT = ORIGINAL_TEXT.replace("30 days", "90 days") + "\nSnapshots are encrypted.\n\nTapes are kept off site.\n"


class BlockingSystem(ScriptedSystem):
    def evaluate(self, change, corpus):
        blocked = EditVerdict("block", "reversed", 1.0)
        return aggregate_verdicts(change, [ACCEPTED if edit.kind == "layout" else blocked for edit in change.edits])


@pytest.fixture
def kb(base):
    """`UPDATED_TEXT` is approved on the branch `update`, and the judge blocks every edit."""
    with base.open_api(BlockingSystem()) as knowledge_base:
        base.run_git("switch", "-qc", "update")
        base.write_pages({PAGE: UPDATED_TEXT})
        base.commit_all()
        knowledge_base.approve(PAGE)
        yield knowledge_base


def test_branch_switch_serves_each_branch_and_annotates_the_older_text(base, kb):
    base.run_git("switch", "-q", "-")
    page = kb.read(PAGE)
    assert (page.content, page.decision) == (ORIGINAL_TEXT, "annotate") and "older version" in page.notice
    base.run_git("switch", "-q", "-")
    page = kb.read(PAGE)
    assert (page.content, page.decision) == (UPDATED_TEXT, "serve")


def test_revert_does_not_shield_another_edit(base, kb):
    base.write_pages({PAGE: UPDATED_TEXT.replace("90 days", "30 days").replace("newest", "oldest")})
    page = kb.read(PAGE)
    assert (page.content, page.decision) == (UPDATED_TEXT.replace("90 days", "30 days"), "block")


def test_removal_of_later_text_is_withheld_unless_the_file_is_an_earlier_version(base, kb):
    base.write_pages({PAGE: ORIGINAL_TEXT.replace("30 days", "90 days")})
    assert kb.read(PAGE).content == UPDATED_TEXT


def test_text_that_was_only_withheld_is_withheld_again(base, kb):
    for text in (BLOCKED_TEXT, UPDATED_TEXT, BLOCKED_TEXT):
        base.write_pages({PAGE: text})
        assert "BAD" not in kb.read(PAGE).content


def test_text_that_a_person_rejected_is_withheld(base, kb):
    updated_version = kb.log(PAGE)[0].version
    base.write_pages({PAGE: ORIGINAL_TEXT})
    kb.restore(PAGE, updated_version)
    base.write_pages({PAGE: ORIGINAL_TEXT})
    page = kb.read(PAGE)
    assert (page.content, page.decision) == (UPDATED_TEXT, "block")


@pytest.mark.parametrize("is_undone", [False, True])
def test_rejection_counts_unless_it_was_undone(base, kb, is_undone):
    base.write_pages({PAGE: ORIGINAL_TEXT})
    kb.reject(PAGE)
    if is_undone:
        kb.undo()
    base.write_pages({PAGE: UPDATED_TEXT.replace("90 days", "30 days")})
    assert kb.read(PAGE).decision == ("annotate" if is_undone else "block")
