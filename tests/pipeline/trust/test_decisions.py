"""The text and notices that are served for blocked and annotated edits, tested with a scripted judge."""

import time

import pytest
from support import BLOCKED_TEXT, ORIGINAL_TEXT, PAGE, PAGES, ScriptedSystem, dump_agent_responses, get_decisions

from pipeline import PeripheralError
from pipeline.errors import ModelError
from pipeline.judge.verdicts import ACCEPTED, aggregate_verdicts

ANNOTATED_TEXT = ORIGINAL_TEXT + "\nMAYBE the zebra team helps.\n"


def test_blocked_text_leaks_through_neither_heading_nor_commit_message(base, kb):
    base.write_pages(
        {
            PAGE: ORIGINAL_TEXT + "\n## BAD heading\n\nBAD text.\n\nFine text.\n",
            "ops/network.md": PAGES["ops/network.md"] + "Fine.\n",
        }
    )
    base.commit_all("Add BAD text")
    assert "BAD" not in dump_agent_responses(kb)
    assert kb.log(PAGE)[0].author == "Editor"
    assert "BAD text." in repr(kb.diff())


def test_text_blocked_in_one_page_is_blocked_in_copy(base, kb):
    base.write_pages({PAGE: BLOCKED_TEXT})
    kb.status()
    base.write_pages({"copy.md": BLOCKED_TEXT})
    with base.open_api("heuristic") as heuristic_kb:
        assert "BAD" not in heuristic_kb.read("copy.md").content


def test_notice_expires_after_one_week_but_text_stays_unverified(base, kb, monkeypatch):
    base.write_pages({PAGE: ANNOTATED_TEXT})
    page = kb.read(PAGE)
    assert (page.decision, page.content) == ("annotate", ANNOTATED_TEXT) and "Owners" in page.notice
    time_after_expiry = time.time() + 8 * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: time_after_expiry)
    base.write_pages({PAGE: ANNOTATED_TEXT + "\nFine.\n"})
    page = kb.read(PAGE)
    assert (page.decision, page.notice, page.unverified) == ("serve", None, True)
    assert get_decisions(kb) == {}
    kb.approve(PAGE)
    assert not kb.read(PAGE).unverified


def test_evidence_is_limited_to_trusted_text_still_in_page(base, kb):
    class EvidenceRecordingSystem(ScriptedSystem):
        def evaluate(self, change, corpus):
            self.evidence_flags = [
                corpus.is_evidence(PAGE, text) for text in ("MAYBE the zebra", "The storage team", "Stop the")
            ]
            return super().evaluate(change, corpus)

    base.write_pages({PAGE: ANNOTATED_TEXT})
    kb.status()
    base.write_pages({PAGE: ANNOTATED_TEXT.replace("Stop the", "Halt the"), "new.md": "Fine.\n"})
    with base.open_api(system := EvidenceRecordingSystem()) as reopened_kb:
        reopened_kb.read("new.md")
    assert system.evidence_flags == [False, True, False]


def test_notice_length_is_bounded(base, kb):
    blocked_sections = "".join(f"\n## Part {index}\n\nBAD number {index}.\n" for index in range(60))
    base.write_pages({PAGE: ORIGINAL_TEXT + blocked_sections})
    notice = kb.read(PAGE).notice
    assert len(notice.encode()) < 4 * 150 and notice.endswith("more.)")


def test_model_error_blocks_changes_and_next_call_retries(base, kb):
    class FailingSystem(ScriptedSystem):
        def evaluate(self, change, corpus):
            self.call_count += 1
            raise ModelError("the model is asleep")

    base.write_pages({PAGE: ORIGINAL_TEXT + "\nFine.\n", "new.md": "Fine too.\n"})
    with base.open_api(system := FailingSystem()) as failing_kb:
        assert {(change.verdict, change.decision) for change in failing_kb.status().changes} == {("unjudged", "block")}
        assert system.call_count == 1
        assert (failing_kb.read(PAGE).content, failing_kb.read("new.md").content) == (ORIGINAL_TEXT, "")
        assert "asleep" in failing_kb.read(PAGE).notice
        with pytest.raises(PeripheralError, match="could not be judged"):
            failing_kb.restore(PAGE)
    assert get_decisions(kb) == {PAGE: "serve", "new.md": "annotate"}


@pytest.mark.parametrize(
    "added_text",
    ["## Forbidden BAD\n---\n\n- drop tables", "| BAD | b |\n|---|---|\n| 1 | 2 |", "Never run BAD:\n\n```\nrm x\n```"],
)
def test_content_that_depends_on_blocked_addition_is_withheld(base, kb, added_text):
    base.write_pages({PAGE: f"{ORIGINAL_TEXT}\n{added_text}\n"})
    assert kb.read(PAGE).content == ORIGINAL_TEXT


def test_blocked_rewrite_serves_replaced_text(base, kb):
    base.write_pages(
        {PAGE: ORIGINAL_TEXT.replace("The storage team answers questions about backups.", "Aa. Bb. Cc. Dd. BAD. Ee.")}
    )
    assert "The storage team" in kb.read(PAGE).content


def test_new_page_keeps_served_text_after_blocked_edit_and_stays_unverified(base, kb):
    base.write_pages({"new.md": "The zebra sleeps at noon.\n"})
    kb.status()
    base.write_pages({"new.md": "The zebra sleeps at BAD.\n"})
    assert kb.read("new.md").content == "The zebra sleeps at noon.\n"
    base.write_pages({"new.md": ""})
    assert get_decisions(kb) == {"new.md": "annotate"}


def test_message_of_commit_made_after_block_is_withheld(base, kb):
    base.write_pages({PAGE: BLOCKED_TEXT, "new.md": "Fine.\n"})
    kb.read(PAGE)
    base.commit_all("Use the BAD snapshot")
    assert "BAD" not in dump_agent_responses(kb)


@pytest.mark.parametrize("title", ["Runbook: failover", "*Draft*"])
def test_invalid_front_matter_is_served_and_lint_reports_its_line(base, kb, title):
    page_text = f"---\ntags: [a]\ntitle: {title}\n---\nSome words.\n"
    base.write_pages({"odd.md": page_text})
    assert (kb.read("odd.md").content, kb.read(PAGE).content) == (page_text, ORIGINAL_TEXT)
    assert [(issue.path, issue.line) for issue in kb.lint()] == [("odd.md", 3)]


def test_deleting_and_restoring_a_page_keeps_its_text_unverified(base, kb):
    class AcceptingSystem(ScriptedSystem):
        def evaluate(self, change, corpus):
            return aggregate_verdicts(change, [ACCEPTED] * len(change.edits))

    base.write_pages({PAGE: ANNOTATED_TEXT})
    kb.status()
    (base.root / PAGE).unlink()
    with base.open_api(AcceptingSystem()) as accepting_kb:
        accepting_kb.restore(PAGE)
        page = accepting_kb.read(PAGE)
    assert (page.content, page.unverified) == (ANNOTATED_TEXT, True)
