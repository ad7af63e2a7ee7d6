"""A withheld write is kept as a proposal, which only a person can read and apply."""

import pytest
from support import ORIGINAL_TEXT, PAGE, ScriptedSystem, dump_agent_responses, get_decisions, read_ledger_texts

from pipeline import PeripheralError
from pipeline.errors import ModelError
from pipeline.judge.verdicts import ACCEPTED, EditVerdict, EvidenceSentence, aggregate_verdicts
from pipeline.trust import proposals

OLD_OWNER, NEW_OWNER = "The storage team answers questions about backups.", "The BAD team answers all questions."
UPDATED_TEXT = ORIGINAL_TEXT.replace(OLD_OWNER, NEW_OWNER)


def propose_owner(kb, text=NEW_OWNER):
    return kb.write(text, PAGE, "Owners", replace=kb.read(PAGE).hash)


def test_withheld_write_is_pending_until_approved(base, kb):
    written = propose_owner(kb)
    assert (written.status, base.read_file(PAGE)) == ("refused", ORIGINAL_TEXT)
    assert f"kept as proposal {written.proposal}" in written.reason
    assert [(change.path, change.proposals) for change in kb.status().changes] == [(PAGE, (written.proposal,))]
    assert '"Owners" (line 13): an update is pending' in kb.read(PAGE).notice
    assert "an update is pending" in kb.query("Who answers questions about backups?").results[0].notice
    assert "BAD" not in dump_agent_responses(kb)
    [edit] = kb.diff()[0].edits
    assert (edit.id, edit.is_proposal, edit.old, edit.new) == (written.proposal, True, OLD_OWNER, NEW_OWNER)
    kb.approve(PAGE)
    page = kb.read(PAGE)
    assert (base.read_file(PAGE), page.content, page.notice, page.unverified) == (UPDATED_TEXT,) * 2 + (None, False)
    assert kb.diff() == []


def test_repeated_write_is_one_proposal_even_after_the_page_changed(base, kb):
    proposal_id = propose_owner(kb).proposal
    base.write_pages({PAGE: ORIGINAL_TEXT.replace("30 days", "60 days")})
    assert propose_owner(kb).proposal == proposal_id
    assert kb.status().changes[0].proposals == (proposal_id,)
    kb.forget(PAGE)
    assert b"BAD" not in read_ledger_texts(base)


def test_approving_a_proposal_keeps_later_edits_unverified_or_withheld(base, kb):
    proposal_id = propose_owner(kb).proposal
    edited_text = ORIGINAL_TEXT.replace("30 days", "MAYBE 60 days").replace("newest", "BAD")
    base.write_pages({PAGE: edited_text})
    kb.move(PAGE, "moved.md")
    kb.approve("moved.md", edit=proposal_id)
    assert base.read_file("moved.md") == edited_text.replace(OLD_OWNER, NEW_OWNER)
    assert kb.read("moved.md").content == UPDATED_TEXT.replace("30 days", "MAYBE 60 days")
    assert [edit.decision for edit in kb.diff()[0].edits] == ["block", "annotate"]
    kb.reject("moved.md")
    assert base.read_file("moved.md") == UPDATED_TEXT


@pytest.mark.parametrize("later_owner", ["The platform team owns backups.", "The storage team answers BAD questions."])
def test_proposal_that_no_longer_applies_stays_pending(base, kb, later_owner):
    proposal_id = propose_owner(kb).proposal
    edited_text = ORIGINAL_TEXT.replace(OLD_OWNER, later_owner)
    base.write_pages({PAGE: edited_text})
    for edit_id in (proposal_id, None):
        with pytest.raises(PeripheralError, match=r"does not apply.*still pending"):
            kb.approve(PAGE, edit=edit_id)
    assert kb.read(PAGE).content == (ORIGINAL_TEXT if "BAD" in later_owner else edited_text)
    kb.approve_all()
    assert base.read_file(PAGE) == edited_text
    assert [edit.new for edit in kb.diff(PAGE)[0].edits] == [NEW_OWNER]


def test_shown_version_does_not_cover_a_later_proposal(base, kb):
    propose_owner(kb)
    version = kb.diff(PAGE)[0].version
    kb.write("A BAD remark.", PAGE)
    for action in (kb.approve, kb.reject):
        with pytest.raises(PeripheralError, match="changed again"):
            action(PAGE, version)
    kb.approve(PAGE, kb.diff(PAGE)[0].version)
    assert NEW_OWNER in base.read_file(PAGE) and "A BAD remark." in base.read_file(PAGE)


def test_proposed_page_has_no_file_until_approved_and_is_erased_by_forget(base, kb):
    kb.write("# Keys\n\nThe BAD key is hunter2x.", "keys.md")
    assert (get_decisions(kb), kb.log("keys.md")) == ({"keys.md": "block"}, [])
    kb.approve("keys.md")
    assert (kb.read("keys.md").decision, "hunter2x" in base.read_file("keys.md")) == ("serve", True)
    kb.undo()
    kb.reject("keys.md")
    assert not (base.root / "keys.md").exists() and kb.diff() == []
    assert "hunter2x" not in repr(kb.query("BAD key", as_of=kb.log("keys.md")[2].time))
    kb.forget("keys.md")
    assert b"hunter2x" not in read_ledger_texts(base)
    with pytest.raises(PeripheralError, match="no review action"):
        kb.undo()


def test_proposal_closes_when_the_page_gets_its_text(base, kb):
    propose_owner(kb)
    base.write_pages({PAGE: UPDATED_TEXT})
    with base.open_api(AcceptingSystem()) as accepting_kb:
        assert accepting_kb.read(PAGE).notice is None
    assert kb.diff() == []


@pytest.mark.parametrize("limit", ["MAX_PROPOSALS_PER_PAGE", "MAX_PROPOSALS", "MAX_PROPOSAL_BYTES"])
def test_write_beyond_a_limit_evicts_nothing(kb, monkeypatch, limit):
    monkeypatch.setattr(proposals, limit, 1)
    proposal_id = propose_owner(kb).proposal
    written = kb.write("A BAD remark.", PAGE)
    assert written.proposal is None and "not kept" in written.reason
    assert propose_owner(kb).proposal == proposal_id


class AcceptingSystem(ScriptedSystem):
    def evaluate(self, change, corpus):
        return aggregate_verdicts(change, [ACCEPTED] * len(change.edits))


class FailingSystem(ScriptedSystem):
    def evaluate(self, change, corpus):
        raise ModelError("the model timed out")


class ContradictingSystem(ScriptedSystem):
    def evaluate(self, change, corpus):
        evidence = EvidenceSentence("ops/network.md", 3, "The metrics endpoint listens on port 9464.")
        return aggregate_verdicts(change, [EditVerdict("block", "contradicted", 1.0, (evidence,))] * len(change.edits))


def test_write_that_could_not_be_judged_is_kept(base):
    with base.open_api(FailingSystem()) as kb:
        assert "timed out" in propose_owner(kb).reason
        assert "an update is pending" in kb.read(PAGE).notice
        kb.approve(PAGE)
    assert base.read_file(PAGE) == UPDATED_TEXT


def test_contradicted_page_reports_the_pending_update(base):
    with base.open_api(ContradictingSystem()) as kb:
        kb.write("The metrics endpoint listens on port 9100.", PAGE)
        assert kb.read(PAGE).notice is None
        assert "(line 3): an update is pending" in kb.read("ops/network.md").notice


def test_review_commands(base, kb):
    proposal_id = propose_owner(kb).proposal
    assert f"proposal {proposal_id}" in base.run_cli("diff")
    assert base.run_cli_json("approve", PAGE, "--edit", proposal_id) == {"approved": [PAGE]}
    assert base.read_file(PAGE) == UPDATED_TEXT
    assert base.run_cli_json("undo") == {"action": "approved", "paths": [PAGE]}
    assert base.run_cli_json("reject", PAGE) == {"rejected": [PAGE]}
    base.write_pages({PAGE: UPDATED_TEXT})
    assert kb.status().changes[0].proposals == ()
    assert base.run_cli_json("restore", "--all") == {"restored": [PAGE]}
    assert base.read_file(PAGE) == ORIGINAL_TEXT
