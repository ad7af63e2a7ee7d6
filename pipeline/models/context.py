"""The limit on a model's context length."""

from pipeline.errors import ModelError

# Applies to in-process models. A larger context allocates more memory, whether it is used or not.
MAX_CONTEXT_TOKENS = 8192


class PromptTooLongError(ModelError):
    affects_all_inputs = False

    def __init__(self, model_name: str) -> None:
        super().__init__(f"the prompt is too long for the context of {model_name}")
