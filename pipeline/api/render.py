"""Formats results as plain text."""

import re

from pipeline.results import Answer, Conflict, Diff, FactChange, Graph, Initialised, LogEntry, Page, Status, Trust

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")
_INVISIBLE_CHARACTER = re.compile(
    _CONTROL_CHARACTER.pattern + r"|[\u200b\u202a-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]"
)


def escape_control_characters(text: str, pattern: re.Pattern[str] = _CONTROL_CHARACTER) -> str:
    """Replace each match of `pattern` with its backslash escape, so that page text cannot control a terminal."""
    return pattern.sub(lambda match: match.group().encode("unicode_escape").decode(), text)


def format_init_result(result: Initialised) -> str:
    if result.created:
        return f"Trusted {result.pages} pages in {result.root}. The ledger is in {result.state}."
    return f"{result.root} keeps its ledger of {result.pages} pages, in {result.state}. Nothing new was trusted."


def format_page(page: Page) -> str:
    notice = page.notice or ("Parts of this page are unverified." if page.unverified else "")
    return f"[peripheral: {page.decision}] {notice}\n\n{page.content}" if notice else page.content


def format_answer(answer: Answer) -> str:
    blocks = []
    for result in answer.results:
        lines = [f"=== {result.path} ({format_trust(result.trust)})", format_page(result).strip("\r\n")]
        lines += [] if result.content else [result.summary]
        lines += map(format_fact_change, result.trust.changes)
        lines += [f"[left out: {', '.join(result.left_out)}]"] if result.left_out else []
        blocks.append("\n".join(filter(None, lines)))
    return "\n\n".join([*blocks, answer.note] if answer.note else blocks)


def format_trust(trust: Trust) -> str:
    counts = {"supported": trust.supported_by, "contradicted": trust.contradicted_by}
    phrases = (f"{verb} by {count} other page{'s' if count > 1 else ''}" for verb, count in counts.items() if count)
    return ", ".join([("no source", "first-hand", "cited and verified")[trust.depth], *phrases])


def format_fact_change(change: FactChange) -> str:
    return f'[changed on {change.date}: "{change.current}" replaced "{change.previous}"]'


def format_conflicts(conflicts: list[Conflict]) -> str:
    lines = []
    for conflict in conflicts:
        lines.append(f"=== conflict (probability {conflict.probability:.2f})")
        for passage in conflict.passages:
            suffix = ", out of date" if passage.is_outdated else ""
            lines.append(f"{passage.path}:{passage.line} ({passage.date}{suffix}): {passage.text}")
    return "\n".join(lines) or "No conflict was found."


def format_graph(graph: Graph) -> str:
    targets_by_source: dict[str, list[str]] = {}
    for edge in graph.links:
        suffix = " (concept)" if edge.kind == "concept" else ""
        targets_by_source.setdefault(edge.source, []).append(edge.target + suffix)
    link_rows = [f"{source} -> {', '.join(targets)}" for source, targets in targets_by_source.items()]
    queue_rows = []
    for missing_page in graph.queue:
        referrers = {"linked from": missing_page.linked_from, "mentioned in": missing_page.mentioned_in}
        phrases = (
            f"{relation} {', '.join(paths[:3])}{f' and {len(paths) - 3} more' if len(paths) > 3 else ''}"
            for relation, paths in referrers.items()
            if paths
        )
        queue_rows.append(f"{missing_page.name}: {'; '.join(phrases)}")
    lines = []
    for title, total_key, items, rows in (
        ("Links", "links", graph.links, link_rows),
        ("Orphans, which nothing links to", "orphans", graph.orphans, graph.orphans),
        ("Growth queue: pages that are wanted", "queue", graph.queue, queue_rows),
    ):
        count_prefix = f"{len(items)} of " if len(items) < graph.totals[total_key] else ""
        lines += [f"{title} ({count_prefix}{graph.totals[total_key]})", *(f"  {row}" for row in rows)]
    return "\n".join(lines)


def format_status(status: Status) -> str:
    lines = []
    for change in status.changes:
        details = f", renamed from {change.renamed_from}" if change.renamed_from else ""
        details += ", approved" if change.approved else ""
        details += "".join(f", proposal {proposal_id}" for proposal_id in change.proposals)
        lines.append(f"{change.decision:8}  {change.path} ({change.verdict}, {change.confidence:.2f}{details})")
        lines += [f"          {change.notice}"] if change.notice else []
    for page in status.out_of_date:
        lines += [f"outdated  {page.path}", f"          {page.notice}"]
    return "\n".join(lines) or "No new change, and nothing is annotated or withheld."


def format_diffs(diffs: list[Diff]) -> str:
    lines = []
    for diff in diffs:
        lines.append(f"=== {diff.path} ({diff.verdict}, version {diff.version or 'none'})")
        for edit in diff.edits:
            location = f" under {edit.heading}" if edit.heading else ""
            label = f" [{'proposal' if edit.is_proposal else 'edit'} {edit.id}]" if edit.id else ""
            lines.append(f"{edit.decision}{location}: {edit.reason} (risk {edit.risk:.2f}){label}")
            lines += [f"  - {line}" for line in edit.old.splitlines()]
            lines += [f"  + {line}" for line in edit.new.splitlines()]
            lines += [f"  see {sentence.path}:{sentence.line}: {sentence.text}" for sentence in edit.evidence]
            lines += [f"  the model says: {edit.comment}"] if edit.comment else []
        lines += [f"  + {line}" for line in (diff.new_text or "").splitlines()]
    return escape_control_characters("\n".join(lines), _INVISIBLE_CHARACTER) or "Nothing is annotated or withheld."


def format_log(entries: list[LogEntry]) -> str:
    lines = []
    for entry in entries:
        line = f"{entry.time}  {entry.version or '-':12}  {entry.action:9}  {entry.decision:8}  {entry.path}"
        line += f" (from {entry.renamed_from})" if entry.renamed_from else ""
        line += f"  {entry.commit[:8]} {entry.author}" if entry.commit else ""
        lines.append(line + (f": {entry.message}" if entry.message else ""))
    return "\n".join(lines)
