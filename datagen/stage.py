"""`make datagen`: builds examples, splits them by page, checks them with a labeller, and writes the datasets."""

import sys
from pathlib import Path
from typing import Any

import pandas as pd

import pipeline
from configs.run import Run, compute_fingerprint
from datagen.balance import label_and_balance
from datagen.dataset import get_page_id, write_split
from datagen.example import Example
from datagen.examples import build_examples
from datagen.labeller import Labeller
from datagen.match import compute_match_rates, format_table
from datagen.pilot import run_pilot
from datagen.split import split_by_page
from pipeline.errors import PeripheralError
from pipeline.storage.files import compute_hash
from pipeline.storage.page_tree import PageDirectory


def generate_datasets(run: Run, kb_directories: list[Path], labeller: Labeller | None) -> None:
    profile = run.profile
    labeller_key = labeller and (labeller.settings.model, labeller.settings.thinking_tokens)
    fingerprint = compute_fingerprint(profile.seed, profile.data, labeller_key, _collect_inputs(kb_directories))
    if run.data.is_up_to_date(fingerprint):
        return
    splits = split_by_page(build_run_examples(run, kb_directories), profile.data, profile.seed)
    labeling_summary = None
    if labeller:
        splits["train"], labeling_summary = _label_train_split(run, kb_directories, splits, labeller)
    run.data.begin_writing()
    files = [write_split(run.data.directory, name, examples) for name, examples in splits.items()]
    counts = pd.DataFrame(
        {name: pd.Series([example.task for example in rows]).value_counts() for name, rows in splits.items()}
    )
    counts = counts.fillna(0).astype(int).sort_index()
    run.data.write_record(
        fingerprint, files, private=bool(kb_directories), counts=counts.to_dict(), labelling=labeling_summary
    )
    print(
        format_table(counts),
        f"Wrote {run.data.directory}" + ("" if labeller else " (known answers, no labeller)"),
        sep="\n",
    )


def build_run_examples(run: Run, kb_directories: list[Path], round_index: int = 0) -> list[Example]:
    print(f"Building examples from {', '.join(map(str, kb_directories)) or 'the bundled bases'}", file=sys.stderr)
    counts = {str(task): count for task, count in run.profile.data.counts.items()}
    return build_examples(kb_directories, counts, run.profile.seed + round_index)


def _label_train_split(
    run: Run, kb_directories: list[Path], splits: dict[str, list[Example]], labeller: Labeller
) -> tuple[list[Example], dict[str, Any]]:
    """Only the train split is filtered: removing the labeller's errors from a test set would inflate scores."""

    def build_extra_examples() -> list[Example]:
        held_out_pages = {get_page_id(example) for example in splits["validation"] + splits["test"]}
        examples_by_prompt = {
            row.prompt: row for round_index in (1, 2) for row in build_run_examples(run, kb_directories, round_index)
        }
        used_prompts = {example.prompt for examples in splits.values() for example in examples}
        return [
            row
            for prompt, row in examples_by_prompt.items()
            if prompt not in used_prompts and get_page_id(row) not in held_out_pages
        ]

    run_pilot(labeller, splits["train"])
    result = label_and_balance(labeller, splits["train"], build_extra_examples)
    if not result.rows:
        raise PeripheralError("the labeller agrees with no example, so the train split is empty")
    print(f"Match rate against the known answers\n{format_table(compute_match_rates(result.outcomes, 'task'))}\n")
    print(result.strata.to_string(index=False), end="\n\n")
    if missing_count := result.strata["short"].sum():
        print(f"Warning: the balance is {missing_count} rows short; see the last column above", file=sys.stderr)
    return result.rows, {
        "model": labeller.settings.model,
        "match": compute_match_rates(result.outcomes, "task")["match"].to_dict(),
        "balance": result.strata.to_dict("records"),
    }


def _collect_inputs(kb_directories: list[Path]) -> list[Any]:
    """Every input that the examples depend on: the pages, the prompts, and the generators with their bundled data."""
    package_files = [file for file in Path(__file__).parent.rglob("*") if "__pycache__" not in file.parts]
    files = sorted([*package_files, *Path(pipeline.__file__).parent.rglob("*.py")])
    bases = [(str(base.root), base.read_all_pages()) for base in map(PageDirectory, kb_directories)]
    return [bases, [compute_hash(file.read_bytes()) for file in files if file.is_file()]]
