"""Integration tests against Ollama and llama-server. `make test-servers` installs and runs them."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx
import pytest
from support import ORIGINAL_TEXT, PAGE

from pipeline.errors import ModelError
from pipeline.models.huggingface import build_chat_format, load_tokenizer
from pipeline.models.loader import open_backend
from pipeline.models.spec import parse_model
from pipeline.models.tasks import EVAL, TASKS

pytestmark = pytest.mark.servers

CONTEXT_TOKENS = 1024
TIMEOUT_SECONDS = 300


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until_ready(process, client):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if client.get("/v1/models").is_success:
                return
        time.sleep(0.2)
    pytest.fail(f"{process.args[0]} did not start")


@contextmanager
def run_server(command, port, environment=None):
    """Yields an HTTP client for the server."""
    with (
        subprocess.Popen(list(map(str, command)), env=environment) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=TIMEOUT_SECONDS) as client,
    ):
        try:
            wait_until_ready(process, client)
            yield client
        finally:
            process.terminate()


def run_llama_server(gguf_file):
    port = find_free_port()
    options = ["--port", port, "--ctx-size", CONTEXT_TOKENS, "--parallel", 1, "--threads", 1]
    return run_server(["llama-server", "--model", gguf_file, *options], port)


@contextmanager
def run_ollama(modelfile, home_directory):
    """Creates the model `judge` from `modelfile`."""
    port = find_free_port()
    environment = os.environ | {
        "HOME": str(home_directory),
        "OLLAMA_MODELS": str(home_directory / "models"),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_NO_CLOUD": "1",
    }
    with run_server(["ollama", "serve"], port, environment) as client:
        subprocess.run(["ollama", "create", "judge", "-f", modelfile], env=environment, check=True)
        yield client


@pytest.fixture(scope="module", params=["ollama", "llama-server"])
def model(request, small_gguf, tmp_path_factory):
    """The `--model` value of a server that runs the smallest chat model."""
    modelfile = tmp_path_factory.mktemp("server") / "Modelfile"
    modelfile.write_text(f"FROM {small_gguf}\nPARAMETER num_ctx {CONTEXT_TOKENS}\nPARAMETER num_thread 1\n")
    is_ollama = request.param == "ollama"
    with run_ollama(modelfile, modelfile.parent) if is_ollama else run_llama_server(small_gguf) as client:
        yield f"{client.base_url}/v1"


def open_server_backend(model):
    return open_backend(parse_model(model), TIMEOUT_SECONDS)


@pytest.mark.parametrize("task_name", TASKS)
def test_reply_follows_schema(model, task_name):
    task = TASKS[task_name]
    completion = open_server_backend(model).complete(task.build_messages("- a\n+ b"), task.schema, 12)
    assert "".join(completion.text.split()).startswith(f'{{"{task.answer_key}":')


def test_reply_at_length_limit_is_reported(model):
    with pytest.raises(ModelError, match="cut off at its length limit"):
        EVAL.request_reply(open_server_backend(model), "- a\n+ b", max_tokens=3)


@pytest.mark.parametrize("prompt", ["word " * 1100, "今天学习数据库索引" * 100], ids=["english", "chinese"])
def test_prompt_beyond_context_is_an_error(model, prompt):
    with pytest.raises(ModelError, match="too long"):
        EVAL.request_reply(open_server_backend(model), prompt, max_tokens=3)


def test_status_judges_a_change(model, base):
    base.write_pages({PAGE: ORIGINAL_TEXT.replace("30 days", "45 days")})
    [change] = base.run_cli_json("status", "--model", model)["changes"]
    assert change["verdict"] in EVAL.options


def test_exported_model_gets_training_prompt_from_both_servers(qwen, tmp_path):
    messages = EVAL.build_messages("- a\n+ b")
    expected_prompt = build_chat_format(load_tokenizer(str(qwen.directory / "qwen"))).render_prompt(messages)
    with run_llama_server(qwen.gguf_file) as client:
        assert client.post("/apply-template", json={"messages": messages}).json()["prompt"] == expected_prompt
    with run_ollama(qwen.gguf_file.with_name("Modelfile"), tmp_path) as client:
        assert client.post("/api/show", json={"model": "judge"}).json()["capabilities"] == ["completion"]
        request = {"model": "judge", "messages": messages, "stream": False, "_debug_render_only": True}
        assert client.post("/api/chat", json=request).json()["_debug_info"]["rendered_template"] == expected_prompt
        assert open_server_backend(f"{client.base_url}/v1").complete(messages, EVAL.schema, 4).text.startswith("{")
