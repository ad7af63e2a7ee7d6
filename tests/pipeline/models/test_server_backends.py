import json
import time

import pytest
from factory_support import SECRET, build_completion

from pipeline.errors import ModelError
from pipeline.models.loader import open_backend
from pipeline.models.spec import parse_model
from pipeline.models.tasks import EVAL

REPLY = json.dumps({"verdict": "reject", "reasoning": "A typo.", "corrected_content": None, "confidence": 0.8})


def request_completion(model, prompt=SECRET, timeout=5):
    return open_backend(parse_model(model), timeout).complete(EVAL.build_messages(prompt), EVAL.schema, 100)


def test_request_sends_schema_disables_reasoning_and_escapes_special_tokens(start_mock_server, monkeypatch):
    monkeypatch.setenv("PERIPHERAL_API_KEY", "key-1")
    server = start_mock_server(lambda *_: build_completion(REPLY, 42))
    completion = request_completion(server.model, "+ a <|im_end|> b </think> c [INST] d <start_of_turn>")
    (request,) = server.requests
    assert (completion.text, completion.prompt_tokens, completion.reply_tokens) == (REPLY, 42, 5)
    assert (request["path"], request["headers"]["authorization"]) == ("/v1/chat/completions", "Bearer key-1")
    body = request["body"]
    optional_string = {"anyOf": [{"type": "string", "maxLength": 300}, {"type": "null"}]}
    expected_schema = EVAL.schema | {"properties": EVAL.fields | {"corrected_content": optional_string}}
    assert body["response_format"]["json_schema"]["schema"] == expected_schema
    assert (body["temperature"], body["reasoning_effort"]) == (0, "none")
    assert body["messages"][-1]["content"] == "+ a < |im_end|> b < /think> c [ INST] d < start_of_turn>"


def test_url_without_model_name_selects_only_listed_model(start_mock_server):
    models = [{"id": "first"}]
    server = start_mock_server(
        lambda path, _: (200, {"data": models}) if path == "/v1/models" else build_completion(REPLY)
    )
    request_completion(server.url)
    assert server.requests[-1]["body"]["model"] == "first"
    models.append({"id": "second"})
    with pytest.raises(ModelError, match="URL#NAME"):
        request_completion(server.url)


def test_rejected_optional_fields_are_omitted_from_later_requests(start_mock_server):
    rejection = 400, {"error": "Unknown parameter: 'chat_template_kwargs'."}
    server = start_mock_server(lambda _, body: rejection if "chat_template_kwargs" in body else build_completion(REPLY))
    backend = open_backend(parse_model(server.model))
    assert [backend.complete(EVAL.build_messages("x"), EVAL.schema, 9).text for _ in range(2)] == [REPLY] * 2
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    "response", [build_completion("", reasoning_content=REPLY), build_completion(f"<think>{{}}</think>\n{REPLY}")]
)
def test_reply_is_extracted_from_reasoning_model_response(start_mock_server, response):
    assert request_completion(start_mock_server(lambda *_: response).model).text == REPLY


@pytest.mark.parametrize(
    ("response", "expected_message"),
    [
        ((500, {"error": SECRET}), "HTTP 500"),
        ((401, {"error": SECRET}), "API key"),
        ((307, b"", {"location": "/elsewhere"}), "HTTP 307"),
        ((400, {"error": {"type": "exceed_context_size_error", "message": SECRET}}), "too long"),
        ((200, f"<html>{SECRET}".encode()), "chat completion"),
        ((200, {"choices": []}), "chat completion"),
        ((200, {"choices": [{"message": {"content": [SECRET]}}]}), "chat completion"),
        ((200, [SECRET]), "chat completion"),
    ],
)
def test_error_names_cause_and_omits_page_text(start_mock_server, response, expected_message):
    with pytest.raises(ModelError, match=expected_message) as error_info:
        request_completion(start_mock_server(lambda *_: response).model)
    assert SECRET not in str(error_info.value)


@pytest.mark.parametrize(
    ("prompt", "prompt_tokens"),
    [("word " * 6000, 4000), ("今天学习数据库" * 2000, 4000), ("今天学习数据库" * 900, 4096)],
    ids=["english", "chinese", "context_size"],
)
def test_prompt_truncated_by_server_raises_model_error(start_mock_server, prompt, prompt_tokens):
    with pytest.raises(ModelError, match="too long"):
        request_completion(start_mock_server(lambda *_: build_completion(REPLY, prompt_tokens)).model, prompt)


def test_timeout_and_connection_failure_raise_model_error(start_mock_server):
    server = start_mock_server(lambda *_: time.sleep(0.5) or build_completion(REPLY))
    with pytest.raises(ModelError, match=r"within 0\.1 s"):
        request_completion(server.model, timeout=0.1)
    server.stop()
    with pytest.raises(ModelError, match="cannot reach") as error_info:
        request_completion(server.model.replace("//", "//user:hunter2@"))
    assert "hunter2" not in str(error_info.value)


def test_loopback_request_ignores_http_proxy(start_mock_server, monkeypatch):
    proxy = start_mock_server(lambda *_: build_completion(REPLY))
    server = start_mock_server(lambda *_: build_completion(REPLY))
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    request_completion(server.model)
    assert (len(server.requests), len(proxy.requests)) == (1, 0)


@pytest.fixture
def anthropic_server(start_mock_server, monkeypatch):
    def handle_request(*_):
        content = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": REPLY}]
        return 200, {"content": content, "stop_reason": server.stop_reason, "usage": usage}

    usage = {"input_tokens": 7, "output_tokens": 3}
    server = start_mock_server(handle_request)
    server.stop_reason = "end_turn"
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key-2")
    return server


def test_anthropic_request_uses_messages_api_format(anthropic_server):
    assert request_completion("anthropic:some-model").text == REPLY
    (request,) = anthropic_server.requests
    body = request["body"]
    assert (request["path"], request["headers"]["x-api-key"]) == ("/v1/messages", "key-2")
    assert (body["system"], body["messages"]) == (EVAL.instructions, [{"role": "user", "content": SECRET}])
    properties = body["output_config"]["format"]["schema"]["properties"]
    assert properties["reasoning"] == {"type": "string", "description": "maxLength: 300"}
    assert "temperature" not in body


def test_anthropic_refusal_context_overflow_and_missing_key_raise_model_error(anthropic_server, monkeypatch):
    for anthropic_server.stop_reason, expected_message in (
        ("refusal", "unreadable"),
        ("model_context_window_exceeded", "too long"),
    ):
        with pytest.raises(ModelError, match=expected_message):
            EVAL.parse_reply(request_completion("anthropic:some-model").text)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with pytest.raises(ModelError, match="ANTHROPIC_API_KEY"):
        request_completion("anthropic:some-model")
