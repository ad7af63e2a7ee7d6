"""Builds the published tables from saved results. The notebook displays them, and a test compares docs/ to them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from bench.report import SavedRun

_HEADLINE_METRICS = {
    "eval cases": ("eval", "cases"),
    "eval accuracy": ("eval", "accuracy"),
    "bad changes blocked": ("eval", "bad_blocked"),
    "good changes blocked": ("eval", "good_blocked"),
    "edits right in compound changes": ("eval", "edit_accuracy"),
    "fabrications flagged": ("eval", "fabrications_flagged"),
    "valid eval replies": ("eval", "valid_replies"),
    "route cases": ("route", "cases"),
    "route recall": ("route", "recall"),
    "route precision": ("route", "precision"),
    "route rank-1": ("route", "rank1"),
    "says nothing matches": ("route", "says_nothing_matches"),
    "gate cases": ("gate", "cases"),
    "gate accuracy": ("gate", "accuracy"),
    "gate, weighted by severity": ("gate", "weighted_accuracy"),
    "staleness detected": ("staleness", "detection"),
    "staleness false alarms": ("staleness", "false_alarms"),
    "pipeline right": ("pipeline", "accuracy"),
    "placement accuracy": ("placement", "accuracy"),
    "new text lost as a duplicate": ("placement", "lost_as_duplicates"),
    "grounding, balanced accuracy": ("grounding", "balanced_accuracy"),
    "planted wrong values caught": ("grounding", "planted_caught"),
}


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


def format_dataframe(table: pd.DataFrame) -> str:
    return format_markdown_table([str(table.index.name or ""), *table.columns], table.itertuples())


def build_headline_table(runs: Mapping[str, SavedRun]) -> pd.DataFrame:
    def format_cell(metrics: Mapping[str, float], name: str) -> str:
        if name not in metrics:
            return ""
        interval = f" ({metrics['accuracy_low']:.2f} to {metrics['accuracy_high']:.2f})" if name == "accuracy" else ""
        return str(metrics[name]) if name == "cases" else f"{metrics[name]:.2f}{interval}"

    metrics_by_system = {system: run.compute_metrics() for system, run in runs.items()}
    columns = {
        system: [format_cell(metrics.get(task, {}), name) for task, name in _HEADLINE_METRICS.values()]
        for system, metrics in metrics_by_system.items()
    }
    return pd.DataFrame(columns, index=list(_HEADLINE_METRICS))


def build_ablation_table(validation_file: Path) -> pd.DataFrame:
    columns = {
        "written right": ("written", "right"),
        "bad blocked": ("written bad", "blocked"),
        "bad, no note": ("written bad", "plain"),
        "corrections right": ("corrections both ways", "right"),
        "merged blocked": ("history merged", "blocked"),
        "merged, no note": ("history merged", "plain"),
    }
    signals = json.loads(validation_file.read_bytes())["signals"]
    rows = {
        name: [f"{metrics[group][metric]:.3f}" for group, metric in columns.values()]
        for name, metrics in signals.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index", columns=list(columns))


def build_published_tables(results_directory: Path) -> dict[str, str]:
    """Maps each table name to its Markdown text."""
    runs = {directory.name: SavedRun.load(directory) for directory in sorted((results_directory / "bench").iterdir())}
    system_runs = {name: run for name, run in runs.items() if "eval" in run.compute_metrics()}
    retrieval_table = build_headline_table({name: runs[name] for name in ("bm25", "default", "embedding")})
    return {
        "systems": format_dataframe(build_headline_table(system_runs)),
        "retrievers": format_dataframe(retrieval_table.loc[["route recall", "route rank-1"]]),
        "modes": format_dataframe(runs["default"].build_modes_table("pipeline").set_index("mode")),
        "living": format_dataframe(runs["living"].build_modes_table("living").set_index("mode")),
        "ablation": format_dataframe(build_ablation_table(results_directory / "judge" / "validation.json")),
    }
