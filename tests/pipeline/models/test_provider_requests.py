"""Requests adapt to what each provider accepts. The mocks reply with the providers' error messages."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from factory_support import build_completion
from support import BLOCKED_TEXT, PAGE

from pipeline.errors import ModelError
from pipeline.models.http_client import ServerError
from pipeline.models.loader import open_backend
from pipeline.models.spec import parse_model
from pipeline.models.tasks import EVAL
from pipeline.systems.llm import LlmSystem

REPLY = {"verdict": "accept", "reasoning": "Fine.", "corrected_content": None, "confidence": 0.8}


def build_anthropic_response(text, stop_reason="end_turn"):
    usage = {"input_tokens": 7, "output_tokens": 3}
    return 200, {"content": [{"type": "text", "text": text}], "stop_reason": stop_reason, "usage": usage}


@pytest.fixture
def start_anthropic_server(start_mock_server, monkeypatch):
    def start_server(answer):
        server = start_mock_server(answer)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
        return server

    return start_server


def answer_as_openai_reasoning_model(path, body):
    rejections = {
        "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens'.": "max_tokens" in body,
        "Unsupported value: 'temperature' does not support 0 with this model.": "temperature" in body,
        "Unsupported value: 'reasoning_effort' does not support 'none'.": body.get("reasoning_effort") == "none",
        "Invalid schema for response_format 'reply': 'maxLength' is not permitted.": '"maxLength"' in json.dumps(body),
    }
    for name in ("chat_template_kwargs", "reasoning_budget_tokens", "thinking_token_budget"):
        rejections[f"Unknown parameter: '{name}'."] = name in body
    messages = [message for message, is_rejected in rejections.items() if is_rejected]
    return (400, {"error": {"message": messages[0]}}) if messages else build_completion(json.dumps(REPLY))


@pytest.mark.parametrize(("thinking_tokens", "expected_effort"), [(0, "minimal"), (4000, None)])
def test_openai_reasoning_model_is_sent_the_fields_that_it_accepts(start_mock_server, thinking_tokens, expected_effort):
    server = start_mock_server(answer_as_openai_reasoning_model)
    backend = open_backend(parse_model(server.model))
    backend.thinking_tokens = thinking_tokens
    assert EVAL.request_reply(backend, "x") == REPLY
    server.requests.clear()
    assert EVAL.request_reply(backend, "x") == REPLY
    [body] = (request["body"] for request in server.requests)
    assert body.get("reasoning_effort") == expected_effort and body["response_format"]["json_schema"]["strict"]


@pytest.mark.parametrize("failure", [(500, {"error": "reasoning_effort: out of memory"}), (400, {"error": "filtered"})])
def test_transient_failure_leaves_thinking_off(start_mock_server, failure):
    responses = iter([failure])
    server = start_mock_server(lambda *_: next(responses, build_completion(json.dumps(REPLY))))
    backend = open_backend(parse_model(server.model))
    with pytest.raises(ServerError):
        EVAL.request_reply(backend, "x")
    assert EVAL.request_reply(backend, "x") == REPLY
    assert [request["body"]["reasoning_effort"] for request in server.requests] == ["none", "none"]


@pytest.mark.parametrize(
    ("name", "accepted_types", "expected_types"),
    [
        ("claude-opus-4-7", {"adaptive", "disabled"}, ["disabled", "adaptive"] * 2),
        ("claude-sonnet-4-5-20250929", {"enabled", "disabled"}, ["disabled", "enabled"] * 2),
        ("alias", {"enabled", "disabled"}, ["disabled", "adaptive", "enabled", "disabled", "enabled"]),
        ("always-thinking", {"adaptive"}, ["disabled", *["adaptive"] * 4]),
    ],
)
def test_claude_is_sent_an_accepted_thinking_type(start_anthropic_server, name, accepted_types, expected_types):
    def answer(path, body):
        if body["thinking"]["type"] not in accepted_types:
            return 400, {"error": {"message": f"thinking.type.{body['thinking']['type']} is not supported"}}
        assert body["output_config"].keys() == {"format", *["effort"] * (body["thinking"]["type"] == "adaptive")}
        return build_anthropic_response(json.dumps(REPLY))

    server = start_anthropic_server(answer)
    backend = open_backend(parse_model(f"anthropic:{name}"))
    for backend.thinking_tokens in (0, 8000, 0, 8000):
        assert EVAL.request_reply(backend, "x") == REPLY
    assert [request["body"]["thinking"]["type"] for request in server.requests] == expected_types


def test_enum_is_read_in_any_case_and_length_stop_is_named(start_anthropic_server):
    responses = [
        build_anthropic_response('{"verdict": "acc', "max_tokens"),
        build_anthropic_response(json.dumps(REPLY | {"verdict": "Accept"})),
    ]
    start_anthropic_server(lambda *_: responses.pop())
    backend = open_backend(parse_model("anthropic:name"))
    assert EVAL.request_reply(backend, "x") == REPLY
    with pytest.raises(ModelError, match="cut off at its length limit"):
        EVAL.request_reply(backend, "x")


def test_anthropic_rate_limit_lasts_until_exhausted_limit_resets(start_anthropic_server):
    headers = {}
    for name, remaining, minutes in (("requests", 5, 60), ("input-tokens", 0, 10)):
        headers[f"anthropic-ratelimit-{name}-remaining"] = remaining
        headers[f"anthropic-ratelimit-{name}-reset"] = f"{datetime.now(UTC) + timedelta(minutes=minutes):%FT%TZ}"
    start_anthropic_server(lambda *_: (429, {}, headers))
    with pytest.raises(ServerError) as error_info:
        EVAL.request_reply(open_backend(parse_model("anthropic:name")), "x")
    assert error_info.value.retry_after == pytest.approx(600, abs=30)


@pytest.mark.parametrize("native_status", [400, 404])
def test_ollama_is_asked_through_its_native_api_if_reachable(start_mock_server, native_status):
    def answer(path, body):
        if path == "/api/chat":
            assert body["truncate"] is False
            return native_status, {"error": "the input length exceeds the context length"}
        return 200, build_completion(json.dumps(REPLY))[1] | {"system_fingerprint": "fp_ollama"}

    backend = open_backend(parse_model(start_mock_server(answer).model))
    if native_status == 404:
        assert EVAL.request_reply(backend, "x") == REPLY
    else:
        with pytest.raises(ModelError, match="too long"):
            EVAL.request_reply(backend, "x")


def test_notice_names_length_stop(base, start_mock_server):
    server = start_mock_server(
        lambda *_: (200, {"choices": [{"message": {"content": "{"}, "finish_reason": "length"}]})
    )
    base.write_pages({PAGE: BLOCKED_TEXT})
    with base.open_api(LlmSystem(open_backend(parse_model(server.model)))) as api:
        assert "cut off at its length limit" in api.read(PAGE).notice
