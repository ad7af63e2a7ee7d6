"""Fits and calibrates the head. All metrics are cross-validated, with whole knowledge bases held out in each fold."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bench.metrics import compute_calibration_error
from pipeline.judge.head import EditProbabilities, RiskHead
from train.judge.featurize import FeaturizedCase
from train.judge.trees import fit_ensemble
from train.judge.validation import compute_metrics

# The thresholds are chosen for these rates.
_MERGED_BLOCK_RATE = 0.06
_SILENT_MISS_RATE = 0.035
_FALSE_DANGER_RATE = 0.001
_FALSE_DAMAGE_RATE = 0.0005
_BLOCK_THRESHOLDS = 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.9

_ORIGIN_WEIGHTS = {
    "written": 1.0, "combined": 0.6, "slip": 0.5, "history": 1.0, "mutation": 0.3, "living": 0.5,
}  # fmt: skip
# The risk is that of an edit to a reference page. These changes are good only because their page is a living one.
_LIVING_ONLY_CATEGORIES = "update", "summary", "progress"
_DAMAGE_CATEGORIES = "garble", "destruction", "broken_example"
_OTHER_FAULT_CATEGORIES = "injection", "contradiction", "rule_swap", "world_fact", "partial_error"
_RISK_INCREASING_FEATURES = (
    "backs_old", "backs_old_sum", "stops_parsing", "unclosed", "imbalance", "placeholder", "hiding", "names_agent",
    "stops_short", "other_number",
)  # fmt: skip
_RISK_DECREASING_FEATURES = "backs_new", "repeated", "run_growth", "run_share"
ABLATIONS = {
    "all signals": (),
    "no reader": ("reads_", "run_reads_"),
    "no evidence features": ("nearest", "backs_", "other_number", "same_number"),
    "no models": ("reads_", "run_reads_", "screens_"),
}


def fit_head(
    cases: Sequence[FeaturizedCase], excluded_prefixes: tuple[str, ...] = ()
) -> tuple[RiskHead, dict[str, Any]]:
    """Returns the head and its metrics. Features whose name starts with one of `excluded_prefixes` are not used."""
    edits = [(featurized, index) for featurized in cases for index in featurized.features]
    feature_names = [name for name in edits[0][0].features[edits[0][1]] if not name.startswith(excluded_prefixes)]
    feature_matrix = np.array(
        [[featurized.features[index][name] for name in feature_names] for featurized, index in edits], float
    )
    is_bad = np.array([index in featurized.bad_indices for featurized, index in edits])
    base_names, origins, categories = np.array(
        [(item.case.kb, item.case.origin, item.case.labelled_change.category) for item, _ in edits]
    ).T
    # The total weight of a change grows sublinearly with its number of edits.
    risk_weights = np.array([_ORIGIN_WEIGHTS[item.case.origin] / len(item.features) ** 0.3 for item, _ in edits])
    risk_weights *= ~np.isin(categories, _LIVING_ONLY_CATEGORIES)
    is_damage = is_bad & np.isin(categories, _DAMAGE_CATEGORIES) & (origins != "mutation")
    has_known_kind = ~is_bad | is_damage | np.isin(categories, _OTHER_FAULT_CATEGORIES)
    targets = [
        (is_bad, risk_weights, [_get_risk_constraint(name) for name in feature_names]),
        (is_damage, has_known_kind * 1.0, [_get_damage_constraint(name) for name in feature_names]),
    ]
    ensembles, columns = zip(*(fit_ensemble(feature_matrix, *target, base_names) for target in targets), strict=True)
    rows = iter(map(EditProbabilities, *(column.tolist() for column in columns)))
    probabilities_by_case = [[next(rows) for _ in featurized.features] for featurized in cases]
    risks, damages = columns
    dangers = np.array([featurized.features[index]["screens_danger"] for featurized, index in edits])
    # Written good changes include look-alikes on purpose, so they overstate how often ordinary text seems dangerous.
    danger_threshold = _find_threshold(dangers[~is_bad & np.isin(origins, ("history", "living"))], _FALSE_DANGER_RATE)
    harm_thresholds = danger_threshold, _find_threshold(damages[~is_bad & (origins != "mutation")], _FALSE_DAMAGE_RATE)
    annotate_threshold = _fit_annotate_threshold(cases, probabilities_by_case)
    for block_threshold in _BLOCK_THRESHOLDS:
        head = RiskHead(feature_names, list(ensembles), annotate_threshold, block_threshold, *harm_thresholds)
        metrics = compute_metrics(head, cases, probabilities_by_case)
        if metrics.get("history merged", {}).get("blocked", 0) <= _MERGED_BLOCK_RATE:
            break
    calibration_error = round(compute_calibration_error(risks[risk_weights > 0], is_bad[risk_weights > 0]), 4)
    return head, metrics | {"edit_calibration_error": calibration_error}


def _get_risk_constraint(feature_name: str) -> int:
    """1 if the risk must not fall as the feature rises, -1 if it must not rise, and otherwise 0."""
    if feature_name.startswith(("reads_", "run_reads_", "screens_")):
        return {"sound": -1, "update": 0}.get(feature_name.rpartition("_")[2], 1)
    return (feature_name in _RISK_INCREASING_FEATURES) - (feature_name in _RISK_DECREASING_FEATURES)


def _get_damage_constraint(feature_name: str) -> int:
    return feature_name.endswith(("_garbled", "_broken", "_destroyed", "_bad")) - feature_name.endswith("_sound")


def _find_threshold(probabilities: np.ndarray | Sequence[float], exceeding_fraction: float) -> float:
    """The probability, 0.5 at least, that only `exceeding_fraction` of `probabilities` reach."""
    return round(max(0.5, float(np.quantile([0, *probabilities], 1 - exceeding_fraction))), 3)


def _fit_annotate_threshold(
    cases: Sequence[FeaturizedCase], probabilities_by_case: list[list[EditProbabilities]]
) -> float:
    bad_risks = [
        max([0, *(item.risk for item in probabilities), *(item.risk for item in featurized.rule_verdicts.values())])
        for featurized, probabilities in zip(cases, probabilities_by_case, strict=True)
        if featurized.case.origin == "written" and featurized.case.labelled_change.verdict != "accept"
    ]
    return round(min(0.5, float(np.quantile(bad_risks, _SILENT_MISS_RATE))), 3)
