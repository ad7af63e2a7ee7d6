"""The back end for an OpenAI-compatible server: LM Studio, Ollama, vLLM, llama-server."""

import os
from functools import cached_property
from typing import Any

import regex

from pipeline.errors import ModelError
from pipeline.markdown.words import UNSPACED_SCRIPTS
from pipeline.models import ollama
from pipeline.models.backend import Completion, Message
from pipeline.models.chat import SpecialTokenEscaper
from pipeline.models.http_client import HttpClient, ServerError
from pipeline.models.negotiation import FieldNegotiator, FieldVariants
from pipeline.models.schemas import expand_type_lists, limit_string_lengths, move_bounds_to_descriptions
from pipeline.models.spec import ModelSpec

# No context is smaller than this. A lower `prompt_tokens` means that the server omits cached tokens, or counts none.
_MIN_CONTEXT_TOKENS = 2000
# llama-cpp-python's server nests a grammar rule for each character, and crashes beyond a depth of 256.
_MAX_GRAMMAR_STRING_LENGTH = 200
# Some of OpenAI's models reason at any effort level, and that counts towards the limit.
_MIN_REASONING_TOKENS = 2000
# Each match takes at least one token, on average.
_MIN_TOKEN = regex.compile(rf"[{UNSPACED_SCRIPTS}]{{1,3}}|[^\s{UNSPACED_SCRIPTS}]+")


class ServerBackend:
    """The model name is optional if the server has one model. Thinking is enabled only if `thinking_tokens` is set."""

    def __init__(self, model: ModelSpec, timeout: float) -> None:
        url, self._configured_name = model.url, model.name
        api_key = os.environ.get("PERIPHERAL_API_KEY")
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        # The client's base URL is the server root, which also has the non-standard endpoints.
        self.client = HttpClient(url.removesuffix("/v1"), headers, timeout)
        self._api_prefix = "/v1" if url.endswith("/v1") or url.count("/") == 2 else ""
        self._negotiator = FieldNegotiator(self.client)
        self._is_ollama = self.client.name.endswith(f":{ollama.DEFAULT_PORT}")
        self._has_native_api = True
        self.thinking_tokens = 0

    @cached_property
    def model(self) -> str:
        if self._configured_name:
            return self._configured_name
        try:
            model_names = [str(model["id"]) for model in self.client.request_json(f"{self._api_prefix}/models")["data"]]
        except (LookupError, TypeError):
            raise self.client.build_invalid_response_error() from None
        if len(model_names) != 1:
            raise ModelError(f"the server {self.client.name} has {len(model_names)} models; select one with URL#NAME")
        return model_names[0]

    def complete(self, messages: list[Message], schema: dict[str, Any], max_tokens: int) -> Completion:
        messages, max_tokens = SpecialTokenEscaper().escape_messages(messages), max_tokens + self.thinking_tokens
        completion = self._request_native_completion(messages, schema, max_tokens)
        if not completion:
            compatible_completion = self._request_chat_completion(messages, schema, max_tokens)
            # If that response identified Ollama, its prompt may have been truncated.
            completion = self._request_native_completion(messages, schema, max_tokens) or compatible_completion
        if _is_prompt_truncated(messages, completion.prompt_tokens):
            raise self.client.build_too_long_error()
        return completion

    def _request_native_completion(
        self, messages: list[Message], schema: dict[str, Any], max_tokens: int
    ) -> Completion | None:
        """None unless the server is Ollama. A proxy in front of it may forward only the OpenAI-compatible paths."""
        if not self._is_ollama or not self._has_native_api:
            return None
        try:
            can_think = bool(self.thinking_tokens)
            return ollama.request_ollama_completion(self.client, self.model, messages, schema, max_tokens, can_think)
        except ServerError as error:
            # Ollama's own status 404 names a model that is not installed.
            if error.status not in (403, 404, 405) or self.model in error.body:
                raise
            self._has_native_api = False
            return None

    def _request_chat_completion(self, messages: list[Message], schema: dict[str, Any], max_tokens: int) -> Completion:
        fields = _build_request_fields(expand_type_lists(schema), max_tokens) | _build_thinking_fields(
            self.thinking_tokens
        )
        request = {"model": self.model, "messages": messages}
        response = self._negotiator.request_json(f"{self._api_prefix}/chat/completions", request, fields)
        try:
            choice, usage = response["choices"][0], response.get("usage") or {}
            self._is_ollama |= response.get("system_fingerprint") == ollama.SYSTEM_FINGERPRINT
            # With a schema and a thinking model, LM Studio can put the reply in `reasoning_content`.
            text = (choice["message"].get("content") or choice["message"].get("reasoning_content") or "").strip()
            if not text.startswith("{"):
                text = text.split("</think>", 1)[-1].strip()
            token_counts = int(usage.get("prompt_tokens", 0)), int(usage.get("completion_tokens", 0))
            return Completion(text, *token_counts, is_truncated=choice.get("finish_reason") == "length")
        except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
            raise self.client.build_invalid_response_error() from None

    def unload_model(self) -> bool:
        """Free the model's memory, trying the unload endpoints of LM Studio, Ollama and llama-server's router."""
        for path, body in (
            ("/api/v1/models/unload", {"instance_id": self.model}),
            ("/api/generate", {"model": self.model, "keep_alive": 0}),
            ("/models/unload", {"model": self.model}),
        ):
            try:
                self.client.request_json(path, body)
            except ServerError:
                continue
            return True
        return False


def _build_request_fields(schema: dict[str, Any], max_tokens: int) -> dict[str, FieldVariants]:
    response_formats: list[dict[str, Any]] = [
        {"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": strict_schema}}
        for strict_schema in (schema, move_bounds_to_descriptions(schema))
    ]
    response_formats.append({"type": "json_object", "schema": limit_string_lengths(schema, _MAX_GRAMMAR_STRING_LENGTH)})
    # OpenAI's reasoning models take only the second limit, and only their default temperature.
    limits = [{"max_tokens": max_tokens}, {"max_completion_tokens": max_tokens + _MIN_REASONING_TOKENS}]
    return {
        "limit": FieldVariants("max_tokens", limits),
        "temperature": FieldVariants("temperature", [{"temperature": 0}, {}]),
        "format": FieldVariants("response_format|schema", [{"response_format": value} for value in response_formats]),
    }


def _build_thinking_fields(thinking_tokens: int) -> dict[str, FieldVariants]:
    """A server reads the fields that it knows, and ignores or rejects the others."""
    values_by_name: dict[str, list[Any]] = (
        {"reasoning_budget_tokens": [thinking_tokens], "thinking_token_budget": [thinking_tokens]}
        if thinking_tokens
        else {"reasoning_effort": ["none", "minimal", "low"], "chat_template_kwargs": [{"enable_thinking": False}]}
    )
    return {
        name: FieldVariants(name.replace("_", "[_. ]"), [*({name: value} for value in values), {}])
        for name, values in values_by_name.items()
    }


def _is_prompt_truncated(messages: list[Message], prompt_tokens: int) -> bool:
    """Whether `prompt_tokens` is too few for `messages`, or fills a context exactly, whose size is a power of two."""
    min_tokens = sum(len(_MIN_TOKEN.findall(message["content"])) for message in messages)
    is_context_size = 1 in (prompt_tokens.bit_count(), (prompt_tokens + 1).bit_count())
    return prompt_tokens >= _MIN_CONTEXT_TOKENS and (prompt_tokens < min_tokens or is_context_size)
