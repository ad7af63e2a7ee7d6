"""Sends requests to a labelling model, with retries."""

import threading
from collections.abc import Mapping

from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

from configs import profile
from pipeline.errors import ModelError
from pipeline.models.anthropic import AnthropicBackend
from pipeline.models.backend import Completion, Message
from pipeline.models.http_client import ServerError
from pipeline.models.loader import open_backend
from pipeline.models.server import ServerBackend
from pipeline.models.spec import parse_model
from pipeline.models.tasks import MAX_REPLY_TOKENS, TASKS

# Maps a cache key to a task name and its messages.
Requests = Mapping[str, tuple[str, list[Message]]]
_MAX_RETRY_DELAY_SECONDS = 120


class RetryingClient:
    """Wraps one backend and retries retryable server errors. Setting `stop_event` cancels pending retries."""

    def __init__(self, settings: profile.LabellerSettings) -> None:
        self.backend = open_backend(parse_model(str(settings.model)), settings.timeout_seconds)
        if isinstance(self.backend, ServerBackend | AnthropicBackend):
            self.backend.thinking_tokens = settings.thinking_tokens
        self.stop_event = threading.Event()
        self._max_retries = settings.retries

    def request_completion(self, task: str, messages: list[Message], max_tokens: int = MAX_REPLY_TOKENS) -> Completion:
        retrying = Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, ServerError) and error.is_retryable),
            stop=stop_after_attempt(self._max_retries + 1),
            wait=_compute_retry_delay,
            sleep=self._sleep_unless_stopped,
            reraise=True,
        )
        return retrying(self.backend.complete, messages, TASKS[task].schema, max_tokens)

    def _sleep_unless_stopped(self, seconds: float) -> None:
        if self.stop_event.wait(seconds):
            raise ModelError("labelling was stopped")


def _compute_retry_delay(retry_state: RetryCallState) -> float:
    """The server's Retry-After, or exponential backoff."""
    error = retry_state.outcome and retry_state.outcome.exception()
    retry_after = error.retry_after if isinstance(error, ServerError) else 0
    return min(retry_after or 0.125 * 2.0**retry_state.attempt_number, _MAX_RETRY_DELAY_SECONDS)
