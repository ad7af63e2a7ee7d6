"""`make publish`: stages the model and the redistributable data in a directory, and uploads them only on request."""

import shutil
from pathlib import Path

from huggingface_hub import HfApi, get_token
from huggingface_hub.utils import httpx  # type: ignore[attr-defined]

from bench.licences import is_exportable
from configs.run import Run
from datagen.dataset import SPLITS, read_split, write_split
from export.benchmark import run_bench_command
from export.card import render_dataset_card, write_model_card
from export.stage import require_export
from pipeline.errors import PeripheralError


def publish_run(run: Run, repo: str, upload: bool) -> None:
    require_export(run)
    staging_directory = run.directory / "publish"
    shutil.rmtree(staging_directory, ignore_errors=True)
    _stage_model(run, staging_directory / "model")
    excluded_row_count = _stage_data(run, repo, staging_directory / "dataset")
    for file in sorted(file for file in staging_directory.rglob("*") if file.is_file()):
        print(f"{file.stat().st_size:>14,}  {file.relative_to(staging_directory)}")
    # A model can reproduce its training data.
    is_model_private = excluded_row_count > 0
    if is_model_private:
        print(
            f"Left out {excluded_row_count} rows that are private or under an excluded licence; "
            "the model goes up as private"
        )
    if upload:
        _upload_to_hub(repo, staging_directory, is_model_private)
    else:
        print(f"Staged in {staging_directory}. Nothing was uploaded; UPLOAD=1 sends it to {repo}")


def _stage_model(run: Run, staging_directory: Path) -> None:
    staging_directory.mkdir(parents=True)
    (staging_directory / run.gguf_file.name).hardlink_to(run.gguf_file)
    for file in (write_model_card(run, run.export.load_record()), run.export.directory / "Modelfile"):
        shutil.copy(file, staging_directory)


def _stage_data(run: Run, repo: str, staging_directory: Path) -> int:
    """Returns the number of rows that are excluded because they are not redistributable."""
    is_private = run.data.load_record()["private"]
    splits = {name: read_split(run.data.directory, name) for name in SPLITS}
    public_splits = {
        name: [row for row in rows if not is_private and is_exportable(row.licence)] for name, rows in splits.items()
    }
    for name, rows in public_splits.items():
        if rows:
            write_split(staging_directory / "data", name, rows)
    staging_directory.mkdir(exist_ok=True)
    run_bench_command("split", str(staging_directory / "benchmark"))
    (staging_directory / "README.md").write_text(render_dataset_card(repo, public_splits), "utf-8")
    return sum(len(splits[name]) - len(public_splits[name]) for name in SPLITS)


def _upload_to_hub(repo: str, staging_directory: Path, is_model_private: bool) -> None:
    if not get_token():
        raise PeripheralError("--upload requires a Hugging Face token: run `hf auth login`, or set HF_TOKEN")
    hub = HfApi()
    try:
        for repo_type, is_private in (("model", is_model_private), ("dataset", False)):
            hub.create_repo(repo, repo_type=repo_type, private=is_private, exist_ok=True)
            if is_private and not hub.repo_info(repo, repo_type=repo_type).private:
                raise PeripheralError(f"{repo} is public, but the model's training data is not redistributable")
            hub.upload_folder(repo_id=repo, repo_type=repo_type, folder_path=staging_directory / repo_type)
            print(f"Uploaded the {repo_type} to {repo}")
    except httpx.HTTPError as error:
        raise PeripheralError(f"the upload to {repo} failed: {error}") from None
