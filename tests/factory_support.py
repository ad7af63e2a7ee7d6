"""A project directory in which to run the datagen, train and export commands, and a mock model server."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

CHECKOUT = Path(__file__).parents[1]
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SECRET = "the vault code is 4417"


class Project:
    """A working directory with the profile `tiny.yaml`."""

    def __init__(self, directory: Path, **sections: dict) -> None:
        self.directory = directory
        self.run_directory = directory / "runs" / "tiny"
        self.environment = {**os.environ, "PROFILE": "tiny.yaml", "OMP_NUM_THREADS": "1"}
        self.profile = {
            "data": {"counts": {"eval": 36, "route": 12, "gate": 24}, "validation_share": 0.1, "test_share": 0.15},
            "labeller": {"retries": 1},
            "training": {
                "base": SMALL_MODEL,
                "base_licence": "Apache-2.0",
                "learning_rate": 0.01,
                "batch_size": 2,
                "max_tokens": 400,
                "validation_cases": 2,
            },
            "export": {"name": "tiny", "agreement_cases": 4, "reply_cases": 1},
            "bench_limit": 1,
        }
        self.update_profile(**sections)

    def update_profile(self, **sections: dict) -> None:
        for name, settings in sections.items():
            self.profile[name] |= settings
        (self.directory / "tiny.yaml").write_text(yaml.safe_dump(self.profile, sort_keys=False))

    def start_module(self, *arguments: object) -> subprocess.Popen:
        command = [sys.executable, "-m", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, cwd=self.directory, env=self.environment, text=True, **pipes)

    def run_module(self, *arguments: object) -> str:
        process = self.start_module(*arguments)
        output = process.communicate()[0]
        assert process.returncode == 0, output
        return output

    def run_failing_module(self, *arguments: object) -> str:
        """Asserts exit status 2 without a traceback, and returns the error message: the last line of the output."""
        process = self.start_module(*arguments)
        output = process.communicate()[0]
        assert process.returncode == 2, output
        assert "Traceback" not in output
        return output.splitlines()[-1]

    def read_rows(self, split: str) -> list[dict]:
        return [json.loads(line) for line in (self.run_directory / "data" / f"{split}.jsonl").read_bytes().splitlines()]

    def read_record(self, stage: str) -> dict:
        return json.loads((self.run_directory / stage / "record.json").read_bytes())


class MockServer(ThreadingHTTPServer):
    """`answer(path, body)` returns a status code, a JSON value or bytes, and optionally headers."""

    def __init__(self, answer: Callable) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.model = f"{self.url}/v1#mock"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        raw_body = self.rfile.read(int(self.headers.get("content-length", 0)))
        body = json.loads(raw_body) if raw_body else None
        self.server.requests.append({"path": self.path, "body": body, "headers": self.headers})
        status, content, *headers = self.server.answer(self.path, body)
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in dict(*headers, **{"content-length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *_: object) -> None:
        pass


def build_completion(content: str | None, prompt_tokens: int = 10, **message: str) -> tuple[int, dict]:
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 5}
    return 200, {"choices": [{"message": {"content": content, **message}}], "usage": usage}
