"""Ollama's native chat API. Its OpenAI-compatible one truncates a long prompt silently, and has no option not to."""

from typing import Any

from pipeline.models.backend import Completion, Message
from pipeline.models.http_client import HttpClient

DEFAULT_PORT = 11434
SYSTEM_FINGERPRINT = "fp_ollama"


def request_ollama_completion(
    client: HttpClient, model: str, messages: list[Message], schema: dict[str, Any], max_tokens: int, can_think: bool
) -> Completion:
    request = {
        "model": model,
        "messages": messages,
        "format": schema,
        "options": {"temperature": 0, "num_predict": max_tokens},
        "stream": False,
        "truncate": False,
        "shift": False,
    }
    # A model thinks by default if it can, and `think: true` is an error if it cannot.
    response = client.request_json("/api/chat", request if can_think else request | {"think": False})
    try:
        token_counts = int(response.get("prompt_eval_count", 0)), int(response.get("eval_count", 0))
        return Completion(response["message"]["content"], *token_counts, response.get("done_reason") == "length")
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
        raise client.build_invalid_response_error() from None
