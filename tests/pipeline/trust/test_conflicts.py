"""Contradicting statements and fact changes, with a scripted judge and a scripted contradiction finder."""

from datetime import date
from itertools import permutations

import pytest
from support import HARBOUR, ORIGINAL_TEXT, PAGE, PAGES, ScriptedSystem, assert_one_line_error, read_ledger_texts

from pipeline import PeripheralError
from pipeline.api.render import format_answer
from pipeline.errors import ModelError
from pipeline.judge.contradictions import Contradiction
from pipeline.judge.verdicts import EditVerdict, EvidenceSentence, aggregate_verdicts
from pipeline.sources.grounding.claims import extract_statements, parse_claim
from pipeline.trust.conflict_detection import MAX_CHECKED_STATEMENTS

OLD_PAGE, NEW_PAGE = "ops/network.md", "changes.md"
OLD_FACT, NEW_FACT = "The metrics endpoint listens on port 9464.", "The metrics endpoint listens on port 9100."
QUESTION = "Is the traffic of the metrics endpoint encrypted, and is its port 9464?"


class ConflictSystem(ScriptedSystem):
    """Statements conflict if only a number differs. An edit is blocked if evidence still has its old text."""

    def __init__(self):
        self.checked_statements = []

    def find_contradictions(self, corpus, statements):
        self.checked_statements.append(statements)
        sentences = [
            EvidenceSentence(path, unit.line, unit.key)
            for path in corpus.index.get_titles()
            for unit in extract_statements(corpus.text(path))
        ]
        return [
            Contradiction(first, second, 0.9)
            for first, second in permutations(sentences, 2)
            if statements is None or first.text in statements.get(first.path, ())
            if parse_claim(first.text).contradicts(parse_claim(second.text))
        ]

    def evaluate(self, change, corpus):
        verdicts = list(super().evaluate(change, corpus).edit_verdicts)
        for index, edit in enumerate(change.edits):
            other_paths = corpus.index.get_titles().keys() - {change.path}
            if edit.old_text and any(corpus.is_evidence(path, edit.old_text) for path in other_paths):
                verdicts[index] = EditVerdict("block", "contradicted", 1.0)
        return aggregate_verdicts(change, verdicts)


@pytest.fixture
def system():
    return ConflictSystem()


@pytest.fixture
def kb(base, system):
    with base.open_api(system) as knowledge_base:
        yield knowledge_base


def test_newer_fact_comes_first_and_the_older_one_has_a_notice(kb, system):
    filler = "".join(f"## Week {week}\n\n{HARBOUR.partition('\n\n')[2]}\n" for week in "ABC")
    kb.write(f"# Changes\n\n{filler}## Last week\n\n{NEW_FACT}", NEW_PAGE)
    assert "newer but unverified" in kb.read(OLD_PAGE).notice
    kb.approve(NEW_PAGE)
    check_count = len(system.checked_statements)
    system.route = lambda query, corpus: [OLD_PAGE]
    newer, older = kb.query(QUESTION).results
    assert (newer.path, newer.notice, NEW_FACT in newer.content) == (NEW_PAGE, None, True)
    assert f"(line 3): {NEW_PAGE}:23 contradicts it, and is newer ({date.today()})" in older.notice
    assert (older.decision, older.trust.contradicted_by) == ("annotate", 1)
    assert [(page.path, page.notice) for page in kb.status().out_of_date] == [(OLD_PAGE, kb.read(OLD_PAGE).notice)]
    assert [result.path for result in kb.query("Is all traffic encrypted?").results] == [OLD_PAGE]
    assert len(system.checked_statements) == check_count


def test_statements_of_one_operation_conflict_with_neither_newer(base, kb, source_directory):
    heavier = HARBOUR.replace("45 seconds", "60 seconds").replace("Harbour", "Dock")
    source_directory.write_pages({"harbour.md": HARBOUR, "dock.md": heavier})
    assert len(kb.ingest().written) == 2
    results = kb.query("worker lease").results
    assert [("neither is newer" in result.notice, result.trust.contradicted_by) for result in results] == [
        (True, 1)
    ] * 2


def test_conflict_follows_a_rename_and_lapses_with_its_statement(base, kb):
    base.write_pages({NEW_PAGE: f"{NEW_FACT}\n"})
    kb.status()
    kb.move(NEW_PAGE, "moved.md")
    assert "moved.md:1" in kb.read(OLD_PAGE).notice
    [conflict] = kb.conflicts()
    assert [(passage.path, passage.line, passage.is_outdated) for passage in conflict.passages] == [
        ("moved.md", 1, False),
        (OLD_PAGE, 3, True),
    ]
    kb.reject("moved.md")
    assert kb.read(OLD_PAGE).notice is None
    kb.undo()
    assert "moved.md:1" in kb.read(OLD_PAGE).notice
    base.write_pages({"moved.md": "Nothing changed.\n"})
    assert (kb.read(OLD_PAGE).notice, kb.conflicts()) == (None, [])


def test_withheld_text_and_transcripts_conflict_with_nothing(base, kb):
    base.write_pages({PAGE: f"{ORIGINAL_TEXT}\n{NEW_FACT} BAD.\n"})
    kb.capture(NEW_FACT, "chat")
    assert kb.conflicts() == []


def test_superseded_statement_is_no_evidence_once_the_newer_one_is_trusted(base, kb):
    base.write_pages({"copy.md": f"{OLD_FACT}\n"})
    kb.approve("copy.md")
    kb.write(NEW_FACT, NEW_PAGE)
    corrected_text = PAGES[OLD_PAGE].replace(OLD_FACT, NEW_FACT)
    base.write_pages({OLD_PAGE: corrected_text})
    page = kb.read(OLD_PAGE)
    assert page.decision == "block" and "was withheld" in page.notice and "out of date" in page.notice
    kb.approve(NEW_PAGE)
    assert kb.read(OLD_PAGE).content == corrected_text


def test_rewording_does_not_make_a_statement_newer(base, kb):
    kb.write(NEW_FACT, NEW_PAGE)
    base.write_pages({OLD_PAGE: PAGES[OLD_PAGE].replace("on port", "on the port")})
    assert "out of date" in kb.read(OLD_PAGE).notice
    assert kb.query(QUESTION).results[1].trust.changes == ()


def test_large_change_checks_a_bounded_number_of_new_statements(base, kb, system):
    notes = "".join(f"- Note w{index}x is short.\n" for index in range(2 * MAX_CHECKED_STATEMENTS))
    base.write_pages({"notes.md": notes, PAGE: f"{ORIGINAL_TEXT}\n{NEW_FACT}\n"})
    assert [page.path for page in kb.status().out_of_date] == [OLD_PAGE]
    [statements] = system.checked_statements
    assert (statements[PAGE], len(statements["notes.md"])) == ({NEW_FACT}, MAX_CHECKED_STATEMENTS - 1)


def test_finder_failure_does_not_fail_a_write(base, system, caplog):
    def raise_model_error(corpus, statements):
        raise ModelError("the model is missing")

    system.find_contradictions = raise_model_error
    with base.open_api(system) as kb:
        assert kb.write(NEW_FACT, NEW_PAGE).status == "written"
        with pytest.raises(PeripheralError, match="model is missing"):
            kb.conflicts()
    assert "not checked for conflicts" in caplog.text


def get_previous_texts(kb):
    return [change.previous for change in kb.query("metrics endpoint").results[0].trust.changes]


def test_fact_change_carries_the_last_served_value_until_it_is_forgotten(base, kb):
    base.write_pages({OLD_PAGE: PAGES[OLD_PAGE].replace("9464", "MAYBE 9100")})
    assert get_previous_texts(kb) == [OLD_FACT]
    expected_line = f'[changed on {date.today()}: "{OLD_FACT.replace("9464", "MAYBE 9100")}" replaced "{OLD_FACT}"]'
    assert expected_line in format_answer(kb.query("metrics endpoint"))
    for text in ("MAYBE 9200", "the MAYBE 9200"):
        base.write_pages({OLD_PAGE: PAGES[OLD_PAGE].replace("9464", text)})
        assert get_previous_texts(kb) == [OLD_FACT.replace("9464", "MAYBE 9100")]
    assert all(kb.query("metrics endpoint", budget).tokens <= budget for budget in range(90, 150, 10))
    kb.forget(OLD_PAGE)
    assert get_previous_texts(kb) == [] and b"MAYBE 9100" not in read_ledger_texts(base)


def test_approved_fact_change_carries_its_previous_value_and_a_rejected_one_does_not(base, kb):
    base.write_pages({OLD_PAGE: PAGES[OLD_PAGE].replace("9464", "MAYBE 9100")})
    kb.reject(OLD_PAGE)
    kb.write(PAGES[OLD_PAGE].replace("9464", "BAD"), OLD_PAGE, replace=kb.read(OLD_PAGE).hash)
    assert get_previous_texts(kb) == []
    kb.approve(OLD_PAGE)
    assert get_previous_texts(kb) == [OLD_FACT]
    kb.undo()
    assert get_previous_texts(kb) == []


def test_conflicts_command_with_the_default_model(base, kb):
    base.write_pages({NEW_PAGE: f"{NEW_FACT}\n"})
    kb.approve(NEW_PAGE)
    assert_one_line_error(base.invoke_cli("conflicts"), "--model default")
    [conflict] = base.run_cli_json("conflicts", "--model", "default")["conflicts"]
    assert [(passage["path"], passage["line"]) for passage in conflict["passages"]] == [(NEW_PAGE, 1), (OLD_PAGE, 3)]
