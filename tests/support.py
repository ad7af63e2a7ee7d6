"""Shared test data and helpers: a temporary knowledge base, a scripted judge and a mock model server."""

import json
import os
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import anyio
from factory_support import MockServer, build_completion
from mcp import Client, StdioServerParameters

from pipeline import KnowledgeBase
from pipeline.judge.verdicts import ACCEPTED, EditVerdict, aggregate_verdicts
from pipeline.storage.paths import get_state_directory
from pipeline.systems.default import DefaultSystem
from pipeline.systems.heuristic import HeuristicSystem

EXECUTABLE = str(Path(sys.executable).with_name("peripheral"))
CHECKOUT = Path(__file__).parents[1]

PAGE = "ops/backups.md"
ORIGINAL_TEXT = """# Backups

A full backup of the orders database runs every night and is kept for 30 days.

## Restoring

1. Stop the application servers.
2. Copy the newest snapshot into the data directory.
3. Start the database and check the replication status.

## Owners

The storage team answers questions about backups.
"""
CORRUPTED_TEXT = ORIGINAL_TEXT.replace("the newest snapshot", "the nwzqst snvpqhxt")
# ScriptedSystem blocks this version of the page.
BLOCKED_TEXT = ORIGINAL_TEXT.replace("newest snapshot", "BAD snapshot")
PAGES = {
    PAGE: ORIGINAL_TEXT,
    "ops/network.md": "# Network\n\nThe metrics endpoint listens on port 9464.\n\nAll traffic is encrypted.\n",
    "cuisine/crêpes.md": "# Crêpes\n\nLaissez reposer la pâte une heure avant la cuisson.\n",
}


@cache
def get_default_system():
    return DefaultSystem()


class TemporaryBase:
    def __init__(self, root):
        root.mkdir(parents=True, exist_ok=True)
        self.root = root.resolve()

    def write_pages(self, pages):
        for path, text in pages.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_bytes(text if isinstance(text, bytes) else text.encode())

    def read_file(self, path):
        return (self.root / path).read_bytes().decode()

    def run_git(self, *arguments):
        git_options = ["-c", "user.name=Editor", "-c", "user.email=editor@example.com", "-c", "gc.auto=0"]
        return subprocess.run(
            ["git", "-C", self.root, *git_options, *arguments], check=True, capture_output=True, text=True
        ).stdout

    def commit_all(self, message="Update pages"):
        self.run_git("init", "-q")
        self.run_git("add", "-A")
        self.run_git("commit", "-q", "--allow-empty", "-m", message)

    def open_api(self, system=None):
        """Open the base through the Python API. The default `system` is cached, so its models load once."""
        return KnowledgeBase(self.root, system or get_default_system())

    def invoke_cli(self, *arguments, stdin=""):
        command = [EXECUTABLE, *map(str, arguments), "--kb", str(self.root)]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=300)

    def run_cli(self, *arguments, stdin=""):
        result = self.invoke_cli(*arguments, stdin=stdin)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def run_cli_json(self, *arguments):
        return json.loads(self.run_cli(*arguments, "--json"))


def run_module(module_name, *arguments, cwd):
    command = [sys.executable, "-m", module_name, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd)


def run_mcp_session(server, use_client):
    async def run_session():
        async with Client(server) as client:
            await use_client(client)

    anyio.run(run_session)


def build_stdio_parameters(*command):
    return StdioServerParameters(command=command[0], args=list(map(str, command[1:])), env=dict(os.environ))


def assert_one_line_error(result, *fragments):
    assert result.returncode not in (0, 1), result.stdout
    assert result.stderr.count("\n") == 1, result.stderr
    assert all(fragment in result.stderr for fragment in fragments), result.stderr


class ScriptedSystem(HeuristicSystem):
    """Blocks edits that contain "BAD", annotates edits that contain "MAYBE", and counts `evaluate` calls."""

    call_count = 0

    def evaluate(self, change, corpus):
        self.call_count += 1

        def judge_edit(edit):
            if edit.kind != "layout" and "BAD" in edit.new_text:
                return EditVerdict("block", "garbled", 1.0)
            if edit.kind != "layout" and "MAYBE" in edit.new_text:
                return EditVerdict("annotate", "changed", 0.3)
            return ACCEPTED

        return aggregate_verdicts(change, [judge_edit(edit) for edit in change.edits])


@contextmanager
def start_model_server(generate_reply):
    """Start an OpenAI-compatible server on loopback. `generate_reply` maps a prompt to the reply text.

    Yields the model URL and a list that receives the messages of each request.
    """
    prompts = []

    def handle_request(path, body):
        prompts.append(body["messages"])
        return build_completion(generate_reply(body["messages"][-1]["content"]), prompt_tokens=150)

    server = MockServer(handle_request)
    try:
        yield server.model, prompts
    finally:
        server.stop()


def accept_everything(prompt):
    """A mock model that accepts every edit, serves every page, and routes to the first and a nonexistent page."""
    if prompt.startswith("[EVAL]"):
        return json.dumps({"verdict": "accept", "reasoning": "Fine.", "corrected_content": None, "confidence": 0.9})
    if prompt.startswith("[GATE]"):
        return json.dumps({"gate_decision": "serve", "reasoning": "Fine.", "risk_level": "low", "confidence": 0.9})
    first_path = prompt.splitlines()[1].partition(": ")[0]
    return json.dumps({"selected_files": [first_path, "invented.md"], "reasoning": "First.", "confidence": 0.9})


HARBOUR = """# Harbour queue

Harbour is a job queue that stores each job in SQLite before it answers the caller. A worker takes a lease on a job
for 45 seconds and renews it while it runs. A job that fails five times moves to the dead letter table, where it stays
for 30 days. Operators can replay a dead job from the command line.
"""


def generate_queue_sources(count):
    """Generate `count` source files, each long enough to be ingested as a separate page."""
    return {f"queue-{index}.md": HARBOUR.replace("Harbour", f"Queue{index}") for index in range(count)}


def read_stored_bytes(base):
    home_directory = Path(os.environ["PERIPHERAL_HOME"])
    files = [file for directory in (base.root, home_directory) for file in directory.rglob("*") if file.is_file()]
    return b"".join(file.read_bytes() for file in files)


def read_ledger_texts(base):
    """The files of the state directory, and the ledger's decompressed texts."""
    state_directory = get_state_directory(base.root)
    with closing(sqlite3.connect(state_directory / "ledger.db")) as connection:
        texts = [zlib.decompress(content) for (content,) in connection.execute("SELECT content FROM texts")]
    return b"".join([*texts, *(file.read_bytes() for file in state_directory.iterdir())])


def get_decisions(kb):
    return {change.path: change.decision for change in kb.status().changes}


def dump_agent_responses(kb, path=PAGE):
    """The repr of the query, read, outline, status and log responses, which are visible to agents."""
    return repr(
        [kb.query("BAD snapshot backups").results, kb.read(path), kb.read(path, outline=True), kb.status(), kb.log()]
    )
