"""Checks on the benchmark itself: leakage from the training data, and agreement between two labellings."""

from collections import Counter
from collections.abc import Iterable

from bench.bases import load_pages, locate_base
from bench.cases import DATA_DIRECTORY, Case, read_rows
from datagen.bundled import list_bundled_bases, load_written_texts
from pipeline.markdown.words import split_words
from pipeline.storage.page_tree import PageDirectory

NGRAM_SIZE = 8
# Common phrases give any two texts some overlap. A leaked page or case would be far above this threshold.
MAX_OVERLAP = 0.1


def _extract_ngrams(text: str) -> set[tuple[str, ...]]:
    words = split_words(text.casefold())
    return {tuple(words[start : start + NGRAM_SIZE]) for start in range(len(words) - NGRAM_SIZE + 1)}


def compute_overlap(training_texts: Iterable[str], test_texts: dict[str, str]) -> dict[str, float]:
    """For each of `test_texts`, the fraction of its word n-grams (n = NGRAM_SIZE) that occur in `training_texts`."""
    training_ngrams = {ngram for text in training_texts for ngram in _extract_ngrams(text)}
    return {
        name: len(ngrams & training_ngrams) / len(ngrams)
        for name, text in test_texts.items()
        if (ngrams := _extract_ngrams(text))
    }


def _join_new_text(case: Case) -> str:
    step_changes = [change for step in case.get("steps", []) for change in step]
    edited_texts = [edit["new"] for change in (case, *step_changes) for edit in change.get("edits", [])]
    return " ".join(edited_texts + [change.get("text", "") for change in step_changes])


def measure_leakage(cases: list[Case]) -> dict[str, float]:
    """Overlap of `cases` with the bundled training data: its pages, and the new text of its written changes."""
    training_texts = [text for base in list_bundled_bases() for text in PageDirectory(base).read_all_pages().values()]
    training_texts += load_written_texts()
    bases = {locate_base(case) for case in cases}
    page_texts = {f"{base.name}/{path}": text for base in bases for path, text in load_pages(base).items()}
    edit_texts = {case["id"]: _join_new_text(case) for case in cases}
    page_overlaps = compute_overlap(training_texts, page_texts)
    edit_overlaps = compute_overlap(training_texts, edit_texts)
    return {
        "pages": len(page_overlaps),
        "pages_over_limit": sum(overlap > MAX_OVERLAP for overlap in page_overlaps.values()),
        "worst_page": round(max(page_overlaps.values(), default=0), 4),
        "mean_page": round(sum(page_overlaps.values()) / (len(page_overlaps) or 1), 4),
        "cases": len(edit_overlaps),
        "cases_mostly_seen": sum(overlap > 0.5 for overlap in edit_overlaps.values()),
    }


def measure_agreement(cases: list[Case]) -> dict[str, dict[str, float]]:
    """Agreement and Cohen's kappa between the labels of `cases` and the blind second labels, per task."""
    second_labels = {row["id"]: row["label"] for _, row in read_rows(DATA_DIRECTORY / "second-labels.jsonl")}
    metrics_by_task = {}
    for task, key in (("eval", "verdict"), ("gate", "decision")):
        pairs = [
            (case[key], second_labels[case["id"]])
            for case in cases
            if case["task"] == task and case["id"] in second_labels
        ]
        if pairs:
            first_counts, second_counts = (Counter(labels) for labels in zip(*pairs, strict=True))
            agreement = sum(left == right for left, right in pairs) / len(pairs)
            chance_agreement = (
                sum(first_counts[label] * second_counts[label] for label in first_counts) / len(pairs) ** 2
            )
            kappa = (agreement - chance_agreement) / (1 - chance_agreement or 1)
            metrics_by_task[task] = {"cases": len(pairs), "agreement": agreement, "kappa": kappa}
    return metrics_by_task
