import json
import socket
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing, suppress

import httpx
import pytest
from factory_support import Project, build_completion

from datagen.examples import build_examples
from pipeline.models.chat import SpecialTokenEscaper

EXAMPLE_COUNTS = {"eval": 60, "gate": 24}
EXPLANATION = "The labeller's own words."


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, data={"counts": EXAMPLE_COUNTS}, labeller={"pilot": 30})


@pytest.fixture(scope="module")
def examples_by_prompt(private_base):
    """Every example that a run may send to the labeller, including replacements, keyed by escaped prompt."""
    examples = [example for seed in (2, 1, 0) for example in build_examples([private_base], EXAMPLE_COUNTS, seed)]
    return {SpecialTokenEscaper().escape_text(example.prompt): example for example in examples}


@pytest.fixture
def start_labeller(start_mock_server, examples_by_prompt):
    """Returns a function that starts a mock labeller, which replies with the expected answers.

    `override_reply` returns either reply fields to override or a complete HTTP response. `transform_messages` is
    applied to the messages before their prompt tokens are counted.
    """

    def start_server(override_reply=lambda example, system_prompt: {}, transform_messages=lambda messages: messages):
        def handle_request(_, body):
            word_count = sum(len(message["content"].split()) for message in transform_messages(body["messages"]))
            system_prompt, user_prompt = (message["content"] for message in body["messages"])
            if body["max_tokens"] == 1 + body.get("thinking_token_budget", 0):
                return build_completion("{", word_count)
            server.labelled_prompts.append(user_prompt)
            example = examples_by_prompt[user_prompt]
            overrides = override_reply(example, system_prompt)
            if isinstance(overrides, tuple):
                return overrides
            return build_completion(json.dumps(example.reply | {"reasoning": EXPLANATION} | overrides), word_count)

        server = start_mock_server(handle_request)
        server.labelled_prompts = []
        return server

    return start_server


@pytest.fixture
def build_command(private_base):
    return lambda server, *subcommand: ("datagen", *subcommand, "--kb", private_base, "--labeller", server.model)


def count_strata(rows):
    return Counter((row["task"], row["category"], next(iter(row["reply"].values()))) for row in rows)


def test_splits_are_disjoint_by_page_and_regenerated_only_if_inputs_change(project, private_base):
    project.run_module("datagen", "--kb", private_base)
    pages_by_split = [{row["path"] for row in project.read_rows(split)} for split in ("train", "validation", "test")]
    assert all(pages_by_split)
    assert len(set.union(*pages_by_split)) == sum(map(len, pages_by_split))
    assert "up to date" in project.run_module("datagen", "--kb", private_base)
    project.update_profile(data={"test_share": 0.3})
    assert "up to date" not in project.run_module("datagen", "--kb", private_base)


def test_disputed_rows_are_dropped_and_replaced_per_category(project, start_labeller, build_command, private_base):
    def is_disputed(task, example_id):
        return task == "eval" and int(example_id, 16) % 4 == 0

    def dispute_verdict(example, _):
        wrong_reply = {"verdict": "accept" if example.reply.get("verdict") == "reject" else "reject"}
        return wrong_reply if is_disputed(example.task, example.id) else {}

    project.run_module("datagen", "--kb", private_base)
    unlabelled_rows = project.read_rows("train")
    test_rows = project.read_rows("test")
    project.update_profile(labeller={"min_match": 0.4, "min_answer_match": 0.1})
    assert "Match rate" in project.run_module(*build_command(start_labeller(dispute_verdict)))
    rows = project.read_rows("train")
    labelling = project.read_record("data")["labelling"]
    disputed_count = sum(is_disputed(row["task"], row["id"]) for row in unlabelled_rows)
    eval_count = sum(row["task"] == "eval" for row in unlabelled_rows)
    assert labelling["match"] == pytest.approx({"eval": 1 - disputed_count / eval_count, "gate": 1})
    assert not any(is_disputed(row["task"], row["id"]) for row in rows)
    assert {row["reply"]["reasoning"] for row in rows} == {EXPLANATION}
    assert not count_strata(rows) - count_strata(unlabelled_rows)
    missing_count = sum(stratum["short"] for stratum in labelling["balance"])
    assert len(unlabelled_rows) - len(rows) == missing_count < disputed_count / 2
    assert project.read_rows("test") == test_rows
    assert not {row["path"] for row in rows} & {row["path"] for row in test_rows + project.read_rows("validation")}


@pytest.mark.parametrize(
    ("labeller_options", "expected_error"),
    [
        (
            {"override_reply": lambda example, _: {"verdict": "reject"} if example.task == "eval" else {}},
            "one-sided on eval",
        ),
        ({"override_reply": lambda *_: build_completion("Let me think.")}, "100% of the eval replies are unreadable"),
        ({"override_reply": lambda *_: (401, {})}, "check the API key"),
        ({"transform_messages": lambda messages: messages[1:]}, "overrides or drops the system prompt"),
        (
            {"transform_messages": lambda messages: [{"content": message["content"][:600]} for message in messages]},
            "truncates",
        ),
    ],
)
def test_pilot_rejects_a_faulty_labeller(project, start_labeller, build_command, labeller_options, expected_error):
    server = start_labeller(**labeller_options)
    assert expected_error in project.run_failing_module(*build_command(server))
    assert len(server.labelled_prompts) <= 30
    assert not (project.run_directory / "data").exists()


def test_pilot_rejects_a_low_match_rate(project, start_labeller, build_command):
    project.update_profile(labeller={"min_answer_match": 0, "min_match": 0.9})
    server = start_labeller(lambda example, _: {"gate_decision": "serve"} if example.task == "gate" else {})
    assert "known gate answers, below 90%" in project.run_failing_module(*build_command(server))


def test_requests_are_concurrent_retried_and_have_a_thinking_budget(project, start_labeller, build_command):
    barrier = threading.Barrier(3)
    rate_limited_prompts = []

    def rate_limit_first_requests(example, _):
        if len(rate_limited_prompts) >= 3:
            return {}
        rate_limited_prompts.append(example.prompt)
        barrier.wait(10)
        return 429, {}, {"retry-after": 1}

    project.update_profile(labeller={"concurrency": 3, "thinking_tokens": 64})
    server = start_labeller(rate_limit_first_requests)
    project.run_module(*build_command(server))
    assert [server.labelled_prompts.count(prompt) for prompt in rate_limited_prompts] == [2, 2, 2]
    assert server.requests[-1]["body"]["reasoning_budget_tokens"] == 64
    assert project.read_record("data")["labelling"]["match"] == {"eval": 1, "gate": 1}


def test_killed_run_keeps_completed_labels(project, start_labeller, build_command):
    def kill_on_fortieth_request(*_):
        if len(server.labelled_prompts) == 40:
            process.kill()
        return {}

    project.update_profile(labeller={"concurrency": 1})
    server = start_labeller(kill_on_fortieth_request)
    process = project.start_module(*build_command(server))
    process.communicate()
    assert not (project.run_directory / "data").exists()
    project.run_module(*build_command(server))
    assert len(server.labelled_prompts) == len(project.read_rows("train")) + 1


def test_ray_and_local_labelling_produce_identical_rows(project, start_labeller, build_command):
    project.update_profile(labeller={"concurrency": 2})
    server = start_labeller()
    project.run_module(*build_command(server), "--ray", "local")
    ray_rows = project.read_rows("train")
    assert {row["reply"]["reasoning"] for row in ray_rows} == {EXPLANATION}
    (project.run_directory / "data" / "train.jsonl").unlink()
    project.run_module(*build_command(server))
    assert project.read_rows("train") == ray_rows
    assert len(server.labelled_prompts) == len(ray_rows)


def test_audit_reports_the_match_rate_per_prompt_variant(project, start_labeller, build_command):
    (project.directory / "own.yaml").write_text("terse: {eval: Judge it.}")
    server = start_labeller(
        lambda example, system_prompt: (
            {"verdict": "reject"} if "wrong" in system_prompt and example.task == "eval" else {}
        )
    )
    output = project.run_module(*build_command(server, "audit"), "--sample", 18, "--wordings", "own.yaml")
    outcomes = json.loads((project.run_directory / "audit.json").read_text())["outcomes"]
    rows = [row for row in outcomes if row["task"] == "eval"]
    match_counts = Counter(row["wording"] for row in rows if row["known"] == row["given"])
    assert match_counts == {"neutral": 9, "terse": 9, "leading": 3}
    assert "match rate by category" in output
    assert "eval, leading:" in output


def test_llama_cpp_server_works_as_a_labeller(project, small_gguf, private_base):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    options = ["--host", "127.0.0.1", "--port", port, "--verbose", "false", "--n_threads", 1, "--n_threads_batch", 1]
    server = project.start_module("llama_cpp.server", "--model", small_gguf, *options)
    try:
        while server.poll() is None:
            with suppress(httpx.TransportError):
                httpx.get(f"http://127.0.0.1:{port}/v1/models", trust_env=False)
                break
            time.sleep(0.2)
        assert server.poll() is None, server.stdout.read()
        project.update_profile(data={"counts": {"gate": 12}}, labeller={"concurrency": 1})
        server_url = f"http://127.0.0.1:{port}"
        project.run_module("datagen", "audit", "--kb", private_base, "--labeller", server_url, "--sample", 2)
    finally:
        server.kill()
        server.communicate()
    with closing(sqlite3.connect(project.run_directory / "labels.sqlite")) as cache:
        replies = [reply for (reply,) in cache.execute("SELECT reply FROM labels")]
    assert len(replies) == 4
    assert all('"gate_decision"' in reply for reply in replies)
