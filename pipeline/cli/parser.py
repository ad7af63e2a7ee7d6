"""The argument parser of the `peripheral` command."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

from pipeline.cli.arguments import CommandParser, parse_positive_int

CommandFactory = Callable[..., argparse.ArgumentParser]


def build_parser() -> CommandParser:
    parser = CommandParser(prog="peripheral", description="A trust layer between agents and a directory of Markdown.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, summary: str, module: str, subparsers: Any = commands) -> argparse.ArgumentParser:
        command: argparse.ArgumentParser = subparsers.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        command.set_defaults(module=module)
        command.add_argument(
            "--kb", default=".", metavar="DIR", help="the base (default: the one that contains the working directory)"
        )
        command.add_argument("--json", action="store_true", help="print JSON")
        command.add_argument(
            "--model",
            metavar="M",
            help="default, heuristic, FILE.gguf, a Hugging Face name or directory, URL#NAME, or anthropic:NAME",
        )
        return command

    _add_read_commands(partial(add_command, module="reading"))
    _add_review_commands(partial(add_command, module="reviewing"))
    _add_write_commands(partial(add_command, module="writing"))
    source = commands.add_parser("source", help="declare the directories that ingest reads")
    source_actions = source.add_subparsers(dest="action", required=True)
    _add_source_commands(partial(add_command, module="writing", subparsers=source_actions))
    _add_ingest_commands(partial(add_command, module="writing"))
    # This command has no --kb, because a timer lacks the environment variables that locate the state directory.
    scheduled_run = commands.add_parser("scheduled-run", help="run ingest and audit if they are due, as the timer does")
    scheduled_run.add_argument("state_directory", metavar="STATE", help="the state directory that init printed")
    scheduled_run.set_defaults(module="scheduled_run")
    mcp = add_command("mcp", "serve the base to an agent over MCP, on standard input and output", module="mcp")
    mcp.add_argument("--port", type=_parse_port, metavar="N", help="serve streamable HTTP on 127.0.0.1:N/mcp instead")
    mcp.add_argument("--read-only", action="store_true", help="omit the peripheral_write tool")
    ui = add_command("ui", "serve a web UI for changes, pages and runs, on 127.0.0.1 only", module="ui")
    ui.add_argument("--port", type=_parse_port, metavar="N", help="default: any free port")
    return parser


def _add_read_commands(add_command: CommandFactory) -> None:
    init = add_command("init", "trust the current text of all pages, and index them", module="standalone")
    init.add_argument("--from", dest="moved_from", metavar="OLD", help="reuse the state of a base moved here from OLD")

    query = add_command("query", "answer a question with gated passages")
    query.add_argument("text")
    query.add_argument("--budget", type=parse_positive_int, metavar="TOKENS", help="default: 2000")
    query.add_argument("--as-of", metavar="DATE", help="search what was served on DATE, such as 2027-01-31")

    read = add_command("read", "print one page, gated")
    read.add_argument("path")
    read.add_argument("--section", metavar="HEADING", help="print only this section")
    read.add_argument("--outline", action="store_true", help="print only the headings")
    read.add_argument("--version", metavar="V", help="print what was served for version V from the log")

    route = add_command("route", "rank the pages for a question")
    route.add_argument("text", help="a question, or - to read one question per line from standard input")
    add_command("status", "judge pending changes, and list the pages that are annotated, withheld or out of date")
    add_command("conflicts", "list the statements that contradict each other, most certain first")

    log = add_command("log", "print the change log, newest first")
    log.add_argument("path", nargs="?")
    log.add_argument("--limit", type=parse_positive_int, default=50, metavar="N", help="default: 50")

    check = add_command(
        "check", "judge a git range without init, and exit 1 if an edit would be withheld", module="standalone"
    )
    check.add_argument("revisions", nargs="?", metavar="REV..REV", help="default: HEAD against the working tree")
    check.add_argument("--staged", action="store_true", help="judge the staged changes instead of the working tree")


def _add_review_commands(add_command: CommandFactory) -> None:
    diff = add_command("diff", "print the withheld, unverified and proposed edits for human review")
    diff.add_argument("path", nargs="?")

    approve = add_command("approve", "trust the current text of a page, and apply its proposals")
    _add_target_arguments(approve, "approve every page with withheld, unverified or proposed edits")
    reject = add_command("reject", "return a page to its trusted text and drop its proposals, or delete a new page")
    reject.add_argument("path")
    for command in (approve, reject):
        command.add_argument("--edit", metavar="ID", help="only the edit or proposal with this ID, as shown by diff")
        command.add_argument("--version", metavar="V", help="only if the page is still version V, as shown by diff")

    restore = add_command("restore", "revert the withheld edits in a file, and keep the other edits")
    _add_target_arguments(restore, "restore every file with withheld edits")
    restore.add_argument("--version", metavar="V", help="restore version V from the log instead")

    undo = add_command("undo", "reverse the last approve, reject or restore; repeat it to go further back")
    undo.add_argument("path", nargs="?", help="reverse the last action on this page instead")


def _add_target_arguments(command: argparse.ArgumentParser, all_help: str) -> None:
    target_group = command.add_mutually_exclusive_group(required=True)
    target_group.add_argument("path", nargs="?")
    target_group.add_argument("--all", action="store_true", help=all_help)


def _add_write_commands(add_command: CommandFactory) -> None:
    write = add_command("write", "add standard input to the base, if it passes the judge and the gates")
    write.add_argument("--path", metavar="P", help="the target page (default: selected automatically)")
    write.add_argument("--section", metavar="HEADING", help="such as Linux or 'Setup > Linux'; created if missing")
    write.add_argument("--replace", metavar="HASH", help="replace the section or page that was read with this hash")
    write.add_argument("--source", action="append", default=[], metavar="S", help="a page, NAME:FILE or a URL")
    write.add_argument(
        "--field", type=_parse_field, action=_StoreOnceAction, metavar="K=V", help="set one front matter field"
    )

    move = add_command("move", "move a page, and update the links to it")
    move.add_argument("path")
    move.add_argument("new_path", help="the new path in the base")
    add_command("remove", "delete a page; restore recovers it").add_argument("path")
    add_command("forget", "permanently erase the old versions of a page").add_argument("path")

    capture = add_command("capture", "append standard input to a transcript")
    capture.add_argument("name", nargs="?", help="the conversation name (default: today's date)")
    capture.add_argument("--role", metavar="ROLE", help="the speaker")

    maintain = add_command("maintain", "extract summaries and concepts, and maintain a page for each defined concept")
    maintain.add_argument("--dry-run", action="store_true", help="count the pending work without loading a model")

    graph = add_command("graph", "print the links, the orphan pages and the referenced pages that are missing")
    graph.add_argument("path", nargs="?", help="print only the neighbors of this page")
    graph.add_argument("--limit", type=parse_positive_int, metavar="N", help="print at most N entries per list")


def _add_source_commands(add_command: CommandFactory) -> None:
    add = add_command("add", "declare a source, or replace its declaration")
    add.add_argument("name")
    add.add_argument("directory", metavar="DIR")
    add.add_argument("--include", required=True, action="append", metavar="GLOB", help="such as 'docs/**/*.md'")
    add.add_argument("--tier", type=str.upper, choices=["A", "B", "C"], default="C", help="default: C, never published")
    add.add_argument(
        "--into", metavar="DIR", help="the only directory of the base that the source writes to (default: its name)"
    )
    add_command("list", "list the sources")
    add_command("remove", "stop reading a source, and keep its pages").add_argument("name")


def _add_ingest_commands(add_command: CommandFactory) -> None:
    ingest = add_command("ingest", "convert changed source files into checked, committed pages")
    ingest.add_argument("--dry-run", action="store_true", help="list the pending items and their estimated cost")
    ingest.add_argument("--writer", metavar="M", help="the writer model (default: extract sentences from the source)")
    audit = add_command("audit", "recheck every page of one source")
    audit.add_argument("source", nargs="?", help="default: the least recently audited source")
    for command in (ingest, audit):
        command.add_argument("--checker", metavar="M", help="the checker model (default: the embedded model)")

    lint = add_command("lint", "check pages against the lint rules, and exit 1 on a violation")
    lint.add_argument("paths", nargs="*", metavar="PATH")
    lint.add_argument("--strict", action="store_true", help="apply the style rules to all pages, not only derived ones")

    publish = add_command("publish", "write the trusted tier A pages to a directory")
    publish.add_argument("output_directory", metavar="DIR")
    publish.add_argument(
        "--also", action="append", default=[], metavar="PATH", help="also publish the tier B content of this page"
    )

    schedule = add_command("schedule", "install a system timer that runs ingest and audit")
    schedule.add_argument("--every", type=parse_positive_int, default=60, metavar="MINUTES", help="default: 60")
    schedule.add_argument("--remove", action="store_true", help="uninstall the timer")
    schedule.add_argument("--dry-run", action="store_true", help="only print the timer's files and commands")


class _StoreOnceAction(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, value: Any, *_: Any) -> None:
        if getattr(namespace, self.dest):
            parser.error("--field cannot be repeated: a write sets one field")
        setattr(namespace, self.dest, value)


def _parse_field(argument: str) -> tuple[str, str]:
    key, separator, value = argument.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"{argument!r} is not KEY=VALUE")
    return key.strip(), value


def _parse_port(value: str) -> int:
    if parse_positive_int(value) > 65535:
        raise argparse.ArgumentTypeError(f"{value} is not a port number from 1 to 65535")
    return int(value)
