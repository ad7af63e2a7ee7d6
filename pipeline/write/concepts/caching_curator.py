"""Caches the curator's answers, and counts the cache misses."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from pipeline.errors import ModelError
from pipeline.write.concepts.concept_store import ConceptStore
from pipeline.write.concepts.curator import Curator


@dataclass
class CachingCurator:
    """If `curator` is None, this is a dry run that returns only cached answers."""

    store: ConceptStore
    curator: Curator | None
    cache_miss_count: int = 0
    skipped: list[str] = field(default_factory=list)

    def get_answer(self, question: tuple[str, ...], compute_answer: Callable[[Curator], str]) -> str | None:
        """Return None if `question` is not cached and either this is a dry run or the model call fails."""
        cached_answer = self.store.get_cached_answer(question)
        self.cache_miss_count += cached_answer is None
        if not self.curator:
            return cached_answer
        try:
            return self.store.get_or_compute_answer(question, partial(compute_answer, self.curator))
        except ModelError as error:
            self.record_skip(question[1], error)
            return None

    def is_same_concept(self, first: str, second: str, context: tuple[str, ...]) -> bool:
        answer = self.get_answer(("same", first, second), lambda curator: curator.compare_names(first, second, context))
        return answer == "same"

    def record_skip(self, subject: str, error: Exception) -> None:
        if isinstance(error, ModelError) and error.affects_all_inputs:
            raise error
        self.skipped.append(f"{subject}: {error}")
