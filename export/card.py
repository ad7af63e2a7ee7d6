"""Renders the model and dataset cards from a run's results. They contain no page text or private base name."""

from collections import Counter
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from bench.tables import format_markdown_table
from configs.run import Run, Stage, read_json
from datagen.dataset import read_split
from datagen.example import Example
from export.tables import format_benchmark_table, format_comparison_table
from pipeline.models.spec import parse_model
from pipeline.models.tasks import TASKS
from pipeline.storage.files import write_atomically

_TEMPLATE_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("export"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def write_model_card(run: Run, export_record: dict[str, Any]) -> Path:
    def has_current_results(stage: Stage) -> bool:
        return stage.record_file.exists() and stage.load_record()["export"] == export_record["inputs"]

    data_record = run.data.load_record()
    is_private = data_record["private"]
    base_model = run.profile.training.base
    answers_file = run.comparison.directory / "answers.csv"
    report_file = run.benchmark.directory / "report.json"
    text = _TEMPLATE_ENVIRONMENT.get_template("model_card.md.jinja").render(
        profile=run.profile,
        base_model=Path(base_model).name if Path(base_model).exists() else base_model,
        gguf_name=run.gguf_file.name,
        tasks=[task for name, task in TASKS.items() if name in run.profile.data.counts],
        data_record=data_record,
        labeller_name=data_record["labelling"] and parse_model(data_record["labelling"]["model"]).public_name,
        sources_table=None if is_private else _format_sources_table(read_split(run.data.directory, "train")),
        training_record=run.training.load_record(),
        agreement=export_record["agreement"],
        comparison_table=has_current_results(run.comparison) and format_comparison_table(pd.read_csv(answers_file)),
        benchmark_table=has_current_results(run.benchmark) and format_benchmark_table(read_json(report_file)),
    )
    card_file = run.export.directory / "README.md"
    write_atomically(card_file, text.encode())
    return card_file


def render_dataset_card(repo: str, splits: dict[str, list[Example]]) -> str:
    rows = [example for examples in splits.values() for example in examples]
    return _TEMPLATE_ENVIRONMENT.get_template("dataset_card.md.jinja").render(
        repo=repo,
        split_names=[name for name in splits if splits[name]],
        sources_table=rows and _format_sources_table(rows),
    )


def _format_sources_table(examples: list[Example]) -> str:
    row_counts = Counter((example.kb, example.licence) for example in examples)
    return format_markdown_table(
        ["Base", "Licence", "Rows"], [(*source, row_count) for source, row_count in sorted(row_counts.items())]
    )
