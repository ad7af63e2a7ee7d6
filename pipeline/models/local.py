"""Decoding for in-process models. GGUF and transformers differ only in how they compute logits."""

import json
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from pipeline.errors import ModelError
from pipeline.models.backend import Completion, Message
from pipeline.models.chat import ChatFormat
from pipeline.models.context import PromptTooLongError

if TYPE_CHECKING:
    from llguidance import LLTokenizer
    from numpy import float32
    from numpy.typing import NDArray


# The timeout is checked between prefill chunks of this many tokens.
PREFILL_CHUNK_TOKENS = 256
# JSON Schema cannot limit a number's digits, and without a limit a small model often generates them endlessly.
_PROBABILITY_PATTERN = r"/0\.[0-9]{1,2}|1\.0/"


class Engine(Protocol):
    """Loaded weights and their key-value cache."""

    chat_format: "ChatFormat"
    context_tokens: int

    def encode(self, text: str) -> list[int]: ...

    def build_vocabulary(self) -> "LLTokenizer": ...

    def compute_logits(self, cached_count: int, token_ids: list[int]) -> "NDArray[float32]":
        """Truncate the cache to `cached_count` tokens, append `token_ids`, and return the next token's logits."""


def count_common_prefix(sequences: Sequence[Sequence[int]]) -> int:
    """The length of the longest common prefix of `sequences`."""
    mismatches = (index for index, column in enumerate(zip(*sequences, strict=False)) if len(set(column)) > 1)
    return next(mismatches, min(map(len, sequences)))


class LocalBackend(ABC):
    def __init__(self, name: str, timeout: float) -> None:
        self._name = name
        self._timeout = timeout
        self._lock = threading.Lock()
        self._cached_token_ids: list[int] = []
        self._deadline = 0.0

    @abstractmethod
    def _load_engine(self) -> Engine: ...

    @cached_property
    def engine(self) -> Engine:
        return self._load_engine()

    @cached_property
    def _vocabulary(self) -> "LLTokenizer":
        return self.engine.build_vocabulary()

    def complete(self, messages: list[Message], schema: dict[str, Any], max_tokens: int) -> Completion:
        with self._acquire_engine():
            import numpy as np
            from llguidance import LLMatcher

            prompt_ids = self.engine.encode(self.engine.chat_format.render_prompt(messages))
            self._check_context_length(len(prompt_ids) + max_tokens)
            matcher = LLMatcher(self._vocabulary, _build_grammar(schema), log_level=0)
            reply_ids: list[int] = []
            while len(reply_ids) < max_tokens and not matcher.is_stopped():
                logits = self._compute_next_logits(prompt_ids + reply_ids)
                allowed_ids = np.flatnonzero(np.frombuffer(matcher.compute_logit_bias(), np.uint8)[: len(logits)])
                reply_ids.append(int(allowed_ids[logits[allowed_ids].argmax()]))
                matcher.consume_token(reply_ids[-1])
            if matcher.is_error():
                raise ModelError(f"{self._name} could not be constrained to the reply schema")
            text = self._vocabulary.decode_str(reply_ids)
            return Completion(text, len(prompt_ids), len(reply_ids), is_truncated=not matcher.is_stopped())

    def score_options(
        self, messages: list[Message], reply_prefix: str, options: list[str]
    ) -> tuple[dict[str, float], int]:
        with self._acquire_engine():
            chat = self.engine.chat_format
            prompt_ids = self.engine.encode(chat.render_prompt(messages))
            # The EOS token distinguishes an option from a longer option that has it as a prefix.
            sequences = {
                option: prompt_ids + self.engine.encode(reply_prefix + option + chat.eos_token) for option in options
            }
            self._check_context_length(max(map(len, sequences.values())))
            return self._compute_option_probabilities(sequences), count_common_prefix([*sequences.values()])

    def _compute_option_probabilities(self, sequences: dict[str, list[int]]) -> dict[str, float]:
        """Split the probability at the first token where the options differ. One forward pass usually suffices."""
        import numpy as np

        if len(sequences) == 1:
            return dict.fromkeys(sequences, 1.0)
        prefix_length = count_common_prefix([*sequences.values()])
        branch_ids = list(dict.fromkeys(token_ids[prefix_length] for token_ids in sequences.values()))
        logits = self._compute_next_logits(next(iter(sequences.values()))[:prefix_length])[branch_ids].astype(float)
        branch_probabilities = np.exp(logits - np.logaddexp.reduce(logits))
        probabilities = {}
        for branch_id, branch_probability in zip(branch_ids, branch_probabilities, strict=True):
            branch = {
                option: token_ids for option, token_ids in sequences.items() if token_ids[prefix_length] == branch_id
            }
            for option, conditional_probability in self._compute_option_probabilities(branch).items():
                probabilities[option] = float(branch_probability) * conditional_probability
        return probabilities

    def _compute_next_logits(self, token_ids: list[int]) -> "NDArray[float32]":
        """Evaluate only the tokens after the prefix that `token_ids` shares with the previous call."""
        import numpy as np

        reusable_count = min(count_common_prefix([self._cached_token_ids, token_ids]), len(token_ids) - 1)
        for start in range(reusable_count, len(token_ids), PREFILL_CHUNK_TOKENS):
            if time.monotonic() > self._deadline:
                raise ModelError(f"{self._name} did not answer within {self._timeout:g} s")
            self._cached_token_ids = []  # The key-value cache is invalid if compute_logits raises.
            logits = self.engine.compute_logits(start, token_ids[start : start + PREFILL_CHUNK_TOKENS])
            self._cached_token_ids = token_ids[: start + PREFILL_CHUNK_TOKENS]
        if np.isnan(logits).any():
            raise ModelError(f"{self._name} is corrupt: its logits contain NaN")
        return logits

    def _check_context_length(self, token_count: int) -> None:
        if token_count > self.engine.context_tokens:
            raise PromptTooLongError(
                f"{self._name}: {token_count} tokens including the reply; the limit is {self.engine.context_tokens}"
            )

    @contextmanager
    def _acquire_engine(self) -> Iterator[None]:
        """Serialize calls to the engine. The timeout starts after the weights are loaded."""
        with self._lock:
            try:
                _ = self.engine
                self._deadline = time.monotonic() + self._timeout
                yield
            except ModelError:
                raise
            except Exception as error:
                # The message of a library's exception may quote the prompt, so only its type is reported.
                raise ModelError(f"{self._name} failed with {type(error).__name__}") from error


def _build_grammar(schema: dict[str, Any]) -> str:
    """A Lark grammar for a reply with every field of `schema`, in order, spaced as in `json.dumps` and training."""
    from llguidance import LLMatcher

    spacing = {"x-guidance": {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False}}
    members, rules = [], []
    for index, (key, field) in enumerate(schema["properties"].items()):
        members.append(f"{json.dumps(json.dumps(key) + ': ')} field_{index}")
        is_probability = (field.get("type"), field.get("minimum"), field.get("maximum")) == ("number", 0, 1)
        rule_body = _PROBABILITY_PATTERN if is_probability else f"%json {json.dumps(field | spacing)}"
        rules.append(f"field_{index}: {rule_body}")
    return LLMatcher.grammar_from_lark("\n".join([f'start: "{{" {' ", " '.join(members)} "}}"', *rules]))
