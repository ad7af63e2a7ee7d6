"""Builds the system for a `--model` value."""

from pipeline.models.backend import DEFAULT_TIMEOUT_SECONDS
from pipeline.models.loader import open_backend
from pipeline.models.spec import ModelSpec
from pipeline.systems.default import DefaultSystem
from pipeline.systems.heuristic import HeuristicSystem
from pipeline.systems.interface import System
from pipeline.systems.llm import CascadeSystem, LlmSystem


def load_system(model: ModelSpec, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> System:
    """A language model gets only the edits that the default judge is uncertain of. Weights load on first use."""
    if model.is_llm:
        return CascadeSystem(DefaultSystem(), LlmSystem(open_backend(model, timeout)))
    return DefaultSystem() if model.uses_embedded_models else HeuristicSystem()
