"""Builds a chat template that always renders the training prompt, whatever options a server passes to it."""

import json
import re

from pipeline.models.backend import Message
from pipeline.models.chat import ChatFormat

_PLACEHOLDER = "CONTENT0PLACEHOLDER"
_TEMPLATE = """\
{{%- for message in messages %}}
{{%- if loop.first and message.role == 'system' %}}{system_start}
{{%- elif loop.first %}}{user_start}
{{%- elif message.role == 'assistant' %}}{user_to_assistant}
{{%- elif messages[loop.index0 - 1].role == 'system' %}}{system_to_user}
{{%- else %}}{assistant_to_user}
{{%- endif %}}
{{{{- message.content }}}}
{{%- endfor %}}
{{%- if add_generation_prompt %}}{reply_start}{{%- endif %}}"""


def build_non_thinking_template(chat_format: ChatFormat) -> str:
    """Ollama ignores the Modelfile's template if the GGUF's supports thinking, and then enables thinking."""

    def render_separators(*roles: str) -> list[str]:
        prompt = chat_format.render_prompt([Message(role=role, content=_PLACEHOLDER) for role in roles])
        return list(map(_format_literal, prompt.split(_PLACEHOLDER)))

    names = "system_start", "system_to_user", "user_to_assistant", "assistant_to_user", "reply_start"
    separators = dict(zip(names, render_separators("system", "user", "assistant", "user"), strict=True))
    return _TEMPLATE.format(user_start=render_separators("user")[0], **separators)


def _format_literal(text: str) -> str:
    """Ollama infers support for thinking from the tags in a template's source, so each tag is split in two strings."""
    parts = re.split(r"(?i)(?=think[>\]])", text)
    return f"{{{{- {' + '.join(json.dumps(part, ensure_ascii=False) for part in parts)} }}}}"
