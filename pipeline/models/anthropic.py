"""The back end for Anthropic's native API. Its OpenAI-compatible endpoint would ignore the schema."""

import os
import re
from typing import Any

from pipeline.errors import ModelError
from pipeline.models.backend import Completion, Message
from pipeline.models.http_client import HttpClient
from pipeline.models.negotiation import FieldNegotiator, FieldVariants
from pipeline.models.schemas import move_bounds_to_descriptions
from pipeline.models.spec import ModelSpec

_MIN_THINKING_TOKENS = 1024
_MEDIUM_EFFORT_TOKENS = 4000
# Claude 4.6 and earlier.
_BUDGETED_MODEL = re.compile(r"claude-(?:3|[a-z]+-4(?![-.][7-9]\b))")
_THINKING_ERROR = "thinking|effort"


class AnthropicBackend:
    def __init__(self, model: ModelSpec, timeout: float) -> None:
        if not model.name:
            raise ModelError("the model name is missing; expected anthropic:NAME")
        self._model_name = model.name
        self._api_key = os.environ.get("ANTHROPIC_API_KEY", "")
        url = os.environ.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
        self._client = HttpClient(url, {"x-api-key": self._api_key, "anthropic-version": "2023-06-01"}, timeout)
        self._negotiator = FieldNegotiator(self._client)
        self.thinking_tokens = 0

    def complete(self, messages: list[Message], schema: dict[str, Any], max_tokens: int) -> Completion:
        if not self._api_key:
            raise ModelError("an Anthropic model requires the environment variable ANTHROPIC_API_KEY")
        budget_tokens = max(self.thinking_tokens, _MIN_THINKING_TOKENS)
        request: dict[str, Any] = {
            "model": self._model_name,
            "system": "\n\n".join(message["content"] for message in messages if message["role"] == "system"),
            "messages": [message for message in messages if message["role"] != "system"],
            "max_tokens": max_tokens + budget_tokens,
            "output_config": {"format": {"type": "json_schema", "schema": move_bounds_to_descriptions(schema)}},
        }
        fields = self._build_thinking_fields(budget_tokens, request["output_config"])
        response = self._negotiator.request_json("/v1/messages", request, fields)
        try:
            stop_reason, usage = response["stop_reason"], response["usage"]
            if stop_reason == "model_context_window_exceeded":
                raise self._client.build_too_long_error()
            # A refusal becomes an empty reply, which fails to parse. Any text generated before it is discarded.
            blocks = [] if stop_reason in ("refusal", "schema_enforcement_failed") else response["content"]
            text = "".join(block["text"] for block in blocks if block["type"] == "text")
            return Completion(
                text, int(usage["input_tokens"]), int(usage["output_tokens"]), stop_reason == "max_tokens"
            )
        except (LookupError, TypeError, ValueError, OverflowError):
            raise self._client.build_invalid_response_error() from None

    def _build_thinking_fields(self, budget_tokens: int, output_config: dict[str, Any]) -> dict[str, FieldVariants]:
        """Claude 4.7 and later take an effort level instead of a budget, and some models cannot stop thinking."""
        effort = "medium" if budget_tokens >= _MEDIUM_EFFORT_TOKENS else "low"
        adaptive = {"thinking": {"type": "adaptive"}, "output_config": output_config | {"effort": effort}}
        if not self.thinking_tokens:
            return {"thinking off": FieldVariants(_THINKING_ERROR, [{"thinking": {"type": "disabled"}}, adaptive, {}])}
        budgeted = {"thinking": {"type": "enabled", "budget_tokens": budget_tokens}}
        variants = [budgeted, adaptive] if _BUDGETED_MODEL.search(self._model_name) else [adaptive, budgeted]
        return {"thinking on": FieldVariants(_THINKING_ERROR, [*variants, {}])}
