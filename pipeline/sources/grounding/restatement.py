"""The strict checker for duplicates, where a false match discards the new text."""

import re
from collections.abc import Sequence

from pipeline.models.embedded.entailment import compute_entailment_log_odds
from pipeline.sources.grounding.claims import parse_claim
from pipeline.sources.grounding.events import is_past_tense
from pipeline.sources.grounding.source_text import SourceText

# Chosen on model-written notes.
_MIN_LOG_ODDS = 4.0
_MIN_REVERSE_LOG_ODDS = 3.0
# The entailment model overlooks that a sentence drops a condition, a hedge or an attribution.
_QUALIFIER = re.compile(
    r"\b(?:if|when|unless|until|except|some|most|many|few|sometimes|often|usually|may|might|could|should|would|probably"
    r"|perhaps|plans?|hopes?|wants?|said|says|claims?|claimed|thinks?|according|si|sauf|certains|peut|selon)\b",
    re.I,
)
_PRONOUN = re.compile(r"(?:Its?|They|Their|He|She|Ils?|Elles?)\b")


class RestatementChecker:
    """Accepts a sentence that restates the last paragraph of `source`. Earlier paragraphs only name its subject."""

    def supports(self, sentences: Sequence[str], source: SourceText) -> list[bool]:
        subject, _, statement = source.text.rpartition("\n\n")
        return [_is_restatement(sentence, subject, statement) for sentence in sentences]


def _is_restatement(sentence: str, subject: str, statement: str) -> bool:
    if is_past_tense(sentence) != is_past_tense(statement):
        return False
    # The model would substitute `subject` for a subject that `statement` has itself.
    lacks_subject = _PRONOUN.match(statement) or (
        parse_claim(statement).content_terms <= parse_claim(sentence).content_terms
    )
    premises = [statement, f"{subject}: {statement}"] if subject and lacks_subject else [statement]
    if compute_entailment_log_odds([(premise, sentence) for premise in premises]).max() < _MIN_LOG_ODDS:
        return False
    return not _QUALIFIER.search(statement) or bool(
        compute_entailment_log_odds([(sentence, statement)])[0] >= _MIN_REVERSE_LOG_ODDS
    )
