"""Finds statements in a corpus that contradict each other."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np
from rapidfuzz.distance import Indel

from pipeline.judge.edits import Change, Edit
from pipeline.judge.evidence import EvidenceFinder, EvidenceMatch
from pipeline.judge.reader import FALSE_CLASSES, EditClassifier, get_default_reader, sum_probabilities
from pipeline.judge.reader_inputs import ReaderInput, build_pair_input
from pipeline.judge.verdicts import EvidenceSentence
from pipeline.markdown.units import STATEMENT_KINDS, Unit
from pipeline.markdown.words import extract_terms
from pipeline.progress import create_progress_bar
from pipeline.retrieval.corpus import CorpusView

_MIN_STATEMENT_BYTES = 15
_MAX_CANDIDATES = 3
_MIN_SIMILARITY = 0.3
_MIN_RESTATEMENT_OVERLAP = 0.6
_MIN_SCREENER_PROBABILITY = 0.15
# A false conflict puts a notice on a correct page, so these favor precision.
_MIN_PROBABILITY = 0.92
_MIN_RESTATEMENT_PROBABILITY = 0.6
_MIN_SAME_SECTION_PROBABILITY = 0.95
# Model outputs are cached after each batch, so an interrupted run resumes.
_PAGES_PER_BATCH = 8


@dataclass(frozen=True)
class Contradiction:
    """The `text` of each sentence is its `Unit.key`."""

    first: EvidenceSentence
    second: EvidenceSentence
    probability: float


@dataclass(frozen=True)
class Statement:
    """`subject` is the page's title and the statement's heading."""

    sentence: EvidenceSentence
    subject: str

    def build_input(self, evidence: Statement) -> ReaderInput:
        return build_pair_input(self.subject, self.sentence.text, evidence.subject, evidence.sentence.text)


class StatementMatcher:
    """Pairs each statement with the most similar other statements. Unverified and derived text is included."""

    def __init__(self, corpus: CorpusView) -> None:
        self._corpus = CorpusView(corpus.index, corpus.text, lambda path, passage: True)
        self.titles = corpus.index.get_titles()

    def find_matches(self, path: str, keys: Collection[str] | None) -> Iterator[tuple[Unit, list[EvidenceMatch]]]:
        """Yields each statement of the page whose key is in `keys`, or every statement if `keys` is None."""
        change = Change(path, self._corpus.text(path), self._corpus.text(path))
        evidence_finder = EvidenceFinder(change, self._corpus)
        for unit in change.new_units:
            if is_statement(unit) and (keys is None or unit.key in keys):
                matches = evidence_finder.find_matches(Edit("add", (), (unit,), 0))
                yield unit, [match for match in matches if match.unit.key != unit.key]

    def build_pairs(self, path: str, unit: Unit, matches: Sequence[EvidenceMatch]) -> list[tuple[Statement, Statement]]:
        statement = self._build_statement(path, unit.line, unit)
        return [
            (statement, self._build_statement(match.sentence.path, match.sentence.line, match.unit))
            for match in matches[:_MAX_CANDIDATES]
            if is_statement(match.unit)
            # Term weights mean little in a small base, so a restatement needs no minimum similarity.
            if match.similarity >= _MIN_SIMILARITY
            or _compute_overlap(unit.key, match.unit.key) >= _MIN_RESTATEMENT_OVERLAP
        ]

    def _build_statement(self, path: str, line: int, unit: Unit) -> Statement:
        subject = " > ".join(dict.fromkeys(filter(None, (self.titles.get(path, "")[:30], unit.heading))))
        return Statement(EvidenceSentence(path, line, unit.key), subject)


def is_statement(unit: Unit) -> bool:
    return unit.kind in STATEMENT_KINDS and len(unit.key.encode()) >= _MIN_STATEMENT_BYTES


def find_contradictions(
    corpus: CorpusView, statements: Mapping[str, Collection[str]] | None = None
) -> list[Contradiction]:
    """The contradictions of `statements` (page path -> unit keys; None means all), most certain first."""
    matcher = StatementMatcher(corpus)
    keys_by_path: Mapping[str, Collection[str] | None] = (
        dict.fromkeys(matcher.titles) if statements is None else statements
    )
    contradictions: list[Contradiction] = []
    scored_pairs: set[frozenset[Statement]] = set()
    with create_progress_bar("Comparing", len(keys_by_path), "page") as progress_bar:
        for paths in batched(sorted(keys_by_path), _PAGES_PER_BATCH, strict=False):
            pairs = {
                frozenset(pair): pair
                for path in paths
                for unit, matches in matcher.find_matches(path, keys_by_path[path])
                for pair in matcher.build_pairs(path, unit, matches)
            }
            contradictions += _score_pairs([pair for key, pair in pairs.items() if key not in scored_pairs])
            scored_pairs.update(pairs)
            progress_bar.update(len(paths))
    return sorted(contradictions, key=lambda contradiction: -contradiction.probability)


def _score_pairs(pairs: list[tuple[Statement, Statement]]) -> Iterator[Contradiction]:
    """The probability is the geometric mean of the two directions. A pair is dropped as soon as it cannot pass."""
    reader, thresholds = get_default_reader(), np.array([_get_threshold(*pair) for pair in pairs])

    def compute_scores(classifier: EditClassifier, indices: list[int], step: int) -> np.ndarray:
        inputs = [Statement.build_input(*pairs[index][::step]) for index in indices]
        return sum_probabilities(classifier.classify_inputs(inputs), FALSE_CLASSES)

    # The screener drops most pairs. It reads a restatement in both directions before it drops one.
    probabilities = np.zeros(len(pairs))
    for step, is_screened in ((1, thresholds <= 1), (-1, thresholds == _MIN_RESTATEMENT_PROBABILITY)):
        indices = np.flatnonzero(is_screened & (probabilities == 0)).tolist()
        probabilities[indices] = compute_scores(reader.screener, indices, step) >= _MIN_SCREENER_PROBABILITY
    for step in (1, -1):
        indices = np.flatnonzero(probabilities >= thresholds).tolist()
        probabilities[indices] *= compute_scores(reader.classifier, indices, step) ** 0.5
    for index in np.flatnonzero(probabilities >= thresholds).tolist():
        yield Contradiction(pairs[index][0].sentence, pairs[index][1].sentence, probabilities[index].item())


def _get_threshold(first: Statement, second: Statement) -> float:
    """Neighbors in one list or table are often alike and about different things, so they need the most certainty."""
    is_restatement = _compute_overlap(first.sentence.text, second.sentence.text) >= _MIN_RESTATEMENT_OVERLAP
    if (first.sentence.path, first.subject) == (second.sentence.path, second.subject):
        return _MIN_SAME_SECTION_PROBABILITY if is_restatement else math.inf
    return _MIN_RESTATEMENT_PROBABILITY if is_restatement else _MIN_PROBABILITY


def _compute_overlap(first: str, second: str) -> float:
    return Indel.normalized_similarity(extract_terms(first), extract_terms(second))
