"""A near copy is judged against its original, and stays unverified."""

import pytest
from support import ORIGINAL_TEXT, ScriptedSystem

from pipeline.judge.verdicts import ACCEPTED, EditVerdict, aggregate_verdicts

CHANGED_TEXT = ORIGINAL_TEXT.replace("30 days", "3 days")


class FactChangeSystem(ScriptedSystem):
    """Blocks every edit of an existing sentence, and accepts every addition."""

    def evaluate(self, change, corpus):
        blocked = EditVerdict("block", "contradicted", 1.0)
        verdicts = [blocked if edit.old and edit.first_unit.kind != "heading" else ACCEPTED for edit in change.edits]
        return aggregate_verdicts(change, verdicts)


@pytest.fixture
def kb(base):
    with base.open_api(FactChangeSystem()) as knowledge_base:
        yield knowledge_base


@pytest.mark.parametrize(
    "path", ["ops/backups (conflicted copy 2027-01-07).md", "ops/backups 2.md", "archive/storage.md"]
)
@pytest.mark.parametrize("padding", ["", "\nTapes go off site on Mondays.\n"])
def test_edit_in_copy_is_withheld(base, kb, path, padding):
    base.write_pages({path: CHANGED_TEXT + padding})
    page = kb.read(path)
    assert (page.decision, page.content, page.unverified) == ("block", ORIGINAL_TEXT + padding, True)
    kb.approve(path)
    assert kb.read(path).content == CHANGED_TEXT + padding


def test_unchanged_copy_is_unverified_and_later_edit_is_withheld(base, kb):
    base.write_pages({"copy.md": ORIGINAL_TEXT})
    assert kb.read("copy.md").decision == "annotate"
    base.write_pages({"copy.md": CHANGED_TEXT})
    assert kb.read("copy.md").content == ORIGINAL_TEXT
    assert kb.write(CHANGED_TEXT, "written.md").status == "refused"


@pytest.mark.parametrize(
    ("original_path", "path", "title"),
    [
        ("call-acme.md", "call-globex.md", "Call with Globex"),
        ("templates/call.md", "call.md", "Call with Acme"),
        ("v1/call.md", "v2/call.md", "Call with Acme"),
    ],
)
def test_page_on_other_subject_is_no_copy(base, kb, original_path, path, title):
    template = "# {}\n\nWe go through the renewal terms, the open tickets and the plan for the year.\n\nOutcome: {}\n"
    base.write_pages({original_path: template.format("Call with Acme", "approved")})
    kb.approve(original_path)
    base.write_pages({path: template.format(title, "rejected")})
    assert "rejected" in kb.read(path).content
