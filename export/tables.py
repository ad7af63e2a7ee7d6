"""Formats results as Markdown tables for the terminal, the docs and the model card."""

from typing import Any

import pandas as pd

from bench.metrics import compute_confidence_interval
from bench.tables import format_markdown_table
from datagen.dataset import UNREADABLE


def format_comparison_table(answers: pd.DataFrame) -> str:
    """A task that has a verdict is scored on every test case, and any other task on the cases with a full reply."""
    verdicts = answers[answers["asked"] == "verdict"]
    replies = answers[answers["asked"] == "reply"]
    scored_answers = pd.concat([verdicts, replies[~replies["task"].isin(verdicts["task"])]])
    models = list(answers["model"].unique())
    rows = []
    for task, task_answers in scored_answers.groupby("task"):
        cells = [_format_accuracy(task_answers[task_answers["model"] == model]) for model in models]
        majority_share = task_answers["known"].value_counts(normalize=True).max()
        majority_baseline = f"{majority_share:.1%}" if task in set(verdicts["task"]) else ""
        rows.append([f"{task} accuracy", len(task_answers) // len(models), majority_baseline, *cells])
    valid_reply_rates = (replies["given"] != UNREADABLE).groupby(replies["model"]).mean()
    cells = [f"{valid_reply_rates[model]:.1%}" for model in models]
    rows.append(["valid replies", len(replies) // len(models), "", *cells])
    paired_answers = verdicts.merge(replies, on=["model", "task", "id"], suffixes=("_verdict", "_reply"))
    if len(paired_answers):
        mean_seconds = paired_answers.groupby("model")[["seconds_verdict", "seconds_reply"]].mean().loc[models]
        cells = [
            f"{verdict_seconds:.2f} / {reply_seconds:.2f} ({reply_seconds / verdict_seconds:.1f}x)"
            for verdict_seconds, reply_seconds in mean_seconds.to_numpy()
        ]
        rows.append(["seconds: verdict alone / whole reply", len(paired_answers) // len(models), "", *cells])
    return format_markdown_table(["", "cases", "commonest answer", *models], rows)


def _format_accuracy(answers: pd.DataFrame) -> str:
    is_correct = answers["known"] == answers["given"]
    lower_bound, upper_bound = compute_confidence_interval(is_correct, answers["page"])
    return f"{is_correct.mean():.1%} ({100 * lower_bound:.0f} to {100 * upper_bound:.0f})"


def format_benchmark_table(report: dict[str, Any]) -> str:
    rows = [
        [task, metric, f"{value:.3f}" if isinstance(value, float) else value]
        for task, scores in report["tasks"].items()
        for metric, value in scores.items()
        if metric in ("cases", "accuracy", "rank1", "valid_replies")
    ]
    return format_markdown_table(["task", "measure", "value"], rows)
