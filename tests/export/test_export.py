import json
import re
import shutil
from types import SimpleNamespace

import pandas as pd
import pytest
from factory_support import Project
from safetensors.torch import load_file

from configs.run import Run
from export import publish
from pipeline.errors import PeripheralError
from pipeline.models.huggingface import build_chat_format, load_tokenizer


@pytest.fixture
def qwen_copy(qwen, tmp_path):
    """A copy of the `qwen` project that a test may modify."""
    shutil.copytree(qwen.directory, tmp_path, dirs_exist_ok=True)
    return Project(tmp_path, training=qwen.profile["training"])


def list_staged_files(project):
    staging_directory = project.run_directory / "publish"
    return {
        file.relative_to(staging_directory).as_posix(): file for file in staging_directory.rglob("*") if file.is_file()
    }


def mark_data_private(project):
    record_file = project.run_directory / "data" / "record.json"
    record_file.write_text(json.dumps(project.read_record("data") | {"private": True}))


def test_export_merges_the_adapter_and_answers_each_task(qwen):
    export_directory = qwen.gguf_file.parent
    base_weights = load_file(qwen.directory / "qwen" / "model.safetensors")
    merged_weights = load_file(export_directory / "merged" / "model.safetensors")
    changed_tensors = {name for name in base_weights if not base_weights[name].equal(merged_weights[name])}
    assert changed_tensors == {name for name in base_weights if "layers.1." in name and "_proj" in name}
    assert all(tag in qwen.stage_outputs["export"] for tag in ("[EVAL] ", "[ROUTE] ", "[GATE] "))
    agreement = qwen.read_record("export")["agreement"]
    card = (export_directory / "README.md").read_text()
    assert f"on {agreement['same']} of {agreement['cases']} test cases" in card
    modelfile = (export_directory / "Modelfile").read_text()
    assert modelfile.startswith("FROM ./tiny-Q4_K_M.gguf")
    assert "{{ .Prompt }}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n{{ .Response }}" in modelfile
    assert "up to date" in qwen.run_module("export")


def test_exported_template_renders_the_training_prompt_even_with_thinking_enabled(qwen):
    base_tokenizer = load_tokenizer(str(qwen.directory / "qwen"))
    exported_tokenizer = load_tokenizer(str(qwen.gguf_file.parent / "merged"))
    assert not re.search("<think>|tool", exported_tokenizer.chat_template)
    for roles in (["user"], ["system", "user"], ["system", "user", "assistant", "user"]):
        messages = [{"role": role, "content": f"Text {index}"} for index, role in enumerate(roles)]
        options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": True}
        expected_prompt = build_chat_format(base_tokenizer).render_prompt(messages)
        assert exported_tokenizer.apply_chat_template(messages, **options) == expected_prompt


def test_model_card_includes_comparison_and_benchmark_results(qwen):
    table = qwen.run_module("export", "compare", "--save", "saved")
    answers = pd.read_csv(qwen.directory / "saved" / "answers.csv").query("asked == 'verdict' and task == 'eval'")
    assert len(answers) == 3 * sum(row["task"] == "eval" for row in qwen.read_rows("test"))
    accuracy_line = next(line for line in table.splitlines() if line.startswith("| eval accuracy"))
    quantized_answers = answers[answers["model"] == "quantised"]
    expected_accuracy = (quantized_answers["known"] == quantized_answers["given"]).mean()
    assert accuracy_line.split(" | ")[-1].startswith(f"{expected_accuracy:.1%}")
    assert "| gate | cases | 1 |" in qwen.run_module("export", "bench")
    card = (qwen.gguf_file.parent / "README.md").read_text()
    assert accuracy_line in card
    assert "| gate | cases | 1 |" in card


def test_stale_adapter_is_not_exported_or_published(qwen_copy, private_base):
    qwen_copy.run_module("datagen", "--kb", private_base)
    assert qwen_copy.read_record("data")["private"]
    assert "run `make train` first" in qwen_copy.run_failing_module("export")
    assert "run `make train` first" in qwen_copy.run_failing_module("export", "publish", "--repo", "a/b")


def test_publish_lists_staged_files_and_omits_excluded_licenses(qwen_copy):
    split_file = qwen_copy.run_directory / "data" / "train.jsonl"
    rows = qwen_copy.read_rows("train")
    rows[0]["licence"] = "CC-BY-NC-4.0"
    split_file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    output = qwen_copy.run_module("export", "publish", "--repo", "a/b")
    files = list_staged_files(qwen_copy)
    assert {"model/tiny-Q4_K_M.gguf", "model/Modelfile", "model/README.md", "dataset/benchmark/NOTICE"} <= set(files)
    assert all(name in output for name in files)
    assert "Nothing was uploaded" in output
    assert list(map(json.loads, files["dataset/data/train.jsonl"].read_bytes().splitlines())) == rows[1:]


@pytest.mark.parametrize("is_repo_private", [True, False])
def test_private_base_data_is_never_uploaded_to_a_public_repository(qwen_copy, monkeypatch, is_repo_private):
    created_repos, uploaded_directories = {}, []
    mock_hub = SimpleNamespace(
        create_repo=lambda repo, repo_type, private, exist_ok: created_repos.update({repo_type: private}),
        repo_info=lambda repo, repo_type: SimpleNamespace(private=is_repo_private),
        upload_folder=lambda repo_id, repo_type, folder_path: uploaded_directories.append(folder_path.name),
    )
    monkeypatch.setattr(publish, "HfApi", lambda: mock_hub)
    monkeypatch.setattr(publish, "get_token", lambda: "token")
    monkeypatch.chdir(qwen_copy.directory)
    mark_data_private(qwen_copy)
    if is_repo_private:
        publish.publish_run(Run("tiny.yaml"), "a/b", upload=True)
        assert (created_repos, uploaded_directories) == ({"model": True, "dataset": False}, ["model", "dataset"])
    else:
        with pytest.raises(PeripheralError, match="a/b is public"):
            publish.publish_run(Run("tiny.yaml"), "a/b", upload=True)
        assert not uploaded_directories
    files = list_staged_files(qwen_copy)
    assert not any(name.startswith("dataset/data") for name in files)
    cards = files["model/README.md"].read_text() + files["dataset/README.md"].read_text()
    assert qwen_copy.read_rows("train")[0]["kb"] not in cards
