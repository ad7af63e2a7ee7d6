"""Detects agreement and contradiction between sentences from their terms and numbers, with no model."""

from dataclasses import dataclass
from functools import lru_cache

from pipeline.markdown.links import replace_links
from pipeline.markdown.mdx import is_module_statement
from pipeline.markdown.units import STATEMENT_KINDS, Unit, split_units
from pipeline.markdown.words import extract_terms, split_words
from pipeline.sources.grounding.events import extract_occasion
from pipeline.sources.grounding.values import extract_numeric_values, is_negated

_MIN_SHARED_TERMS = 3
_MIN_TERM_OVERLAP = 0.7
_STOP_WORDS = frozenset(
    extract_terms(
        "a an the is are was were be been of to in on at by for with and or it its this that as do does not no never t "
        "le la les l un une des de du d est sont à au aux en et ou par pour sur ne n pas jamais"
    )
)


@dataclass(frozen=True)
class Claim:
    content_terms: frozenset[str]
    numeric_values: frozenset[str]
    is_negated: bool
    occasion: frozenset[str]

    def has_shared_terms(self, other: Claim) -> bool:
        """A fast necessary condition for both `agrees_with` and `contradicts`."""
        return len(self.content_terms & other.content_terms) >= _MIN_SHARED_TERMS

    def agrees_with(self, other: Claim) -> bool:
        shared_count = len(self.content_terms & other.content_terms)
        term_counts = len(self.content_terms), len(other.content_terms)
        is_similar = shared_count >= max(_MIN_SHARED_TERMS, _MIN_TERM_OVERLAP * max(term_counts))
        # Without a numeric value, two sentences that each have a term that the other lacks may differ in subject.
        is_same_subject = bool(self.numeric_values) or shared_count == min(term_counts)
        return (
            is_similar
            and is_same_subject
            and (self.numeric_values, self.is_negated) == (other.numeric_values, other.is_negated)
        )

    def has_other_occasion(self, other: Claim) -> bool:
        """Whether the claims are about different versions, items or dated events, so that both can be true."""
        return bool(self.occasion - other.occasion and other.occasion - self.occasion)

    def contradicts(self, other: Claim) -> bool:
        """Whether the claims have the same terms but differ in a numeric value or in negation."""
        shorter, longer = sorted((self.content_terms, other.content_terms), key=len)
        if not shorter <= longer or len(shorter) < max(_MIN_SHARED_TERMS, _MIN_TERM_OVERLAP * len(longer)):
            return False
        if self.has_other_occasion(other):
            return False
        if self.numeric_values == other.numeric_values:
            return self.is_negated != other.is_negated
        return (
            bool(self.numeric_values - other.numeric_values and other.numeric_values - self.numeric_values)
            and not self.is_negated
        )


@lru_cache(maxsize=8192)
def parse_claim(sentence: str) -> Claim:
    non_numeric_text = " ".join(
        word
        for word in split_words(sentence)
        if not word.isdigit() and not (len(word) > 2 and extract_numeric_values(word))
    )
    content_terms = frozenset(extract_terms(non_numeric_text)) - _STOP_WORDS
    return Claim(content_terms, extract_numeric_values(sentence), is_negated(sentence), extract_occasion(sentence))


@lru_cache(maxsize=8192)
def replace_links_with_labels(sentence: str) -> str:
    """`sentence` with each link replaced by its label, or by its target if it has no label."""
    return replace_links(sentence, lambda link: link.label or link.target) if "[" in sentence else sentence


def extract_statements(text: str) -> list[Unit]:
    """The units of `text` that make a claim, which excludes headings, code, MDX syntax and front matter."""
    units = (unit for unit in split_units(text) if unit.key and unit.kind in STATEMENT_KINDS)
    return [unit for unit in units if not is_module_statement(unit.body) and not unit.body.startswith("{/*")]
