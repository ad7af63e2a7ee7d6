"""The commands that write, ingest and publish. Each one calls the API and formats the result."""

import os
import sys
from argparse import Namespace
from datetime import datetime
from functools import partial
from typing import Any

from pipeline.api.knowledge_base import KnowledgeBase
from pipeline.api.render import format_graph
from pipeline.cli.output import print_result
from pipeline.cli.page_paths import resolve_path_argument
from pipeline.errors import PeripheralError
from pipeline.results import Done, Held, Maintained, Run, Written

# The value to print with --json, the text to print without it, and the exit status.
CommandOutput = tuple[Any, str, int]

_MAX_INPUT_BYTES = 4_000_000


def execute_command(arguments: Namespace) -> int:
    with KnowledgeBase(arguments.kb, arguments.model) as base:
        value, text, exit_status = _call_api(base, arguments)
    print_result(arguments, value, text)
    return int(exit_status)


def _call_api(base: KnowledgeBase, arguments: Namespace) -> CommandOutput:
    resolve_path = partial(resolve_path_argument, base.root, arguments.kb)
    match arguments.command:
        case "graph":
            graph = base.graph(arguments.path and resolve_path(arguments.path), arguments.limit)
            return graph, format_graph(graph), 0
        case "forget":
            erased_count = base.forget(resolve_path(arguments.path))
            message = f"Erased {erased_count} old versions. Git's history, if any, still has its own."
            return {"erased": erased_count}, message, 0
        case "write":
            text = "" if arguments.field and sys.stdin.isatty() else _read_stdin()
            path = arguments.path and resolve_path(arguments.path)
            return _format_write_result(
                base.write(text, path, arguments.section, arguments.replace, arguments.source, arguments.field)
            )
        case "move":
            old_path = resolve_path(arguments.path)
            # If `path` was resolved against the working directory, `new_path` is resolved against it too.
            is_relative_to_cwd = old_path != arguments.path and old_path == os.path.abspath(arguments.path)
            new_path = os.path.abspath(arguments.new_path) if is_relative_to_cwd else arguments.new_path
            return _format_operation_result("Moved to", base.move(old_path, new_path))
        case "remove":
            return _format_operation_result("Removed", base.remove(resolve_path(arguments.path)))
        case "capture":
            return _format_operation_result("Captured in", base.capture(_read_stdin(), arguments.name, arguments.role))
        case "maintain":
            return _format_maintain_result(base.maintain(arguments.dry_run))
        case "source":
            return _execute_source_command(base, arguments)
        case "ingest":
            return _format_run(base.ingest(arguments.dry_run, arguments.writer, arguments.checker))
        case "audit":
            return _format_run(base.audit(arguments.source, arguments.checker))
        case "lint":
            problems = base.lint(list(map(resolve_path, arguments.paths)), arguments.strict)
            lines = [f"{problem.path}:{problem.line}: {problem.message} ({problem.rule})" for problem in problems]
            return {"problems": problems}, "\n".join(lines) or "No problems.", bool(problems)
        case "publish":
            output_directory = arguments.output_directory
            site = base.publish(output_directory, list(map(resolve_path, arguments.also)))
            lines = [f"Published {len(site.pages)} pages to {output_directory}, and removed {len(site.removed)}."]
            return site, "\n".join(lines + _format_exclusions("held back", site.held)), 0
    timer = base.schedule(None if arguments.remove else arguments.every, arguments.dry_run)
    if arguments.dry_run:
        commands = map(" ".join, timer.stop if arguments.remove else timer.start)
        file_listings = (f"# {file}\n{text}" for file, text in timer.files.items())
        return timer, "\n".join([*file_listings, *commands, timer.stdin]), 0
    summary = "no longer runs ingest" if arguments.remove else f"now runs ingest every {arguments.every} minutes"
    return timer, f"{timer.system} {summary}.", 0


def _read_stdin() -> str:
    content = sys.stdin.buffer.read(_MAX_INPUT_BYTES + 1)
    if len(content) > _MAX_INPUT_BYTES:
        raise PeripheralError(f"standard input is larger than {_MAX_INPUT_BYTES // 10**6} MB")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise PeripheralError("standard input is not UTF-8 text") from None


def _format_write_result(result: Written) -> CommandOutput:
    if result.reason:
        return result, f"{result.status.capitalize()}: {result.reason}".replace("`content`", "the page as it is now"), 1
    if result.status == "unchanged":
        return result, f"Unchanged: {result.path} has that already. With --path, only a word-for-word copy counts.", 0
    suffix = ", unverified" if result.decision == "annotate" else ""
    return result, f"Wrote {result.path} ({(result.action or 'field').replace('_', ' ')}{suffix}).", 0


def _format_operation_result(success_prefix: str, result: Done) -> CommandOutput:
    suffix = f"; rewrote the links in {len(result.relinked)} pages" if result.relinked else ""
    message = f"Refused: {result.reason}" if result.reason else f"{success_prefix} {result.path}{suffix}."
    return result, message, bool(result.reason)


def _format_maintain_result(result: Maintained) -> CommandOutput:
    if result.dry_run:
        lines = [f"Owed: {result.pages_read} pages to read, {result.questions} questions for a model."]
    else:
        lines = [f"Read {result.pages_read} pages; the base has {result.concepts} concepts."]
    lines += [f"{'to write' if result.dry_run else 'wrote':9} {path}" for path in result.written]
    lines += [f"{'to remove' if result.dry_run else 'removed':9} {path}" for path in result.removed]
    return result, "\n".join(lines + [f"skipped   {entry}" for entry in result.skipped]), 0


def _execute_source_command(base: KnowledgeBase, arguments: Namespace) -> CommandOutput:
    lines = []
    if arguments.action == "add":
        file_count = base.add_source(
            arguments.name, arguments.directory, arguments.include, arguments.tier, arguments.into
        )
        lines.append(f"{arguments.name} includes {file_count} files.")
    elif arguments.action == "remove":
        base.remove_source(arguments.name)
    sources = base.sources()
    lines += [
        f"{source.name}: {source.folder} {' '.join(source.include)}, tier {source.tier}, into {source.target}/"
        for source in sources
    ]
    serialized_sources = [vars(source) | {"folder": str(source.folder)} for source in sources]
    return {"sources": serialized_sources}, "\n".join(lines) or "No source is declared.", 0


def _format_run(run: Run) -> CommandOutput:
    lines = [f"{'wrote':11} {path}" for path in run.written] + [f"{'owed':11} {item}" for item in run.owed]
    lines += _format_exclusions("quarantined", run.quarantined) + _format_exclusions("skipped", run.skipped)
    lines += _format_exclusions("dropped" if run.kind == "ingest" else "unsupported", run.dropped)
    if run.status == "dry_run":
        lines.append(f"{len(run.owed)} items owed: about {run.tokens:,} tokens, at a cost of {run.cost:.2f}.")
    else:
        summary = f"{len(run.written)} pages written" if run.kind == "ingest" else f"{len(run.checked)} pages checked"
        lines.append(
            f"{run.status.capitalize()}: {summary}, {len(run.calls)} calls, {run.tokens:,} tokens, cost {run.cost:.2f}."
        )
    if run.note:
        lines.append(run.note)
    if run.resumes:
        lines.append(f"It can go on at {datetime.fromtimestamp(run.resumes):%Y-%m-%d %H:%M}.")
    return run, "\n".join(lines), 0


def _format_exclusions(label: str, exclusions: list[Held]) -> list[str]:
    return [f"{label:11} {exclusion.item}: {exclusion.cause}" for exclusion in exclusions]
