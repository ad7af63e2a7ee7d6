"""Builds the curator for a `--model` value."""

from pipeline.errors import PeripheralError
from pipeline.models.loader import open_backend
from pipeline.models.spec import ModelSpec
from pipeline.write.concepts.curator import Curator, LlmCurator
from pipeline.write.concepts.embedded_curator import EmbeddedCurator


def load_curator(model: ModelSpec, timeout: float) -> Curator:
    if not model.uses_embedded_models:
        raise PeripheralError(
            f"maintain requires a model to select definitions, not {model.display_name}; use --model default"
        )
    return LlmCurator(open_backend(model, timeout)) if model.is_llm else EmbeddedCurator()
