"""Loads a saved run and reports its metrics and tables."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from bench.cases import TASKS, read_rows
from bench.end_to_end import MODES
from bench.living import GUARDS
from bench.metrics import compute_confidence_interval, compute_task_metrics, select_scored_rows
from bench.run import PREDICTIONS_FILE, RUN_FILE
from pipeline.errors import PeripheralError

_MODES_BY_TASK: dict[str, tuple[str, ...]] = {"pipeline": MODES, "living": GUARDS}


@dataclass(frozen=True)
class SavedRun:
    metadata: dict[str, Any]
    rows: pd.DataFrame

    @classmethod
    def load(cls, run_directory: Path) -> SavedRun:
        run_file = run_directory / RUN_FILE
        metadata = json.loads(run_file.read_bytes()) if run_file.is_file() else {}
        if not metadata.get("finished"):
            raise PeripheralError(f"{run_directory} contains no finished run")
        return cls(metadata, pd.DataFrame([row for _, row in read_rows(run_directory / PREDICTIONS_FILE)]))

    def compute_metrics(self) -> dict[str, dict[str, float]]:
        return {
            task: compute_task_metrics(task, task_rows)
            for task in TASKS
            if len(task_rows := self.rows[self.rows["task"] == task])
        }

    def compute_accuracy_by(self, column: str) -> pd.DataFrame:
        """Accuracy for each task and each value of `column`."""
        rows = self.rows if column == "category" else select_scored_rows(self.rows)
        table = [
            (
                *key,
                group["id"].nunique(),
                group["right"].mean(),
                *compute_confidence_interval(group["right"], group["page"]),
            )
            for key, group in rows.groupby(["task", column])
        ]
        return pd.DataFrame(table, columns=["task", column, "cases", "accuracy", "low", "high"]).round(3)

    def to_json(self) -> dict[str, Any]:
        breakdowns = {
            "bases": self.compute_accuracy_by("kb").to_dict("records"),
            "categories": self.compute_accuracy_by("category").to_dict("records"),
        }
        return {"tasks": self.compute_metrics(), **breakdowns, "run": self.metadata}

    def format_text(self) -> str:
        metrics_by_task = self.compute_metrics()
        metric_lines = [
            f"{task:9}  {name:28} {value:g}"
            for task, metrics in metrics_by_task.items()
            for name, value in metrics.items()
            if not name.startswith(_MODES_BY_TASK.get(task, ()))
        ]
        tables = [
            self.compute_accuracy_by("category"),
            self.compute_accuracy_by("kb"),
            *(self.build_modes_table(task) for task in _MODES_BY_TASK if task in metrics_by_task),
        ]
        return "\n\n".join([*(table.to_string(index=False) for table in tables), "\n".join(metric_lines)])

    def build_modes_table(self, task: str) -> pd.DataFrame:
        """One row for each mode that `task` compares."""
        metrics = self.compute_metrics()[task]
        rows = [
            {"mode": mode}
            | {name.removeprefix(f"{mode}_"): value for name, value in metrics.items() if name.startswith(mode)}
            for mode in _MODES_BY_TASK[task]
        ]
        return pd.DataFrame(rows).round(2).round({"tokens": 0})


def compare_runs(first: SavedRun, second: SavedRun) -> pd.DataFrame:
    """Paired accuracy on the cases in both runs. A difference is significant if its interval excludes zero."""
    means = (select_scored_rows(run.rows).groupby(["task", "id", "page"])["right"].mean() for run in (first, second))
    paired = pd.DataFrame(dict(zip(("first", "second"), means, strict=True))).dropna().reset_index()
    if paired.empty:
        raise PeripheralError("the two runs have no case in common")
    paired["difference"] = paired["second"] - paired["first"]
    table = [
        (
            task,
            len(group),
            *group[["first", "second", "difference"]].mean(),
            *compute_confidence_interval(group["difference"], group["page"]),
        )
        for task, group in paired.groupby("task")
    ]
    return pd.DataFrame(table, columns=["task", "cases", "first", "second", "difference", "low", "high"]).round(3)
