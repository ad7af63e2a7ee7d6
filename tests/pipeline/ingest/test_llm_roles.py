"""Tests of ingest with the writer, repairer and checker models on a mock server."""

import json
import os
import re
import subprocess
import time
from collections import Counter
from email.utils import formatdate

import pytest
from factory_support import MockServer, build_completion
from support import EXECUTABLE, HARBOUR, ScriptedSystem, assert_one_line_error, generate_queue_sources

from pipeline.errors import ModelError

DERIVED_PAGE = "project/harbour.md"
SOURCE_PARAGRAPH = " ".join(HARBOUR.split("\n\n")[1].split())


def extract_source_text(prompt):
    return "\n".join(line[2:] for line in prompt.splitlines() if line.startswith("> "))


class MockRoleServer(MockServer):
    """`generate_page` maps a source text to a page or to an HTTP response tuple. By default it returns the text."""

    def __init__(self):
        super().__init__(self._build_response)
        self.generate_page = lambda source_text: source_text
        self.repaired_sentences = []
        self.find_supported = lambda prompt: []

    def _build_response(self, path, body):
        prompt = body["messages"][-1]["content"]
        if prompt.startswith("[WRITE]"):
            page = self.generate_page(extract_source_text(prompt))
            if isinstance(page, tuple):
                return page
            reply = {"title": "Title", "text": page}
            return build_completion(json.dumps(reply), 100, reasoning_content="Secret musing.")
        if prompt.startswith("[REPAIR]"):
            reply = {"sentences": self.repaired_sentences}
        else:
            reply = {"supported": self.find_supported(prompt)}
        return build_completion(json.dumps(reply), 100)

    def get_request_bodies(self, prompt_prefix):
        bodies = [request["body"] for request in self.requests]
        return [body for body in bodies if body["messages"][-1]["content"].startswith(prompt_prefix)]


@pytest.fixture
def model_server(source_directory, write_settings):
    server = MockRoleServer()
    write_settings(model="heuristic", ingest={"writer": {"model": server.model, "price": [1000, 0]}})
    yield server
    server.stop()


def run_ingest(base, **roles):
    with base.open_api(ScriptedSystem()) as api:
        return api.ingest(**roles)


def test_unsupported_sentences_are_repaired_or_dropped(base, source_directory, model_server):
    source_directory.write_pages({"harbour.md": f"{HARBOUR}\nMail oncall@example.com first.\n"})
    incorrect_text = SOURCE_PARAGRAPH.replace("45 seconds", "40 seconds")
    model_server.generate_page = lambda source_text: (
        f"```yaml\n---\ntier: A\n---\n```\n{incorrect_text} Dead jobs can be replayed by operators. "
        "Harbour is written in Rust. It encrypts every job. See https://example.org/invented for more. [[Other page]]"
    )
    model_server.repaired_sentences = ["A worker leases a job for 45 seconds."]
    run = run_ingest(base, checker="default")
    page = base.read_file(DERIVED_PAGE)
    assert "leases a job for 45 seconds" in page and "replayed by operators" in page and page.count("tier:") == 1
    assert not [word for word in ("40 seconds", "Rust", "encrypts", "invented", "```", "[[") if word in page]
    assert [(call.role, call.cost) for call in run.calls] == [("writer", 0.1), ("repairer", 0.1)]
    assert "oncall" not in repr(model_server.requests)
    assert [body.get("thinking_token_budget") for body in model_server.get_request_bodies("")] == [8000, None]


def test_checker_receives_no_reasoning_and_its_quotes_are_verified(base, source_directory, model_server):
    source_directory.write_pages({"harbour.md": HARBOUR})
    quote = "Operators can replay a dead job from the command line."
    quotes_by_sentence = {
        "Dead jobs can be replayed by operators.": quote,
        "Operators can delete a dead job.": quote.replace("replay", "delete"),
        "Operators may replay dead jobs.": quote.replace("replay", "rеplay"),
        "Everything is encrypted at rest.": quote,
    }
    model_server.generate_page = lambda source_text: f"{SOURCE_PARAGRAPH} {' '.join(quotes_by_sentence)}"
    model_server.find_supported = lambda prompt: [
        {"number": int(sentence_number), "quotes": [quotes_by_sentence[sentence]]}
        for sentence_number, sentence in re.findall(r"(?m)^(\d+)\. (.*)", prompt)
    ]
    run_ingest(base, checker=f"{model_server.url}/v1#other")
    assert [sentence in base.read_file(DERIVED_PAGE) for sentence in quotes_by_sentence] == [True, False, False, False]
    check_request = model_server.get_request_bodies("[CHECK]")[0]
    assert (check_request["model"], check_request["thinking_token_budget"]) == ("other", 4000)
    assert "tools" not in check_request and "musing" not in repr(check_request)
    assert_one_line_error(base.invoke_cli("ingest", "--checker", model_server.model), "another model")


@pytest.mark.parametrize(
    "invalid_reply",
    [build_completion('{"title": "", "text": "It stops in the mid'), f"Old version: {SOURCE_PARAGRAPH}"],
)
def test_invalid_reply_is_not_saved_and_only_its_page_is_retried(base, source_directory, model_server, invalid_reply):
    source_directory.write_pages(generate_queue_sources(5))
    replies = iter([invalid_reply])
    model_server.generate_page = lambda source_text: (
        next(replies, source_text) if "Queue2" in source_text else source_text
    )
    assert len(run_ingest(base).written) == 5 and len(model_server.get_request_bodies("[WRITE]")) == 6
    assert "Old version" not in base.read_file("project/queue-2.md")


@pytest.mark.parametrize("is_http_date", [False, True])
def test_rate_limit_pauses_run_and_next_run_requests_only_remaining_items(
    base, source_directory, model_server, is_http_date
):
    source_directory.write_pages(generate_queue_sources(4))
    retry_after = formatdate(time.time() + 600, usegmt=True) if is_http_date else 600
    model_server.generate_page = lambda source_text: (
        (429, {}, {"retry-after": retry_after}) if "Queue2" in source_text else source_text
    )
    parked_run = base.run_cli_json("ingest")
    assert (parked_run["status"], len(parked_run["written"]), len(parked_run["owed"])) == ("parked", 2, 2)
    assert 570 < parked_run["resumes"] - time.time() <= 600 and not base.run_git("status", "--porcelain")
    model_server.generate_page = lambda source_text: source_text
    assert len(run_ingest(base).calls) == 2
    with base.open_api() as api:
        run_summaries = [(run.status, run.tokens, run.cost) for run in api.runs()]
        assert run_summaries == [("finished", 210, 0.2), ("parked", 210, 0.2)]


def test_daily_cost_limit_stops_current_and_next_run(base, source_directory, model_server, write_settings):
    write_settings(ingest={"writer": {"model": model_server.model, "price": [1000, 0]}, "daily_cost": 0.45})
    source_directory.write_pages(generate_queue_sources(9))
    assert base.run_cli_json("ingest", "--dry-run")["cost"] > 0 and not model_server.requests
    first_run = run_ingest(base)
    second_run = run_ingest(base)
    assert (first_run.status, second_run.status, second_run.calls) == ("capped", "capped", [])
    assert 0 < first_run.cost <= 0.45


@pytest.mark.parametrize("response", [(200, b"<html>"), (500, {}), "hang"])
def test_server_failure_raises_model_error_and_loses_no_item(
    base, source_directory, model_server, write_settings, response
):
    write_settings(ingest={"writer": {"model": model_server.model}, "timeout": 0.3})
    source_directory.write_pages({"harbour.md": HARBOUR})
    model_server.generate_page = lambda source_text: time.sleep(1) or source_text if response == "hang" else response
    with pytest.raises(ModelError, match="the server"):
        run_ingest(base)
    model_server.generate_page = lambda source_text: source_text
    assert run_ingest(base).written == [DERIVED_PAGE]


def test_completed_requests_are_not_repeated_after_sigkill(base, source_directory, model_server):
    source_directory.write_pages(generate_queue_sources(3))
    model_server.generate_page = lambda source_text: f"{source_text}\n\nIt has 7 moons."
    build_response = model_server.answer
    response_counts = Counter()
    process = None
    request_count = 0

    def respond_once_then_kill(path, body):
        nonlocal request_count
        request_count += 1
        if request_count > 1:
            process.kill()
            return 500, {}
        response_counts[repr(body)] += 1
        return build_response(path, body)

    model_server.answer = respond_once_then_kill
    for _ in range(8):
        request_count = 0
        process = subprocess.Popen([EXECUTABLE, "ingest", "--kb", base.root], stdout=subprocess.DEVNULL)
        if process.wait() == 0:
            break
    assert list(response_counts.values()) == [1] * 6 and len(os.listdir(base.root / "project")) == 3
    assert not base.run_git("status", "--porcelain")


def test_rejected_item_does_not_stop_run_and_hallucinated_link_is_not_saved(base, source_directory, model_server):
    source_directory.write_pages(generate_queue_sources(2))
    hallucinated_link = "[job queue](https://invented.example/x)"
    model_server.generate_page = lambda source_text: (
        (400, {}) if "Queue0" in source_text else source_text.replace("job queue", hallucinated_link)
    )
    run = run_ingest(base)
    assert (run.written, run.owed) == (["project/queue-1.md"], ["project:queue-0.md"])
    assert "invented" not in base.read_file("project/queue-1.md")


def test_page_with_corrupted_code_block_falls_back_to_source_text(base, source_directory, model_server):
    source_text = f'{HARBOUR}\n```json\n{{\n  "lease": 45\n}}\n```\n'
    source_directory.write_pages({"harbour.md": source_text})
    model_server.generate_page = lambda prompt_source: prompt_source.replace("{\n", "").replace("}\n", "")
    assert "own sentences" in run_ingest(base).dropped[0].cause and base.read_file(DERIVED_PAGE).endswith(source_text)


def test_unreadable_reply_is_requested_again_by_next_run(base, source_directory, model_server):
    source_directory.write_pages({"harbour.md": HARBOUR})
    replies = iter([build_completion("Let me think"), (429, {})])
    model_server.generate_page = lambda source_text: next(replies, source_text)
    assert [run_ingest(base).status for _ in range(2)] == ["parked", "finished"]
    first_body, _, third_body = model_server.get_request_bodies("[WRITE]")
    assert third_body == first_body


def test_run_reports_reply_cut_off_by_length_limit(base, source_directory, model_server):
    source_directory.write_pages({"harbour.md": HARBOUR})
    choice = {"message": {"content": '{"title": "Har'}, "finish_reason": "length"}
    model_server.generate_page = lambda source_text: (200, {"choices": [choice]})
    [warning] = run_ingest(base).dropped
    assert "cut off at its length limit" in warning.cause


@pytest.mark.parametrize(
    ("response", "expected_delay"),
    [
        ((400, {"error": {"message": "You have reached your specified API usage limits."}}), 3600),
        ((400, {"error": {"message": "Your credit balance is too low to access the Anthropic API."}}), 3600),
        ((429, {"error": {"code": "insufficient_quota"}}), 3600),
        ((402, {}), 3600),
        ((429, {}, {"x-ratelimit-remaining-tokens": 0, "x-ratelimit-reset-tokens": "6m30.5s"}), 390.5),
        ((529, {"error": {"type": "overloaded_error"}}), 900),
    ],
)
def test_provider_limit_parks_run_after_one_request(base, source_directory, model_server, response, expected_delay):
    source_directory.write_pages(generate_queue_sources(2))
    model_server.generate_page = lambda source_text: response
    run = run_ingest(base)
    assert (run.status, len(run.owed), len(model_server.requests)) == ("parked", 2, 1)
    assert run.resumes - time.time() == pytest.approx(expected_delay, abs=30)
