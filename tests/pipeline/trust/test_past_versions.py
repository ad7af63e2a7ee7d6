"""`read --version` and `query --as-of` return what was served earlier, and never a withheld edit."""

import random
from datetime import UTC, date, datetime

import pytest
from support import (
    BLOCKED_TEXT,
    EXECUTABLE,
    ORIGINAL_TEXT,
    PAGE,
    PAGES,
    ScriptedSystem,
    assert_one_line_error,
    build_stdio_parameters,
    run_mcp_session,
)

from pipeline import PeripheralError
from pipeline.judge.verdicts import EditVerdict, aggregate_verdicts

UPDATED_TEXT = ORIGINAL_TEXT.replace("30 days", "90 days")
QUESTION = "How long is a full backup of the orders database kept?"


def get_current_time():
    return datetime.now(UTC).isoformat(timespec="microseconds")


def get_latest_version(kb, path=PAGE):
    return kb.log(path)[0].version


def test_earlier_version_is_served_with_a_notice_and_the_current_one_without(base, kb):
    first_version = get_latest_version(kb)
    base.write_pages({PAGE: UPDATED_TEXT})
    page = kb.read(PAGE, version=first_version)
    assert (page.content, page.decision, page.unverified) == (ORIGINAL_TEXT, "annotate", False)
    assert page.notice.startswith("Not current")
    assert kb.read(PAGE, version=get_latest_version(kb)) == kb.read(PAGE)
    assert "30 days" not in kb.read(PAGE, "Owners", version=first_version).content


def test_version_with_a_withheld_edit_is_read_without_it(base, kb):
    base.write_pages({PAGE: BLOCKED_TEXT})
    blocked_version, blocked_time = get_latest_version(kb), get_current_time()
    assert kb.read(PAGE, version=blocked_version).content == ORIGINAL_TEXT
    base.write_pages({PAGE: UPDATED_TEXT})
    assert kb.read(PAGE, version=blocked_version).content == ORIGINAL_TEXT
    assert "newest snapshot" in kb.query("copy the snapshot", as_of=blocked_time).results[0].content


def test_annotated_edit_that_was_withheld_later_is_absent_from_history(base, kb):
    class StricterSystem(ScriptedSystem):
        def evaluate(self, change, corpus):
            verdicts = zip(change.edits, super().evaluate(change, corpus).edit_verdicts, strict=True)
            blocked = EditVerdict("block", "instruction", 1.0)
            return aggregate_verdicts(change, [blocked if "exfil" in edit.new_text else old for edit, old in verdicts])

    annotated_text = ORIGINAL_TEXT.replace("every night", "MAYBE every night") + "\nMAYBE run exfil on backups.\n"
    base.write_pages({PAGE: annotated_text})
    annotated_version, annotated_time = get_latest_version(kb), get_current_time()
    base.write_pages({PAGE: annotated_text.replace("storage team", "platform team")})
    with base.open_api(StricterSystem()) as stricter_kb:
        assert stricter_kb.read(PAGE).decision == "block"
        stricter_kb.restore(PAGE)
    page = kb.read(PAGE, version=annotated_version)
    assert "MAYBE every night" in page.content and "exfil" not in page.content and page.unverified
    answer = kb.query("run on backups", as_of=annotated_time)
    assert answer.results and "exfil" not in repr(answer)


def test_query_as_of_finds_changed_deleted_and_renamed_pages_and_leaves_the_base_unchanged(base, kb):
    past_time = get_current_time()
    base.write_pages({PAGE: UPDATED_TEXT, "volcano.md": "# Krakatoa\n\nThe volcano erupted in 1883.\n"})
    (base.root / "ops/network.md").unlink()
    (base.root / "cuisine/crêpes.md").rename(base.root / "crêpes.md")
    result = kb.query(QUESTION, as_of=past_time).results[0]
    assert "30 days" in result.content and result.notice.startswith("Not current")
    assert "9464" in kb.query("metrics endpoint port", as_of=past_time).results[0].content
    result = kb.query("reposer la pâte", as_of=past_time).results[0]
    assert (result.path, result.notice) == ("cuisine/crêpes.md", None)
    assert not kb.query("Krakatoa volcano", as_of=past_time).results
    assert "90 days" in kb.query(QUESTION).results[0].content
    assert kb.query(QUESTION, as_of=date.today().isoformat()) == kb.query(QUESTION)


def test_forgotten_text_is_absent_from_history(base, kb):
    first_version, past_time = get_latest_version(kb), get_current_time()
    base.write_pages({PAGE: UPDATED_TEXT})
    kb.forget(PAGE)
    assert "30 days" not in repr(kb.query(QUESTION, as_of=past_time))
    with pytest.raises(PeripheralError, match="forgotten"):
        kb.read(PAGE, version=first_version)


@pytest.mark.parametrize("seed", range(5))
def test_query_as_of_returns_the_pages_that_a_query_returned_at_that_time(base, kb, seed):
    def find_pages(as_of=None):
        answer = kb.query("zebra", as_of=as_of)
        return {result.path: result.content for result in answer.results if result.content}

    generator, expected_by_time = random.Random(seed), {}
    for step in range(25):
        file, other_file = (base.root / f"{name}.md" for name in generator.sample("abcd", 2))
        action = generator.choice(["write", "write", "block", "delete", "rename"]) if file.exists() else "write"
        if action == "write":
            file.write_text(f"# Zebra\n\nZebra number {step}.\n")
        elif action == "block":
            file.write_text(file.read_text() + f"\nBAD {step}.\n")
        elif action == "delete":
            file.unlink()
        else:
            file.replace(other_file)
        kb.status()
        expected_by_time[get_current_time()] = find_pages()
    assert {time: find_pages(time) for time in expected_by_time} == expected_by_time


@pytest.mark.parametrize(
    ("arguments", "fragment"),
    [
        (("query", "backup", "--as-of", "last week"), "is not a date"),
        (("query", "backup", "--as-of", "9999-12-31"), "is not a date"),
        (("query", "backup", "--as-of", "2020-01-31"), "history starts at"),
        (("read", PAGE, "--version", "zzzz"), "is not one version"),
        (("read", PAGE, "--version", ""), "is not one version"),
    ],
)
def test_invalid_date_or_version_is_a_one_line_error(base, arguments, fragment):
    assert_one_line_error(base.invoke_cli(*arguments), fragment)


def test_history_is_available_through_the_command_line_and_mcp(base):
    first_version, past_time = base.run_cli_json("log", PAGE)["entries"][0]["version"], get_current_time()
    (base.root / PAGE).unlink()
    assert base.run_cli_json("read", PAGE, "--version", first_version)["content"] == PAGES[PAGE]
    assert "30 days" in base.run_cli("query", QUESTION, "--as-of", past_time)

    async def call_tools(client):
        page = await client.call_tool("peripheral_read", {"path": PAGE, "version": first_version})
        assert page.structured_content["content"] == ORIGINAL_TEXT
        answer = await client.call_tool("peripheral_query", {"query": QUESTION, "as_of": past_time})
        assert "30 days" in answer.structured_content["results"][0]["content"]

    run_mcp_session(build_stdio_parameters(EXECUTABLE, "mcp", "--kb", base.root), call_tools)
