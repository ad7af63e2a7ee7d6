import os
import shutil
import subprocess
import sys

import pytest
from factory_support import CHECKOUT


@pytest.mark.parametrize(("gpu_memory_mib", "expected_profile"), [(24564, "qwen3-8b"), (8192, "cpu")])
def test_default_profile_is_selected_by_gpu_memory_and_reported(project, gpu_memory_mib, expected_profile):
    mock_nvidia_smi = project.directory / "nvidia-smi"
    mock_nvidia_smi.write_text(f"#!/bin/sh\necho {gpu_memory_mib}\n")
    mock_nvidia_smi.chmod(0o755)
    project.environment |= {"PROFILE": "", "PATH": f"{project.directory}:{os.environ['PATH']}"}
    assert f"Profile: {expected_profile} (found" in project.run_module("train", "--dry-run")


@pytest.mark.parametrize(
    ("settings", "expected_error"),
    [({"epocs": 2}, "training.epocs: unknown key"), ({"epochs": True}, "training.epochs"), ({"epochs": 0}, "than 0")],
)
def test_invalid_setting_is_named_in_the_error(project, settings, expected_error):
    project.update_profile(training=settings)
    assert expected_error in project.run_failing_module("datagen")


def test_invalid_input_fails_with_a_one_line_error(project):
    (project.directory / "empty").mkdir()
    assert "choose cpu, qwen3-8b, smoke" in project.run_failing_module("datagen", "--profile", "huge")
    assert "no such directory" in project.run_failing_module("datagen", "--kb", "absent")
    assert "no Markdown pages" in project.run_failing_module("datagen", "--kb", "empty")
    assert "run `make datagen`" in project.run_failing_module("train")
    assert "run `make train`" in project.run_failing_module("export")
    assert "user/name" in project.run_failing_module("export", "publish")
    project.update_profile(labeller={"required": True})
    assert "needs a labeller" in project.run_failing_module("datagen")


def test_make_dry_run_prints_the_qwen3_plan_without_a_gpu_or_server(project):
    shutil.copy(CHECKOUT / "factory.mk", project.directory / "Makefile")
    (project.directory / ".venv").mkdir()
    (project.directory / ".venv" / ".base").touch()
    variables = [f"BIN={os.path.dirname(sys.executable)}", "PROFILE=qwen3-8b", "DRY_RUN=1", "REPO=a/b", "KB=my notes"]
    command = ["make", "datagen", "train", "export", "bench", "publish", *variables]
    plan = subprocess.check_output(command, cwd=project.directory, text=True)
    assert "3000 eval, 2000 route, 2000 gate, 1200 placement examples from my notes" in plan
    assert "Qwen/Qwen3-8B, QLoRA (NF4)" in plan
    assert "bench run --model runs/qwen3-8b/export/peripheral-8b-Q4_K_M.gguf" in plan
    assert "does not upload to a/b" in plan
    assert not (project.directory / "runs").exists()
