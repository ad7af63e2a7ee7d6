"""Adjusts the verdict on a written edit that no source supports."""

import re
from dataclasses import replace

from pipeline.judge.edits import Edit
from pipeline.judge.verdicts import FACTUAL_REASONS, EditVerdict
from pipeline.markdown import fields
from pipeline.markdown.sections import get_title
from pipeline.markdown.units import join_units
from pipeline.markdown.words import extract_terms
from pipeline.retrieval.corpus import CorpusView
from pipeline.sources.grounding.claims import parse_claim, replace_links_with_labels

_LEADING_PRONOUN = re.compile(r"(?:It|They|This|These|Ils?|Elles?|Cela)\b")
# A front matter fence, a key or a list marker, and ASCII tokens: a script without spaces fits a sentence in one token.
_SINGLE_WORD_FIELD = re.compile(r"---|\s*(?:[\w-]+:|-)(?: +(?!#)[!-~]+(?:(?<=,) [!-~]+)*)?")
_MIN_RISK_WITHOUT_EVIDENCE = 0.95


def judge_unsourced_edit(edit: Edit, verdict: EditVerdict, path: str, corpus: CorpusView) -> EditVerdict:
    if verdict.reason in FACTUAL_REASONS and not edit.old and not _has_relevant_evidence(edit, verdict, path, corpus):
        return EditVerdict("annotate", "doubted", 0.0, kind=verdict.kind)
    if verdict.decision == "annotate" and verdict.is_bad and _is_contradicted(edit, verdict):
        return replace(verdict, decision="block", reason="contradicted")
    if verdict.decision == "block" and verdict.risk < 1 and _is_single_word_field_addition(edit):
        return EditVerdict("annotate", edit.unverified_reason, 0.0, kind="addition")
    if verdict.decision == "serve" and edit.kind == "add" and edit.first_unit.kind != "front_matter":
        # Trusted text serves as evidence and as a source, so trusting this would let a wiki cite its hallucinations.
        return EditVerdict("annotate", "added", verdict.risk, kind=verdict.kind)
    return verdict


def _has_relevant_evidence(edit: Edit, verdict: EditVerdict, path: str, corpus: CorpusView) -> bool:
    """The judge can misclassify a similar sentence about a different subject as a contradiction."""
    terms = extract_terms(replace_links_with_labels(edit.new_text))
    subject = next((term for term in terms if term in parse_claim(edit.new_text).content_terms), None)
    # A pronoun has a different referent on another page.
    evidence = (
        sentence
        for sentence in verdict.evidence
        if (sentence.path == path or not _LEADING_PRONOUN.match(edit.new_text))
        and not parse_claim(edit.new_text).has_other_occasion(parse_claim(sentence.text))
    )
    evidence_texts = (
        f"{sentence.text} {get_title(sentence.path, corpus.text(sentence.path))}" for sentence in evidence
    )
    return (
        subject is None
        or any(subject in extract_terms(text) for text in evidence_texts)
        or (not verdict.evidence and verdict.risk >= _MIN_RISK_WITHOUT_EVIDENCE)
    )


def _is_contradicted(edit: Edit, verdict: EditVerdict) -> bool:
    return any(
        parse_claim(replace_links_with_labels(edit.new_text)).contradicts(parse_claim(sentence.text))
        for sentence in verdict.evidence
    )


def _is_single_word_field_addition(edit: Edit) -> bool:
    """A field value that is one word, date or URL cannot be an instruction, regardless of the model's verdict."""
    if {unit.kind for unit in edit.old + edit.new} != {"front_matter"} or not edit.new:
        return False
    old_text, new_text = join_units(edit.old).lstrip() + "\n", join_units(edit.new).lstrip() + "\n"
    added_lines = set(edit.new_text.splitlines()) - set(edit.old_text.splitlines())
    has_all_old_keys = set(fields.get_keys(old_text)) <= set(fields.get_keys(new_text))
    return has_all_old_keys and all(map(_SINGLE_WORD_FIELD.fullmatch, added_lines))
