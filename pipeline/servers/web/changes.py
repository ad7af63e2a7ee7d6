"""The views of changes and of the log, and the two review actions: approve and restore."""

from typing import Any

from starlette.requests import Request

from pipeline.api.knowledge_base import KnowledgeBase
from pipeline.errors import PeripheralError
from pipeline.servers.web.pagination import get_row_limit, paginate_rows
from pipeline.servers.web.urls import get_path_parameter
from pipeline.trust.records import UNREADABLE
from pipeline.trust.review import DELETED_VERSION

_RECENT_ENTRY_COUNT = 8


def build_changes_context(base: KnowledgeBase, request: Request) -> dict[str, Any]:
    open_changes = [change for change in base.status().changes if change.decision != "serve"]
    open_changes.sort(key=lambda change: change.decision != "block")
    return {
        "pagination": paginate_rows(request, open_changes),
        "blocked_count": sum(change.decision == "block" for change in open_changes),
        "total_count": len(open_changes),
        "edits_by_path": {diff.path: diff.edits for diff in base.diff()},
        "entries": base.log(limit=_RECENT_ENTRY_COUNT),
    }


def build_change_context(base: KnowledgeBase, request: Request) -> dict[str, Any]:
    path = get_path_parameter(request)
    # The version is read first: if the file changes before the remaining reads, submitting the form fails.
    diff = next(iter(base.diff(path)), None)
    entries = base.log(path, get_row_limit(request))
    context: dict[str, Any] = {
        "path": diff.path if diff else entries[0].path,
        "diff": diff,
        "pagination": paginate_rows(request, entries),
        "completed_action": entries[0].action if "done" in request.query_params else None,
    }
    if diff is None:
        return context
    return context | {
        "change": next((change for change in base.status().changes if change.path == diff.path), None),
        "version": diff.version or DELETED_VERSION,
        "new_text": diff.new_text,
        "can_approve": diff.version != UNREADABLE if diff.version else diff.decision != "serve",
        "can_restore": diff.verdict != "unjudged" and (diff.decision == "block" or diff.version is None),
    }


def build_log_context(base: KnowledgeBase, request: Request) -> dict[str, Any]:
    return {"pagination": paginate_rows(request, base.log(limit=get_row_limit(request)))}


def apply_review_action(base: KnowledgeBase, path: str, action: str, version: str) -> None:
    if action not in ("approve", "restore"):
        raise PeripheralError(f"the form field `action` must be approve or restore, not {action!r}")
    if action == "approve":
        base.approve(path, version)
    else:
        base.restore(path, shown=version)
