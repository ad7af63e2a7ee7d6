"""The interface that every language model back end implements."""

from dataclasses import dataclass
from typing import Any, Protocol, TypedDict, runtime_checkable

DEFAULT_TIMEOUT_SECONDS = 120.0


class Message(TypedDict):
    role: str
    content: str


@dataclass(frozen=True)
class Completion:
    """`is_truncated` is true if generation stopped at a token limit."""

    text: str
    prompt_tokens: int
    reply_tokens: int
    is_truncated: bool = False


class Backend(Protocol):
    def complete(self, messages: list[Message], schema: dict[str, Any], max_tokens: int) -> Completion:
        """The reply at temperature 0, constrained to `schema` if the back end supports it.

        Raises ModelError on any failure.
        """


@runtime_checkable
class OptionScorer(Protocol):
    """A back end that exposes its token probabilities."""

    def score_options(
        self, messages: list[Message], reply_prefix: str, options: list[str]
    ) -> tuple[dict[str, float], int]:
        """The probability of each option as the continuation of `reply_prefix`, and the prompt's token count."""
