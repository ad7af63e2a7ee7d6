"""The notices of served text that may not be current: a status, a conflict, a pending update or a stale source."""

from pipeline.markdown.supersession import is_superseded
from pipeline.results import OutdatedPage
from pipeline.trust.conflicts import get_conflicting_paths, load_page_conflicts, select_conflicts
from pipeline.trust.ledger import Ledger
from pipeline.trust.notices import format_conflicts, format_pending_update, join_notices
from pipeline.trust.proposals import find_pending_updates, get_affected_paths
from pipeline.trust.staleness import get_staleness_notice

_SUPERSEDED_NOTICE = "Not current: this page is marked as superseded."


def get_page_notice(ledger: Ledger, path: str, text: str, stale_days: float) -> str | None:
    """The notices that apply whichever part of the served `text` is returned."""
    pending_notice = format_pending_update(find_pending_updates(ledger, path, text))
    return join_notices(
        _SUPERSEDED_NOTICE if is_superseded(text) else None,
        pending_notice,
        get_staleness_notice(ledger, path, stale_days),
    )


def get_full_notice(ledger: Ledger, path: str, text: str, content: str, stale_days: float) -> str | None:
    """Includes the conflicts of the statements in `content`, which is part of `text`."""
    conflicts = select_conflicts(load_page_conflicts(ledger, path), content)
    return join_notices(get_page_notice(ledger, path, text, stale_days), format_conflicts(conflicts))


def list_outdated_pages(ledger: Ledger, stale_days: float) -> list[OutdatedPage]:
    paths = get_conflicting_paths(ledger, None) | get_affected_paths(ledger)
    pages = []
    for path in sorted(paths | {citation.path for citation in ledger.get_citations()}):
        if (record := ledger.get_record(path)) and record.seen:
            text = ledger.get_text(record.served)
            if notice := get_full_notice(ledger, path, text, text, stale_days):
                pages.append(OutdatedPage(path, notice))
    return pages
