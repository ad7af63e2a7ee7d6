"""`make compare`: scores the base, the fine-tuned and the quantised model on the test split."""

import shutil
from pathlib import Path

import pandas as pd

from configs.run import Run, compute_fingerprint, write_json
from datagen.dataset import read_split, sample_per_task
from datagen.example import Example
from export.card import write_model_card
from export.predict import has_verdict, predict_full_replies, predict_verdict, predict_verdicts
from export.stage import TIMEOUT_SECONDS, require_export
from export.tables import format_comparison_table
from pipeline.errors import PeripheralError
from pipeline.models.gguf import GgufBackend
from pipeline.models.huggingface import HuggingFaceBackend
from pipeline.models.local import LocalBackend
from pipeline.models.spec import parse_model


def compare_models(run: Run) -> None:
    export_fingerprint = require_export(run)
    reply_case_count = run.profile.export.reply_cases
    input_fingerprint = compute_fingerprint(export_fingerprint, reply_case_count)
    answers_file = run.comparison.directory / "answers.csv"
    if not run.comparison.is_up_to_date(input_fingerprint):
        test_examples = read_split(run.data.directory, "test")
        models = (
            ("base", HuggingFaceBackend, run.profile.training.base),
            ("fine-tuned", HuggingFaceBackend, str(run.merged_directory)),
            ("quantised", GgufBackend, str(run.gguf_file)),
        )
        tables = [
            _predict_answers(name, backend_class(parse_model(model), TIMEOUT_SECONDS), test_examples, reply_case_count)
            for name, backend_class, model in models
        ]
        run.comparison.begin_writing()
        pd.concat(tables).to_csv(answers_file, index=False)
        run.comparison.write_record(input_fingerprint, [answers_file], export=export_fingerprint)
        write_model_card(run, run.export.load_record())
    print(format_comparison_table(pd.read_csv(answers_file)))


def save_results(run: Run, output_directory: Path) -> None:
    """Writes the files that the notebook reads. They contain page paths, but no page text."""
    if run.data.load_record()["private"]:
        raise PeripheralError(
            f"--save refused: the results contain page paths of a private base; they are in {run.comparison.directory}"
        )
    write_json(output_directory / "training.json", run.training.load_record())
    comparison_record = run.comparison.load_record() | {"counts": run.data.load_record()["counts"]}
    write_json(output_directory / "comparison.json", comparison_record)
    shutil.copy(run.comparison.directory / "answers.csv", output_directory)
    shutil.copy(run.training.directory / "loss.png", output_directory)
    print(f"Saved the results in {output_directory}")


def _predict_answers(
    model_name: str, backend: LocalBackend, examples: list[Example], reply_case_count: int
) -> pd.DataFrame:
    """Predicts every verdict, which is fast, and the full reply for `reply_case_count` examples per task.

    The two passes are separate, so that neither warms the cache for the other.
    """
    verdict_examples = sorted(filter(has_verdict, examples), key=lambda example: example.task)
    for example in verdict_examples[-1:]:
        predict_verdict(backend, example)  # Loads the weights before timing starts.
    verdicts = predict_verdicts(backend, verdict_examples, f"{model_name}: verdicts").assign(asked="verdict")
    reply_examples = sample_per_task(examples, reply_case_count)
    replies = predict_full_replies(backend, reply_examples, f"{model_name}: replies").assign(asked="reply")
    return pd.concat([verdicts, replies]).assign(model=model_name)
