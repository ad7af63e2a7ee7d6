"""Meters the model calls of each role: completed calls are cached, and no call starts if it could exceed a limit."""

import time
from dataclasses import dataclass, field, replace
from typing import Any

from pipeline.errors import PeripheralError
from pipeline.ingest.journal import Journal
from pipeline.markdown.words import count_tokens
from pipeline.models.backend import Backend, Completion, Message
from pipeline.models.loader import open_backend
from pipeline.models.spec import ModelSpec
from pipeline.models.tasks import UnreadableReplyError, parse_json_reply
from pipeline.results import Call, Run
from pipeline.settings import IngestSettings, RoleSettings, Settings
from pipeline.sources.grounding.checker import Checker, EmbeddedChecker, VerbatimChecker
from pipeline.sources.grounding.llm_checker import LlmChecker
from pipeline.storage.files import compute_hash

_DEFAULT_THINKING_TOKENS = {"writer": 8000, "checker": 4000, "repairer": 0}
_SECONDS_PER_DAY = 86400


class BudgetExceededError(Exception):
    def __init__(self, setting_name: str, resume_time: float) -> None:
        super().__init__(f"the next call could exceed ingest.{setting_name} in the settings")
        self.resume_time = resume_time


def resolve_roles(settings: Settings) -> dict[str, RoleSettings]:
    """Return the roles that use a language model. The writer defaults to `settings.model` if that is remote."""
    ingest = settings.ingest
    remote_model = settings.model if settings.model.is_remote else None
    writer = replace(ingest.writer, model=ingest.writer.model or remote_model)
    if not (writer.model and writer.model.is_llm):
        return {}
    if ingest.checker.model and ingest.checker.model.identity == writer.model.identity:
        raise PeripheralError(
            f"the writer and the checker are both {writer.model.display_name}; "
            "set ingest.checker.model to another model, or unset it"
        )
    repairer = (
        ingest.repairer if ingest.repairer.model else replace(writer, thinking_tokens=ingest.repairer.thinking_tokens)
    )
    roles = {"writer": writer, "checker": ingest.checker, "repairer": repairer}
    return {name: role for name, role in roles.items() if role.model and role.model.is_llm}


def compute_cost(role: RoleSettings, prompt_tokens: int, reply_tokens: int) -> float:
    return (prompt_tokens * role.price[0] + reply_tokens * role.price[1]) / 1e6


@dataclass
class UsageTracker:
    """`item_key` identifies the item being processed, and `request_hashes` are the requests made for it so far."""

    journal: Journal
    settings: Settings
    run: Run
    item_key: str = ""
    request_hashes: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._roles = resolve_roles(self.settings)
        self._backends: dict[ModelSpec, Backend] = {}

    def get_backend(self, role_name: str) -> Backend | None:
        return _MeteredBackend(self, role_name) if role_name in self._roles else None

    def get_checker(self) -> Checker:
        if backend := self.get_backend("checker"):
            return LlmChecker(backend)
        model = self.settings.ingest.checker.model or self.settings.model
        return EmbeddedChecker() if model.uses_embedded_models else VerbatimChecker()

    def request_completion(
        self, role_name: str, messages: list[Message], schema: dict[str, Any], max_tokens: int
    ) -> Completion:
        role, model = self._roles[role_name], self._roles[role_name].model
        assert model, "resolve_roles returns only roles with a model"
        self.request_hashes.add(request_hash := compute_hash(repr((model.value, messages, schema))))
        cached_reply = self.journal.get_cached_reply(self.item_key, request_hash)
        if cached_reply is not None and _is_readable(cached_reply, schema):
            return Completion(cached_reply, 0, 0)
        thinking_tokens = _DEFAULT_THINKING_TOKENS[role_name] if role.thinking_tokens is None else role.thinking_tokens
        prompt_tokens = sum(count_tokens(message["content"]) for message in messages)
        self._check_budget(self.settings.ingest, role, prompt_tokens, max_tokens + thinking_tokens)
        if model not in self._backends:
            self._backends[model] = open_backend(model, self.settings.ingest.timeout)
        if hasattr(backend := self._backends[model], "thinking_tokens"):
            backend.thinking_tokens = thinking_tokens
        completion = backend.complete(messages, schema, max_tokens)
        # Fall back to estimates, so that a server that reports no token counts cannot bypass the limits.
        usage = completion.prompt_tokens or prompt_tokens, completion.reply_tokens or count_tokens(completion.text)
        call = Call(time.time(), role_name, model.display_name, *usage, compute_cost(role, *usage))
        reply = completion.text.encode(errors="replace").decode()
        self.journal.record_call(self.run.id, call, self.item_key, request_hash, reply)
        self.run.calls.append(call)
        return completion

    def _check_budget(
        self, limits: IngestSettings, role: RoleSettings, prompt_tokens: int, max_reply_tokens: int
    ) -> None:
        calls = self.journal.get_calls_since(time.time() - _SECONDS_PER_DAY)
        resume_time = (calls[0].time if calls else time.time()) + _SECONDS_PER_DAY
        if sum(call.cost for call in calls) + compute_cost(role, prompt_tokens, max_reply_tokens) > limits.daily_cost:
            raise BudgetExceededError("daily_cost", resume_time)
        used_tokens = sum(call.prompt_tokens + call.reply_tokens for call in calls)
        if used_tokens + prompt_tokens + max_reply_tokens > limits.daily_tokens:
            raise BudgetExceededError("daily_tokens", resume_time)


def _is_readable(reply: str, schema: dict[str, Any]) -> bool:
    """An unreadable reply may have a transient cause, so its request is sent again."""
    try:
        parse_json_reply(reply, schema)
    except UnreadableReplyError:
        return False
    return True


@dataclass(frozen=True)
class _MeteredBackend:
    usage_tracker: UsageTracker
    role_name: str

    def complete(self, messages: list[Message], schema: dict[str, Any], max_tokens: int) -> Completion:
        return self.usage_tracker.request_completion(self.role_name, messages, schema, max_tokens)
