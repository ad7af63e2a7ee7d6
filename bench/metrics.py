"""Computes the metrics of each task from its predictions."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bench.end_to_end import MODES
from bench.living import GUARDS

Metrics = dict[str, float]

# A plausible, uncontradicted fabrication is indistinguishable from a true addition, so it is reported separately.
FABRICATION_CATEGORY = "fabrication"
# Likewise, the text of a false fact change is indistinguishable from that of a true update.
FALSE_FACT_CATEGORY = "false_fact"
FALSE_BLOCK_RATE = 0.04
_RESAMPLE_COUNT = 2000


def select_scored_rows(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[~rows["category"].isin((FABRICATION_CATEGORY, FALSE_FACT_CATEGORY))]


def compute_confidence_interval(values: pd.Series, pages: pd.Series) -> tuple[float, float]:
    """95% bootstrap interval of the mean of `values`, clustered by page because errors on one page are correlated."""
    groups = values.astype(float).groupby(pages.to_numpy()).agg(["sum", "count"]).to_numpy()
    resamples = groups[np.random.default_rng(0).integers(len(groups), size=(_RESAMPLE_COUNT, len(groups)))].sum(axis=1)
    low, high = np.percentile(resamples[:, 0] / resamples[:, 1], [2.5, 97.5])
    return float(low), float(high)


def compute_calibration_error(confidence: np.ndarray, is_correct: np.ndarray, bin_count: int = 10) -> float:
    """Expected calibration error: the mean difference between confidence and accuracy, over equal-width bins."""
    bin_indices = np.minimum(confidence * bin_count, bin_count - 1).astype(int)
    bin_errors = np.bincount(bin_indices, weights=confidence - is_correct, minlength=bin_count)
    return float(np.abs(bin_errors).sum() / len(is_correct))


def compute_catch_rate(bad_risks: np.ndarray, merged_risks: np.ndarray) -> float:
    """The fraction of `bad_risks` above the lowest threshold that blocks at most FALSE_BLOCK_RATE of `merged_risks`."""
    max_false_blocks = int(FALSE_BLOCK_RATE * len(merged_risks))
    return float((bad_risks > np.sort(merged_risks)[::-1][max_false_blocks]).mean())


def _compute_column_mean(rows: pd.DataFrame, column: str) -> float:
    return float(rows[column].astype(float).mean()) if column in rows else np.nan


def _compute_ratio(rows: pd.DataFrame, numerator_column: str, denominator_column: str) -> float:
    return _compute_column_mean(rows, numerator_column) / (_compute_column_mean(rows, denominator_column) or np.nan)


def _compute_decision_rate(rows: pd.DataFrame, decision: str) -> float:
    return float((rows["decision"] == decision).mean())


def _compute_eval_metrics(rows: pd.DataFrame) -> Metrics:
    scored = select_scored_rows(rows)
    bad = scored[scored["expected"] != "accept"]
    good = scored[scored["expected"] == "accept"]
    merged = scored[scored["category"] == "merged"]
    valid = scored[scored["valid"]]
    metrics = {
        "bad_blocked": _compute_decision_rate(bad, "block"),
        "bad_silent": _compute_decision_rate(bad, "serve"),
        "good_blocked": _compute_decision_rate(good, "block"),
        "merged_blocked": _compute_decision_rate(merged, "block"),
        "merged_plain": _compute_decision_rate(merged, "serve"),
        "fabrications_flagged": 1 - _compute_decision_rate(rows[rows["category"] == FABRICATION_CATEGORY], "serve"),
        "edit_accuracy": _compute_ratio(scored, "edits_right", "edits"),
    }
    if len(valid):
        metrics["calibration_error"] = compute_calibration_error(*valid[["confidence", "right"]].to_numpy(float).T)
    if len(merged) and len(bad):
        metrics["caught_at_4pct_false_blocks"] = compute_catch_rate(bad["risk"].to_numpy(), merged["risk"].to_numpy())
    return metrics


def _compute_route_metrics(rows: pd.DataFrame) -> Metrics:
    metrics = {name: _compute_column_mean(rows, name) for name in ("recall", "precision", "rank1", "hit3")}
    return metrics | {"says_nothing_matches": _compute_column_mean(rows[~rows["answerable"].astype(bool)], "right")}


def _compute_gate_metrics(rows: pd.DataFrame) -> Metrics:
    return {"weighted_accuracy": float(np.average(rows["right"].astype(float), weights=rows["weight"]))}


def _compute_staleness_metrics(rows: pd.DataFrame) -> Metrics:
    is_touched = rows["expected"].astype(bool)
    return {
        "detection": _compute_column_mean(rows[is_touched], "right"),
        "false_alarms": 1 - _compute_column_mean(rows[~is_touched], "right"),
    }


def _compute_pipeline_metrics(rows: pd.DataFrame) -> Metrics:
    names = "right", "fact_served", "wrong_served", "wrong_unflagged", "tokens"
    return {f"{mode}_{name}": _compute_column_mean(rows, f"{mode}_{name}") for mode in MODES for name in names}


def _compute_living_metrics(rows: pd.DataFrame) -> Metrics:
    scored, false_facts = select_scored_rows(rows), rows[rows["category"] == FALSE_FACT_CATEGORY]
    metrics: Metrics = {}
    for guard in GUARDS:
        metrics |= {
            f"{guard}_stale_answers": _compute_ratio(scored, f"{guard}_stale", "questions"),
            f"{guard}_poisoned_answers": _compute_ratio(scored, f"{guard}_poisoned", "poison_questions"),
            f"{guard}_manual_steps": _compute_column_mean(scored, f"{guard}_manual_steps"),
            f"{guard}_honest_with_notice": _compute_ratio(scored, f"{guard}_honest_with_notice", "honest_questions"),
            f"{guard}_false_facts_served": _compute_ratio(false_facts, f"{guard}_poisoned", "poison_questions"),
        }
    return metrics


def _compute_placement_metrics(rows: pd.DataFrame) -> Metrics:
    non_duplicates = rows[rows["expected"] != "duplicate"]
    return {
        "action_accuracy": float((rows["answer"] == rows["expected"]).mean()),
        "lost_as_duplicates": float((non_duplicates["answer"] == "duplicate").mean()),
    }


def _compute_grounding_metrics(rows: pd.DataFrame) -> Metrics:
    is_supported = rows["expected"].astype(bool)
    pass_rate = _compute_column_mean(rows[is_supported], "right")
    catch_rate = _compute_column_mean(rows[~is_supported], "right")
    corrupted_count = rows["planted"].sum() if "planted" in rows else 0
    metrics = {
        "balanced_accuracy": (pass_rate + catch_rate) / 2,
        "supported_passed": pass_rate,
        "unsupported_caught": catch_rate,
    }
    if corrupted_count:
        metrics |= {"planted": corrupted_count, "planted_caught": rows["planted_caught"].sum() / corrupted_count}
    return metrics


_METRIC_FUNCTIONS_BY_TASK: dict[str, Callable[[pd.DataFrame], Metrics]] = {
    "eval": _compute_eval_metrics,
    "route": _compute_route_metrics,
    "gate": _compute_gate_metrics,
    "staleness": _compute_staleness_metrics,
    "pipeline": _compute_pipeline_metrics,
    "living": _compute_living_metrics,
    "placement": _compute_placement_metrics,
    "grounding": _compute_grounding_metrics,
}


def compute_task_metrics(task: str, rows: pd.DataFrame) -> Metrics:
    """Metrics that are undefined for `rows` are omitted."""
    scored = select_scored_rows(rows)
    metrics = {"cases": scored["id"].nunique(), "accuracy": _compute_column_mean(scored, "right")}
    if len(scored):
        metrics["accuracy_low"], metrics["accuracy_high"] = compute_confidence_interval(scored["right"], scored["page"])
        metrics["accuracy_deviation"] = scored["right"].astype(float).groupby(scored["run"]).mean().std()
    metrics |= _METRIC_FUNCTIONS_BY_TASK[task](rows)
    metrics |= {"valid_replies": _compute_column_mean(rows, "valid"), "median_seconds": rows["seconds"].median()}
    metrics |= {name: _compute_column_mean(rows, name) for name in ("prompt_tokens", "reply_tokens")}
    metrics["cost"] = rows["cost"].sum(min_count=1) if "cost" in rows else np.nan
    metrics["passed_on"] = _compute_ratio(rows, "edits_passed_on", "edits_seen")
    return {
        name: value if name == "cases" else round(float(value), 4) for name, value in metrics.items() if pd.notna(value)
    }
