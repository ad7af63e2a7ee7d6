"""The systems that can be scored: the built-in systems, two baseline retrievers, and a user-defined class."""

import pkgutil
import re
from dataclasses import dataclass

from bench.cases import TASKS
from datagen.examples import build_examples
from pipeline.errors import PeripheralError
from pipeline.judge.edits import Change
from pipeline.judge.verdicts import Gate, Judgement
from pipeline.markdown.words import extract_terms
from pipeline.models.loader import open_backend
from pipeline.models.spec import parse_model
from pipeline.models.tasks import TASKS as PROMPTED_TASKS
from pipeline.retrieval.analysis import QueryAnalysis
from pipeline.retrieval.corpus import CorpusView
from pipeline.retrieval.search import rank_pages
from pipeline.sources.grounding.checker import Checker, EmbeddedChecker, VerbatimChecker
from pipeline.sources.grounding.llm_checker import LlmChecker
from pipeline.systems.default import DefaultSystem
from pipeline.systems.heuristic import HeuristicSystem
from pipeline.systems.interface import MAX_ROUTED_PAGES, Placement, System
from pipeline.systems.llm import CascadeSystem, LlmSystem

_RETRIEVER_NAMES = ("bm25", "embedding")
_IMPORT_PATH_PATTERN = re.compile(r"(?!anthropic:)[A-Za-z_][\w.]+:[A-Za-z_]\w*")


@dataclass(frozen=True)
class Retriever:
    is_dense: bool

    def route(self, query: str, corpus: CorpusView) -> list[str]:
        if self.is_dense:
            hits = rank_pages(corpus, QueryAnalysis(query), use_keywords=False).hits
            return [hit.path for hit in hits[:MAX_ROUTED_PAGES]]
        scores = corpus.index.match_pages(extract_terms(query), MAX_ROUTED_PAGES)
        return sorted(scores, key=lambda path: -scores[path])

    def evaluate(self, change: Change, corpus: CorpusView) -> Judgement:
        raise PeripheralError("a baseline retriever supports only routing")

    def gate(self, change: Change, corpus: CorpusView) -> Gate:
        raise PeripheralError("a baseline retriever supports only routing")

    def place(self, text: str, corpus: CorpusView) -> Placement:
        raise PeripheralError("a baseline retriever supports only routing")


@dataclass
class SystemWrapper:
    """Delegates each method to `system`. A subclass overrides the methods that it changes."""

    system: System

    def evaluate(self, change: Change, corpus: CorpusView) -> Judgement:
        return self.system.evaluate(change, corpus)

    def route(self, query: str, corpus: CorpusView) -> list[str]:
        return self.system.route(query, corpus)

    def gate(self, change: Change, corpus: CorpusView) -> Gate:
        return self.system.gate(change, corpus)

    def place(self, text: str, corpus: CorpusView) -> Placement:
        return self.system.place(text, corpus)


def get_checker(system: System) -> Checker:
    """`Checker` is a separate protocol from `System`. A user-defined class implements it by defining `supports`."""
    if isinstance(system, CascadeSystem | LlmSystem):
        return LlmChecker(system.llm_system.backend if isinstance(system, CascadeSystem) else system.backend)
    if isinstance(system, Checker):
        return system
    return VerbatimChecker() if isinstance(system, HeuristicSystem) else EmbeddedChecker()


def get_supported_tasks(model: str) -> tuple[str, ...]:
    return ("route", "staleness") if model in _RETRIEVER_NAMES else TASKS


def needs_vectors(model: str) -> bool:
    return model != "bm25" and parse_model(model).uses_embedded_models


def make_system(model: str, cascade: bool = False, brief: bool = False, shot_count: int = 0) -> System:
    """A language model is scored alone, unless `cascade` runs it after the default judge, as the pipeline does."""
    if model in _RETRIEVER_NAMES:
        return Retriever(is_dense=model == "embedding")
    if _IMPORT_PATH_PATTERN.fullmatch(model):
        try:
            custom_system: System = pkgutil.resolve_name(model)()
        except (ImportError, AttributeError, TypeError) as error:
            raise PeripheralError(f"cannot instantiate the system {model}: {error}") from None
        return custom_system
    spec = parse_model(model)
    if not spec.is_llm:
        return DefaultSystem(use_cache=False) if spec.uses_embedded_models else HeuristicSystem()
    llm_system = LlmSystem(open_backend(spec), brief)
    if shot_count:
        examples = build_examples([], dict.fromkeys(PROMPTED_TASKS, shot_count), seed=0)
        llm_system.examples = {
            task: [(example.prompt, example.reply) for example in examples if example.task == task]
            for task in PROMPTED_TASKS
        }
    return CascadeSystem(DefaultSystem(use_cache=False), llm_system) if cascade else llm_system
