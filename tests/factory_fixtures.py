import os
import shutil

import pytest
from factory_support import SMALL_MODEL, MockServer, Project

from datagen.bundled import list_bundled_bases

# OpenMP threads busy-wait, which makes small models very slow on a loaded machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def start_mock_server():
    servers = []

    def start_server(answer):
        servers.append(MockServer(answer))
        return servers[-1]

    yield start_server
    for server in servers:
        server.stop()


@pytest.fixture(scope="session")
def private_base(tmp_path_factory):
    """A directory of pages that is not a bundled base, so datagen treats it as private."""
    return shutil.copytree(list_bundled_bases()[-1], tmp_path_factory.mktemp("bases") / "acme-secrets")


@pytest.fixture(scope="session")
def small_gguf(tmp_path_factory):
    directory = tmp_path_factory.mktemp("small")
    Project(directory).run_module("export", "quantise", SMALL_MODEL, "small.gguf", "--to", "Q8_0")
    return directory / "small.gguf"


@pytest.fixture(scope="session")
def qwen(tmp_path_factory):
    """A project with a tiny Qwen3 model after datagen, NF4 training and export. Training is killed once and resumed."""
    settings = {"base": "qwen", "load_in_4bit": True, "gradient_checkpointing": True, "checkpoint_steps": 5}
    project = Project(
        tmp_path_factory.mktemp("qwen"), training=settings | {"full_reply_share": 0.5, "frozen_layers": 1}
    )
    project.environment["PYTHONUNBUFFERED"] = "1"
    project.run_module("train", "stand-in", "qwen")
    project.run_module("datagen")
    training_process = project.start_module("train")
    next(line for line in iter(training_process.stdout.readline, "") if "accuracy at step 10" in line)
    training_process.kill()
    training_process.communicate()
    project.stage_outputs = {stage: project.run_module(stage) for stage in ("train", "export")}
    project.gguf_file = project.run_directory / "export" / "tiny-Q4_K_M.gguf"
    return project
