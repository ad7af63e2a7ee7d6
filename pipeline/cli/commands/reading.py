"""The commands that read."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from pipeline.api import render
from pipeline.api.query import DEFAULT_BUDGET, NO_MATCH_MESSAGE
from pipeline.api.reader import KnowledgeBaseReader
from pipeline.cli.output import print_result
from pipeline.cli.page_paths import resolve_path_argument


def execute_command(arguments: Namespace) -> int:
    with KnowledgeBaseReader(arguments.kb, arguments.model) as base:
        for value, text in _generate_results(base, arguments):
            print_result(arguments, value, text)
    return 0


def _generate_results(base: KnowledgeBaseReader, arguments: Namespace) -> Iterator[tuple[object, str]]:
    """Yields (JSON value, text) for each result."""
    path: Any = getattr(arguments, "path", None) and resolve_path_argument(base.root, arguments.kb, arguments.path)
    match arguments.command:
        case "query":
            answer = base.query(arguments.text, arguments.budget or DEFAULT_BUDGET, arguments.as_of)
            yield answer, render.format_answer(answer)
        case "read":
            page = base.read(path, arguments.section, arguments.outline, arguments.version)
            yield page, render.format_page(page)
        case "route":
            is_batch = arguments.text == "-"
            queries = [line.strip("\ufeff\r\n") for line in sys.stdin] if is_batch else [arguments.text]
            for query, paths in zip(queries, base.route(queries), strict=True):
                text = ("\t" if is_batch else "\n").join(paths) or NO_MATCH_MESSAGE
                yield {"query": query, "selected_files": paths}, text
        case "status":
            status = base.status()
            yield status, render.format_status(status)
        case "conflicts":
            conflicts = base.conflicts()
            yield {"conflicts": conflicts}, render.format_conflicts(conflicts)
        case "log":
            entries = base.log(path, arguments.limit)
            yield {"entries": entries}, render.format_log(entries)
