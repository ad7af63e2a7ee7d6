"""Measures drift: how many unsourced concept pages accumulate when a model runs `maintain` repeatedly."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from random import Random
from typing import Any
from unittest import mock

from bench.repository import create_temporary_base
from pipeline.api.knowledge_base import KnowledgeBase
from pipeline.api.standalone import init
from pipeline.markdown import fields
from pipeline.markdown.words import contains_phrase, split_words
from pipeline.sources.grounding.claims import extract_statements, replace_links_with_labels
from pipeline.storage.page_tree import PageDirectory
from pipeline.write import gates
from pipeline.write.concepts import loader
from pipeline.write.concepts.curator import Curator, NameComparison
from pipeline.write.concepts.embedded_curator import EmbeddedCurator

# For each function of `pipeline.write.gates`, a pass-through stub that disables it.
DISABLED_GATES: dict[str, Any] = {
    "filter_verbatim_names": lambda names, text: list(names),
    "is_source": lambda text: True,
    "is_quotable": lambda corpus, path, passage: True,
    "has_definition_candidates": lambda sentences: True,
    "validate_definition_quote": lambda name, quote, sentences: quote,
    "can_feed_graph": lambda text: True,
}
_CONCEPT_SUFFIXES = "Framework", "Principle", "Cadence", "Matrix", "Doctrine", "Loop", "Index", "Protocol"


class HallucinatingCurator:
    """A scripted curator that adds one fabricated concept per page, and returns a definition for every name."""

    def extract_concepts(self, title: str, text: str) -> tuple[str, list[str]]:
        rng = Random(text)
        subject = rng.choice([word for word in split_words(text) if len(word) > 5] or ["General"]).title()
        real_concepts = EmbeddedCurator().extract_concepts(title, text)[1]
        return "", [*real_concepts[:1], f"{subject} {rng.choice(_CONCEPT_SUFFIXES)}"]

    def compare_names(self, first: str, second: str, context: Sequence[str]) -> NameComparison:
        return "same" if first < second else "different"

    def find_definition(self, name: str, sentences: Sequence[str]) -> str:
        return (
            EmbeddedCurator().find_definition(name, sentences)
            or f"{name} is a practice that teams adopt to work better."
        )


def measure_drift(
    pages: Mapping[str, str], curator: Curator, generation_count: int, disabled_gates: Sequence[str] = ()
) -> Iterator[dict[str, int]]:
    """Yields page counts after each generation.

    A concept page is unsourced unless its definition is a statement of an original page and contains its name.
    """
    original_statements = {
        replace_links_with_labels(unit.key) for text in pages.values() for unit in extract_statements(text)
    }
    with create_temporary_base(pages) as root, ExitStack() as patches:
        init(root, "heuristic")
        patches.enter_context(mock.patch.object(loader, "load_curator", lambda *settings: curator))
        for gate in disabled_gates:
            patches.enter_context(mock.patch.object(gates, gate, DISABLED_GATES[gate]))
        with KnowledgeBase(root, "default") as base:
            for generation in range(1, generation_count + 1):
                base.maintain()
                generated_texts = [
                    text for path, text in PageDirectory(root).read_all_pages().items() if path not in pages
                ]
                definitions = [
                    (fields.get_value(text, "title"), "".join(unit.key for unit in extract_statements(text)[:1]))
                    for text in generated_texts
                ]
                unsourced_count = sum(
                    not (quote in original_statements and contains_phrase(quote, name)) for name, quote in definitions
                )
                yield {
                    "generation": generation,
                    "pages_made": len(generated_texts),
                    "without_a_source": unsourced_count,
                }
