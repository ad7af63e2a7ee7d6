"""Opens the back end for a language model."""

from pkgutil import resolve_name

from pipeline.errors import PeripheralError
from pipeline.models.backend import DEFAULT_TIMEOUT_SECONDS, Backend
from pipeline.models.spec import ModelSpec

# Import paths instead of classes, so that a command imports only the back end that it uses.
_BACKEND_IMPORT_PATHS = {
    "server": "pipeline.models.server:ServerBackend",
    "anthropic": "pipeline.models.anthropic:AnthropicBackend",
    "gguf": "pipeline.models.gguf:GgufBackend",
    "huggingface": "pipeline.models.huggingface:HuggingFaceBackend",
}


def open_backend(model: ModelSpec, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> Backend:
    """The back end loads its weights lazily, on first use."""
    if not model.is_llm:
        raise PeripheralError(f"model {model.value!r} is not a language model")
    backend: Backend = resolve_name(_BACKEND_IMPORT_PATHS[model.kind])(model, timeout)
    return backend
