"""The commands with which a person reviews edits."""

from argparse import Namespace
from typing import Any

from pipeline.api import render
from pipeline.api.reviewer import KnowledgeBaseReviewer
from pipeline.cli.output import print_result
from pipeline.cli.page_paths import resolve_path_argument
from pipeline.errors import PeripheralError


def execute_command(arguments: Namespace) -> int:
    for option in ("version", "edit"):
        if getattr(arguments, "all", False) and getattr(arguments, option, None) is not None:
            raise PeripheralError(f"--{option} applies to one page, so it cannot be combined with --all")
    with KnowledgeBaseReviewer(arguments.kb, arguments.model) as base:
        print_result(arguments, *_call_api(base, arguments))
    return 0


def _call_api(base: KnowledgeBaseReviewer, arguments: Namespace) -> tuple[object, str]:
    """Returns the JSON value and the text."""
    path: Any = arguments.path and resolve_path_argument(base.root, arguments.kb, arguments.path)
    subject = f"{arguments.edit} in " if getattr(arguments, "edit", None) else ""
    match arguments.command:
        case "diff":
            diffs = base.diff(path)
            return {"changes": diffs}, render.format_diffs(diffs)
        case "approve":
            paths = base.approve_all() if arguments.all else [base.approve(path, arguments.version, arguments.edit)]
            return {"approved": paths}, "\n".join(
                f"Approved {subject}{path}" for path in paths
            ) or "Nothing to approve."
        case "reject":
            path = base.reject(path, arguments.version, arguments.edit)
            return {"rejected": [path]}, f"Rejected {subject}{path}; `peripheral undo` reverses that."
        case "restore" if arguments.all:
            paths = base.restore_all()
            return {"restored": paths}, "\n".join(f"Restored {path}" for path in paths) or "Nothing to restore."
        case "restore":
            path = base.restore(path, arguments.version)
            return {"restored": path}, f"Restored {path}; `peripheral log` lists the version that it replaced."
    undone = base.undo(path)
    return undone, "\n".join(f"No longer {undone.action}: {path}" for path in undone.paths)
