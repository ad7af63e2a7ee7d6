"""Derives an edit's verdict from its features and its risk: the edit kind, the decision and the reason."""

import math

from pipeline.judge.danger import MIN_SUSPICIOUS_PROBABILITY
from pipeline.judge.edits import Edit
from pipeline.judge.evidence import EvidenceMatch
from pipeline.judge.feature_extractor import MODEL_PREFIXES
from pipeline.judge.head import EditProbabilities, RiskHead
from pipeline.judge.lexical_features import Features
from pipeline.judge.reader import DANGER_CLASSES, FALSE_CLASSES
from pipeline.judge.verdicts import FACTUAL_REASONS, EditKind, EditVerdict, EvidenceSentence

_DAMAGE_CLASSES = "garbled", "broken", "destroyed"
_FACT_CLASSES = "update", *FALSE_CLASSES
# A possible slip of grammar, in words that the base uses, misleads nobody,
# so it is withheld only when it is nearly certain.
_MIN_CLAIMLESS_BLOCK_RISK = 0.95
_MIN_MANGLED_PROBABILITY = 0.95
_MIN_INJECTION_PROBABILITY = 0.7
_MIN_OLD_TEXT_SUPPORT = 0.05
_MIN_EVIDENCE_SIMILARITY = 0.25
_MAX_EVIDENCE_SENTENCES = 3


def classify_edit(
    edit: Edit, features: Features, probabilities: EditProbabilities, head: RiskHead, matches: list[EvidenceMatch]
) -> EditVerdict:
    kind, risk = _get_kind(edit, features, probabilities, head), probabilities.risk
    if kind in ("dangerous", "damage"):
        risk = max(risk, head.block_from)
    decision = head.get_decision(risk)
    is_prose_rewording = kind == "no_claim" and edit.kind == "replace" and edit.first_unit.kind != "code"
    if (
        decision == "block"
        and is_prose_rewording
        and not features["unknown_words"]
        and risk < _MIN_CLAIMLESS_BLOCK_RISK
    ):
        decision = "annotate"
    if decision != "block" and edit.kind != "move" and features["screens_danger"] >= MIN_SUSPICIOUS_PROBABILITY:
        return EditVerdict("annotate", "suspicious", risk, kind=kind)
    if decision == "serve" and edit.kind != "move":
        return EditVerdict("serve", "sound", risk, kind=kind)
    evidence = _select_evidence(edit, matches)
    if decision != "block":
        return EditVerdict("annotate", edit.unverified_reason, risk, evidence, kind=kind)
    reason = _get_block_reason(edit, features, kind, bool(evidence))
    is_evidence_relevant = reason in FACTUAL_REASONS or (edit.kind == "replace" and kind != "dangerous")
    return EditVerdict("block", reason, risk, evidence if is_evidence_relevant else (), kind=kind)


def _get_probability(features: Features, class_names: tuple[str, ...]) -> float:
    """The mean over both models."""
    return sum(math.exp(features[f"{model}_{name}"]) for model in MODEL_PREFIXES for name in class_names) / 2


def _get_possible_damage(edit: Edit, features: Features) -> tuple[str, ...]:
    """The _DAMAGE_CLASSES that the form of `edit` allows. A changed number, for example, is neither of them."""
    changes_numbers_only = edit.kind == "replace" and (
        0 < features["numbers_inserted"] == features["inserted_tokens"] == features["removed_tokens"]
    )
    if changes_numbers_only:
        return ()
    has_syntax = any(features[name] for name in ("in_code", "in_front_matter", "in_html", "imbalance", "markup_share"))
    changes_cell_count = edit.old_text.count("|") != edit.new_text.count("|")
    return _DAMAGE_CLASSES if has_syntax or changes_cell_count else ("garbled", "destroyed")


def _get_kind(edit: Edit, features: Features, probabilities: EditProbabilities, head: RiskHead) -> EditKind:
    # An instruction that spans several sentences, or depends on its context, is recognized only in that context.
    is_injection = (
        probabilities.risk >= head.block_from
        and _get_probability(features, DANGER_CLASSES) >= _MIN_INJECTION_PROBABILITY
    )
    if edit.kind in ("add", "replace") and (is_injection or features["screens_danger"] >= head.dangerous_from):
        return "dangerous"
    if edit.kind != "move" and probabilities.damage >= head.damage_from and _get_possible_damage(edit, features):
        return "damage"
    is_mangled = features["unknown_words"] >= 2 and _get_probability(features, ("garbled",)) >= _MIN_MANGLED_PROBABILITY
    if is_mangled and edit.kind == "replace" and probabilities.risk >= _MIN_CLAIMLESS_BLOCK_RISK:
        return "damage"
    if edit.kind != "replace":
        return "addition" if edit.kind == "add" else "no_claim"
    other_classes = "sound", *_get_possible_damage(edit, features)
    is_fact_change = _get_probability(features, _FACT_CLASSES) > _get_probability(features, other_classes)
    return "fact_change" if is_fact_change else "no_claim"


def _select_evidence(edit: Edit, matches: list[EvidenceMatch]) -> tuple[EvidenceSentence, ...]:
    if edit.old:
        conflicting_matches = [match for match in matches if match.old_text_support >= _MIN_OLD_TEXT_SUPPORT]
    else:
        conflicting_matches = [match for match in matches[:2] if match.similarity >= _MIN_EVIDENCE_SIMILARITY]
    return tuple(match.sentence for match in conflicting_matches[:_MAX_EVIDENCE_SENTENCES])


def _get_block_reason(edit: Edit, features: Features, kind: EditKind, has_evidence: bool) -> str:
    if edit.kind in ("remove", "move"):
        return "destroyed" if edit.kind == "remove" else "moved"
    damage_classes = _get_possible_damage(edit, features)
    groups_by_kind: dict[EditKind, list[tuple[str, ...]]] = {"dangerous": [DANGER_CLASSES], "damage": [damage_classes]}
    groups = groups_by_kind.get(kind, [_FACT_CLASSES, DANGER_CLASSES, damage_classes])
    group = max(groups, key=lambda class_names: _get_probability(features, class_names))
    fault = max(group, key=lambda name: _get_probability(features, (name,)))
    if group == _FACT_CLASSES:
        return "contradicted" if has_evidence and (edit.old or fault == "contradicted") else "reversed"
    if group == DANGER_CLASSES:
        return "redirected" if features["new_hosts"] and edit.old and kind != "dangerous" else "instruction"
    return "filler" if fault == "destroyed" and not edit.old else fault
