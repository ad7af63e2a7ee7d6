"""Retrieves the trusted sentences that are relevant to an edit, from the same page and from the rest of the corpus."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

from pipeline.judge.edits import Change, Edit
from pipeline.judge.token_diff import diff_tokens
from pipeline.judge.verdicts import EvidenceSentence
from pipeline.markdown.blocks import get_line_number
from pipeline.markdown.sections import strip_link_targets
from pipeline.markdown.units import Unit, split_units
from pipeline.markdown.words import extract_terms, truncate_text
from pipeline.retrieval.corpus import CorpusView
from pipeline.retrieval.search import select_rare_terms

_MAX_PASSAGES = 8
_MAX_QUERY_TERMS = 10
_MAX_WEIGHED_SENTENCES = 40
_MAX_MATCHES = 12
_MIN_SIMILARITY = 0.08
_MAX_EVIDENCE_CHARACTERS = 260


@dataclass(frozen=True)
class CandidateSentence:
    line: int
    text: str
    raw_text: str
    terms: frozenset[str]
    heading_terms: frozenset[str]
    unit: Unit


@dataclass(frozen=True)
class EvidenceMatch:
    """`similarity` excludes the terms that the edit changes.

    `lost_term_share` and `gained_term_share` are the weighted fractions of those terms that occur in `sentence`.
    `unit` contains the sentence; its `line` and `headings` may be relative to a passage.
    """

    sentence: EvidenceSentence
    similarity: float
    lost_term_share: float
    gained_term_share: float
    unit: Unit

    @property
    def old_text_support(self) -> float:
        return self.similarity * max(0.0, self.lost_term_share - self.gained_term_share)

    @property
    def new_text_support(self) -> float:
        return self.similarity * max(0.0, self.gained_term_share - self.lost_term_share)


@lru_cache(maxsize=20_000)
def _extract_sentences(unit: Unit) -> tuple[CandidateSentence, ...]:
    """Each line of code is a separate candidate. A heading is none: it only adds terms to the sentences under it."""
    if unit.kind == "heading":
        return ()
    heading_terms = frozenset(extract_terms(unit.heading))
    lines = unit.body.splitlines() if unit.kind in ("code", "front_matter") else [unit.key]
    sentences = []
    for offset, line in enumerate(lines):
        text = strip_link_targets(line.strip())
        if len(terms := frozenset(extract_terms(text))) > 1:
            raw_text = line if len(lines) > 1 else unit.body
            sentences.append(CandidateSentence(unit.line + offset, text, raw_text, terms, heading_terms, unit))
    return tuple(sentences)


@lru_cache(maxsize=2048)
def _extract_passage_sentences(text: str) -> tuple[CandidateSentence, ...]:
    return tuple(sentence for unit in split_units(text) for sentence in _extract_sentences(unit))


class EvidenceFinder:
    """Text that is unverified, or no longer in its file, is never returned as evidence."""

    def __init__(self, change: Change, corpus: CorpusView) -> None:
        self._change, self._corpus = change, corpus
        self._get_term_weight = cache(lambda term: corpus.compute_idf(term) ** 1.5)
        self._sum_sentence_weights = cache(self.sum_term_weights)
        self._get_passage_sentences = cache(self._load_passage_sentences)
        self._matches_by_edit: dict[Edit, list[EvidenceMatch]] = {}

    def find_evidence(self, edit: Edit) -> list[EvidenceSentence]:
        """The sentences are in descending order of relevance."""
        return [match.sentence for match in self.find_matches(edit)]

    def find_matches(self, edit: Edit) -> list[EvidenceMatch]:
        if edit not in self._matches_by_edit:
            self._matches_by_edit[edit] = self._compute_matches(edit)
        return self._matches_by_edit[edit]

    def sum_term_weights(self, terms: frozenset[str] | set[str]) -> float:
        # `fsum` is exact, so the result does not depend on the iteration order of the set.
        return math.fsum(map(self._get_term_weight, terms))

    @cached_property
    def _page_index(self) -> tuple[list[CandidateSentence], dict[str, list[int]]]:
        """The unchanged sentences of the edited page, and an inverted index from each term to their indices."""
        new_texts = {sentence.text for unit in self._change.new_units for sentence in _extract_sentences(unit)}
        sentences = [
            sentence
            for unit in self._change.old_units
            for sentence in _extract_sentences(unit)
            if sentence.text in new_texts
        ]
        postings = defaultdict(list)
        for index, sentence in enumerate(sentences):
            for term in sentence.terms:
                postings[term].append(index)
        return sentences, postings

    def _compute_matches(self, edit: Edit) -> list[EvidenceMatch]:
        old, new = (strip_link_targets(text[:2000]) for text in (edit.old_text, edit.new_text))
        diff = diff_tokens(old, new)
        lost_terms = diff.lost_terms if old and new else frozenset[str]()
        gained_terms = diff.gained_terms if old and new else frozenset[str]()
        edit_terms = frozenset(extract_terms(f"{old} {new}"))
        context_terms = edit_terms - lost_terms - gained_terms
        if self.sum_term_weights(context_terms) < self.sum_term_weights(edit_terms) / 3:
            context_terms = edit_terms
        heading_terms = frozenset(extract_terms(edit.first_unit.heading)) - edit_terms
        context_weight, lost_weight, gained_weight = (
            self.sum_term_weights(terms) + 1e-9 for terms in (context_terms, lost_terms, gained_terms)
        )
        overlaps = []
        for path, line_offset, sentence in self._find_candidates(edit_terms, f"{old} {new} {edit.first_unit.heading}"):
            if shared_weight := self.sum_term_weights(context_terms & sentence.terms):
                shared_weight += 0.3 * self.sum_term_weights(
                    (heading_terms & sentence.terms) | (context_terms & sentence.heading_terms - sentence.terms)
                )
                term_shares = (
                    self.sum_term_weights(lost_terms & sentence.terms) / lost_weight,
                    self.sum_term_weights(gained_terms & sentence.terms) / gained_weight,
                )
                overlaps.append((shared_weight, term_shares, path, line_offset + sentence.line, sentence))
        # Weighing all the terms of a sentence takes index lookups, so only the largest overlaps are weighed.
        overlaps.sort(key=lambda overlap: -(overlap[0] + max(overlap[1])) * (1 + 1.5 * max(overlap[1])))
        candidates = []
        for shared_weight, term_shares, path, line, sentence in overlaps[:_MAX_WEIGHED_SENTENCES]:
            sentence_weight = self._sum_sentence_weights(sentence.terms)
            similarity = shared_weight / ((context_weight + 0.5) ** 0.65 * (sentence_weight + 0.5) ** 0.35)
            score = (similarity + 0.08 * bool(max(term_shares))) * (1 + 1.5 * max(term_shares))
            candidates.append((-score, path, line, sentence, similarity, term_shares))
        matches: dict[str, EvidenceMatch] = {}
        for _, path, line, sentence, similarity, term_shares in sorted(candidates, key=lambda candidate: candidate[:3]):
            is_new_match = similarity >= _MIN_SIMILARITY and sentence.text not in matches
            if is_new_match and (path == self._change.path or self._corpus.is_evidence(path, sentence.raw_text)):
                evidence = EvidenceSentence(path, line, truncate_text(sentence.text, _MAX_EVIDENCE_CHARACTERS))
                matches[sentence.text] = EvidenceMatch(evidence, similarity, *term_shares, sentence.unit)
            if len(matches) == _MAX_MATCHES:
                break
        return list(matches.values())

    def _find_candidates(self, edit_terms: frozenset[str], query: str) -> Iterator[tuple[str, int, CandidateSentence]]:
        """Yield (path, line offset, sentence), first from the edited page and then from other pages."""
        sentences, postings = self._page_index
        sentence_scores: Counter[int] = Counter()
        for term in sorted(edit_terms):
            if len(postings.get(term, ())) <= 200:
                sentence_scores.update(dict.fromkeys(postings.get(term, ()), round(1000 * self._get_term_weight(term))))
        yield from ((self._change.path, 0, sentences[index]) for index, _ in sentence_scores.most_common(30))
        search_index = self._corpus.index
        query_terms = select_rare_terms(self._corpus, extract_terms(query), _MAX_QUERY_TERMS)
        passage_scores = search_index.match_passages(query_terms, 3 * _MAX_PASSAGES)
        passages = [
            passage for passage in search_index.get_passages(passage_scores) if passage.path != self._change.path
        ]
        for passage in sorted(passages, key=lambda passage: -passage_scores[passage.id])[:_MAX_PASSAGES]:
            yield from self._get_passage_sentences(passage.path, passage.start, passage.end)

    def _load_passage_sentences(self, path: str, start: int, end: int) -> list[tuple[str, int, CandidateSentence]]:
        text = self._corpus.text(path)
        line_offset = get_line_number(text, start) - 1
        return [(path, line_offset, sentence) for sentence in _extract_passage_sentences(text[start:end])]
