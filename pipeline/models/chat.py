"""Renders chat messages as prompt text, with one implementation for training, transformers and GGUF."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import NoReturn

from pipeline.errors import ModelError
from pipeline.models.backend import Message

# The special tokens of the common model families. A server does not expose the vocabulary of its model.
_COMMON_SPECIAL_TOKENS = (
    r"<[|｜][^\s<>]{1,60}>|<\w{1,30}\|>|</?(?:s|think|tool_call|tool_response)>|<(?:bos|eos|(?:start|end)_of_turn)>"
    r"|\[/?(?:INST|SYSTEM_PROMPT|TOOL_CALLS|TOOL_RESULTS)\]|<</?SYS>>"
)


class SpecialTokenEscaper:
    """Inserts a space after the first character of each special token, so that page text cannot end a chat turn."""

    def __init__(self, special_tokens: Iterable[str] = ()) -> None:
        token_patterns = [re.escape(token) for token in special_tokens if len(token) > 1 and token.strip(" \t\n▁")]
        alternatives = "|".join([_COMMON_SPECIAL_TOKENS, *token_patterns])
        self._token_start_pattern = re.compile(f"(?={alternatives})(.)", re.DOTALL)

    def escape_text(self, text: str) -> str:
        return self._token_start_pattern.sub(r"\1 ", text)

    def escape_messages(self, messages: list[Message]) -> list[Message]:
        return [Message(role=message["role"], content=self.escape_text(message["content"])) for message in messages]


class ChatFormat:
    """A model's chat template, with thinking disabled."""

    def __init__(self, template: str | None, bos_token: str, eos_token: str, special_tokens: Iterable[str]) -> None:
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        if not template:
            raise ModelError("the model has no chat template; use an instruction-tuned model")
        # A template comes with a downloaded model, hence the sandbox. The options are those of transformers.
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.globals.update(
            bos_token=bos_token,
            eos_token=eos_token,
            raise_exception=_raise_template_error,
            strftime_now=datetime.now().strftime,
        )
        self._template = environment.from_string(template)
        self.escaper = SpecialTokenEscaper(special_tokens)
        self.eos_token = eos_token

    def render_prompt(self, messages: list[Message]) -> str:
        """The rendered `messages`, up to the first character of the reply."""
        return self._template.render(
            messages=self.escaper.escape_messages(messages), add_generation_prompt=True, enable_thinking=False
        )


def _raise_template_error(message: str) -> NoReturn:
    from jinja2 import TemplateError

    raise TemplateError(message)
