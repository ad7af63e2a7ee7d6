"""The `init` and `check` commands."""

from argparse import Namespace

from pipeline.api import render, standalone
from pipeline.cli.output import print_result


def execute_command(arguments: Namespace) -> int:
    if arguments.command == "init":
        result = standalone.init(arguments.kb, arguments.model, arguments.moved_from)
        print_result(arguments, result, render.format_init_result(result))
        return 0
    status = standalone.check(arguments.kb, arguments.revisions, arguments.staged, arguments.model)
    print_result(arguments, status, render.format_status(status))
    return int(any(change.decision == "block" for change in status.changes))
