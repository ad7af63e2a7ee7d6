"""Checks a text against its source, sentence by sentence."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Protocol, runtime_checkable

from pipeline.judge.syntax import count_unbalanced_delimiters, is_valid_syntax
from pipeline.markdown.units import Unit, split_units
from pipeline.markdown.words import split_words
from pipeline.models.embedded.embedder import get_embedder
from pipeline.models.embedded.entailment import compute_entailment_log_odds
from pipeline.sources.grounding import values
from pipeline.sources.grounding.claims import replace_links_with_labels
from pipeline.sources.grounding.source_text import SourceText

UNSUPPORTED_CAUSE = "the source does not say this"
# Entailment thresholds, tuned on model-written claims. A rare first word may be a name, so its threshold is higher.
_MIN_LOG_ODDS = -1.0
_MIN_LOG_ODDS_WITH_RARE_WORD = 1.5
_MAX_SWAPS = 10
_SWAP_LOG_ODDS_MARGIN = 1.0


@dataclass(frozen=True)
class UnsupportedUnit:
    unit: Unit
    cause: str


@runtime_checkable
class Checker(Protocol):
    def supports(self, sentences: Sequence[str], source: SourceText) -> list[bool]:
        """Whether `source` entails each of `sentences`: paraphrases whose numbers, dates and names are in `source`."""


class VerbatimChecker:
    """Rejects every paraphrase, so only verbatim sentences of the source pass. Uses no model."""

    def supports(self, sentences: Sequence[str], source: SourceText) -> list[bool]:
        return [False] * len(sentences)


class EmbeddedChecker:
    """Selects premises for a sentence from the whole source, and scores them with the entailment model."""

    def __init__(self, min_log_odds: float = _MIN_LOG_ODDS) -> None:
        self._min_log_odds = min_log_odds

    def supports(self, sentences: Sequence[str], source: SourceText) -> list[bool]:
        return [self._is_supported(sentence, source) for sentence in sentences]

    def _is_supported(self, sentence: str, source: SourceText) -> bool:
        threshold = self._min_log_odds
        unknown_first_words = (
            word
            for word in values.extract_names(sentence)[1]
            if values.normalize_word(word) not in source.normalized_words
        )
        for word in unknown_first_words:
            lowercase_score, token_count = get_embedder().score_word(word.lower())
            capitalized_score, _ = get_embedder().score_word(word)
            if capitalized_score >= lowercase_score:
                return False
            threshold = threshold if token_count == 1 else max(threshold, _MIN_LOG_ODDS_WITH_RARE_WORD)
        claimed_values = values.extract_numeric_values(sentence)
        premises = (
            premise
            for premise in source.select_premises(sentence)
            if claimed_values <= values.extract_numeric_values(premise, as_source=True)
        )
        for premise in premises:
            if (log_odds := compute_entailment_log_odds([(premise, sentence)])[0]) >= threshold:
                # The model often accepts a swapped number or name, but it scores the correct one higher.
                swaps = islice(values.generate_value_swaps(sentence, premise), _MAX_SWAPS)
                pairs = [(premise, swapped_sentence) for swapped_sentence in swaps]
                return not pairs or bool(compute_entailment_log_odds(pairs).max() < log_odds + _SWAP_LOG_ODDS_MARGIN)
        return False


def find_unsupported_units(
    text: str, source: SourceText, checker: Checker, ignored_units: Collection[Unit] = ()
) -> list[UnsupportedUnit]:
    """The units of `text` that `source` does not support. `checker` gets only those that no rule decides."""
    units = (
        unit for unit in split_units(text) if unit.key and unit.kind != "front_matter" and unit not in ignored_units
    )
    paraphrases = [unit for unit in units if not _is_copied(unit, source)]
    causes = {unit: _find_rule_violation(unit, source) for unit in paraphrases}
    undecided = [
        unit for unit in paraphrases if not causes[unit] and unit.kind != "code" and not _is_label(unit, source)
    ]
    sentences = [replace_links_with_labels(unit.key) for unit in undecided]
    results = checker.supports(sentences, source) if undecided else []
    causes |= {
        unit: UNSUPPORTED_CAUSE for unit, is_supported in zip(undecided, results, strict=True) if not is_supported
    }
    return [UnsupportedUnit(unit, cause) for unit, cause in causes.items() if cause]


def _is_copied(unit: Unit, source: SourceText) -> bool:
    urls = (literal for literal in values.extract_literals(unit.body) if "://" in literal)
    return source.has_sentence(unit.key) and all(map(source.has_literal, urls))


def _is_label(unit: Unit, source: SourceText) -> bool:
    """A short heading or lead-in with at most one word that is absent from `source` makes no claim."""
    words = split_words(replace_links_with_labels(unit.key))
    unknown_count = sum(values.normalize_word(word) not in source.normalized_words for word in words)
    is_short = unknown_count <= 1 and len(words) <= (3 if unknown_count else 6)
    return not words or (is_short and (unit.kind == "heading" or unit.key.endswith(":")))


def _find_rule_violation(unit: Unit, source: SourceText) -> str:
    if unit.kind == "code":
        # A code excerpt must consist of whole lines and be syntactically complete.
        is_complete = not count_unbalanced_delimiters(unit.key) and is_valid_syntax(unit) is not False
        return "" if is_complete and source.has_lines(unit.key) else "this code is not in the source"
    sentence = replace_links_with_labels(unit.key)
    if sentence.startswith(("[ ]", "[x]", "[X]")):
        return "the source does not have this task in this state"
    if missing_values := values.extract_numeric_values(sentence) - source.numeric_values:
        value = min(missing_values)
        return "a date is not in the source" if " " in value else f"{value} is not in the source"
    # A heading in title case has capitalized words that are not names.
    names = values.extract_names(sentence)[0] if unit.kind != "heading" else set()
    literals = values.extract_literals(unit.body)
    missing_strings = [name for name in names if values.normalize_word(name) not in source.normalized_words]
    missing_strings += [literal for literal in literals if not source.has_literal(literal)]
    return f"{min(missing_strings)} is not in the source" if missing_strings else ""
