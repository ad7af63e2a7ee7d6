"""Times each command on a copy of a base, through the command line, the Python API and MCP."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from random import Random
from typing import Any

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from bench.repository import create_temporary_base
from bench.speed import EXECUTABLE, generate_queries, measure_seconds
from pipeline.api.knowledge_base import KnowledgeBase
from pipeline.api.standalone import init
from pipeline.errors import PeripheralError

_REPETITION_COUNT = 3
# Long enough for file modification times to be trusted, as they are in a base that is not being edited.
_IDLE_SECONDS = 2.1


@dataclass(frozen=True)
class _Operation:
    """One command as invoked through each interface. `tool_arguments` is None if the command has no MCP tool."""

    command: list[str]
    call_api: Callable[[KnowledgeBase], object]
    tool_arguments: dict[str, Any] | None = None
    stdin: str = ""


def measure_timings(pages: Mapping[str, str]) -> dict[str, dict[str, float]]:
    """Median seconds per command and interface.

    The API and the server are warmed up. Each call has unique inputs, so that no model cache is hit.
    """
    durations: dict[str, dict[str, list[float]]] = {}
    with create_temporary_base(pages) as root:
        init(root)
        (source_directory := root.with_name("source")).mkdir()
        server = StdioServerParameters(command=EXECUTABLE, args=["mcp", "--kb", str(root)], env=dict(os.environ))
        with (
            KnowledgeBase(root, monitor=True) as base,
            start_blocking_portal() as portal,
            portal.wrap_async_context_manager(Client(server)) as client,
        ):
            base.add_source("source", source_directory, ["*.md"], "A")
            base.maintain()

            def call_mcp_tool(operation: _Operation) -> None:
                tool_name = f"peripheral_{operation.command[0]}"
                if portal.call(client.call_tool, tool_name, operation.tool_arguments).is_error:
                    raise PeripheralError(f"the MCP tool {tool_name} returned an error")

            runners: dict[str, Callable[[_Operation], object]] = {
                "command line": partial(_run_cli_command, root),
                "API": lambda operation: operation.call_api(base),
                "MCP": call_mcp_tool,
            }
            seeds, queries = count(time.time_ns() % 10**6), generate_queries(dict(pages))
            for interface, runner in [*runners.items()] * (_REPETITION_COUNT + 1):
                time.sleep(_IDLE_SECONDS)
                for name, operation in _generate_operations(root, pages, queries, next(seeds)):
                    if interface != "MCP" or operation.tool_arguments is not None:
                        seconds = measure_seconds(partial(runner, operation))
                        durations.setdefault(name, {}).setdefault(interface, []).append(seconds)
    return {
        name: {interface: statistics.median(samples[1:]) for interface, samples in by_interface.items()}
        for name, by_interface in durations.items()
    }


def _run_cli_command(root: Path, operation: _Operation) -> None:
    process = subprocess.run(
        [EXECUTABLE, *operation.command], cwd=root, input=operation.stdin, capture_output=True, text=True, check=False
    )
    if process.returncode > 1:
        raise PeripheralError(process.stderr)


def _generate_operations(
    root: Path, pages: Mapping[str, str], queries: list[str], seed: int
) -> Iterator[tuple[str, _Operation]]:
    page_path, query = Random(seed).choice(sorted(pages)), queries[seed % len(queries)]
    unplaced_text = f"Visitors leave parcels in locker {seed}."
    page_text = f"This page had review number {seed}."
    temporary_path = f"scratch-{seed}.md"
    moved_path = f"moved/{seed}.md"
    site_directory = str(root.with_name("site"))
    yield "query", _Operation(["query", query], lambda base: base.query(query), {"query": query})
    yield "read", _Operation(["read", page_path], lambda base: base.read(page_path), {"path": page_path})
    yield "graph", _Operation(["graph"], lambda base: base.graph(), {})
    yield "log", _Operation(["log"], lambda base: base.log())
    yield "lint", _Operation(["lint"], lambda base: base.lint())
    yield "publish", _Operation(["publish", site_directory], lambda base: base.publish(site_directory))
    with (root / page_path).open("a") as file:
        file.write(f"\n\nIt was last read on day {seed}.\n")
    yield "status, one edit", _Operation(["status"], lambda base: base.status(), {})
    yield "diff", _Operation(["diff"], lambda base: base.diff())
    yield "approve", _Operation(["approve", page_path], lambda base: base.approve(page_path))
    yield "forget", _Operation(["forget", page_path], lambda base: base.forget(page_path))
    tool_arguments = {"text": page_text, "path": temporary_path}
    command = ["write", "--path", temporary_path]
    yield "write", _Operation(command, lambda base: base.write(page_text, temporary_path), tool_arguments, page_text)
    tool_arguments = {"text": unplaced_text}
    yield "write, placed", _Operation(["write"], lambda base: base.write(unplaced_text), tool_arguments, unplaced_text)
    yield "move", _Operation(["move", temporary_path, moved_path], lambda base: base.move(temporary_path, moved_path))
    yield "remove", _Operation(["remove", moved_path], lambda base: base.remove(moved_path))
    yield "capture", _Operation(["capture"], lambda base: base.capture(unplaced_text), stdin=unplaced_text)
    yield "maintain, a few pages", _Operation(["maintain"], lambda base: base.maintain())
    (root.with_name("source") / "item.md").write_text(f"# Item\n\n{f'The store keeps {seed} crates of tea. ' * 8}\n")
    yield "ingest, one item", _Operation(["ingest"], lambda base: base.ingest())
    yield "audit", _Operation(["audit"], lambda base: base.audit())
