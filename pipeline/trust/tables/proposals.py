"""The table of proposals: writes that were withheld. A reviewed one is retained for `undo`, until `forget`."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from pipeline.trust.records import Finding
from pipeline.trust.tables import QueryRunner
from pipeline.trust.tables.serialization import parse_findings, serialize_findings


@dataclass(frozen=True)
class Proposal:
    """A write that would change the served text with the hash `base` to the text with the hash `text`."""

    path: str
    id: str
    time: float
    base: str
    text: str
    findings: tuple[Finding, ...]


class ProposalTable:
    def __init__(self, run_query: QueryRunner) -> None:
        self._run_query = run_query

    def save_proposal(self, proposal: Proposal) -> None:
        values = vars(proposal) | {"findings": serialize_findings(proposal.findings)}
        self._run_query("INSERT OR REPLACE INTO proposals VALUES (?, ?, ?, ?, ?, ?, 1)", *values.values())

    def update_findings(self, proposal: Proposal, findings: Iterable[Finding]) -> None:
        query = "UPDATE proposals SET findings = ? WHERE path = ? AND id = ?"
        self._run_query(query, serialize_findings(findings), proposal.path, proposal.id)

    def get_pending(self, path: str | None = None) -> list[Proposal]:
        """The pending proposals of the page `path`, or of all pages, oldest first."""
        return self._select_proposals("is_pending AND path = coalesce(?, path)", path)

    def get_related(self, path: str) -> list[Proposal]:
        """The pending proposals for the page `path`, and those whose findings mention it."""
        return self._select_proposals("is_pending AND (path = ? OR instr(findings, ?))", path, json.dumps(path))

    def get_all(self, path: str | None = None) -> list[Proposal]:
        """Includes the proposals that were approved or rejected."""
        return self._select_proposals("path = coalesce(?, path)", path)

    def set_pending(self, path: str, proposal_ids: Iterable[str], is_pending: bool) -> None:
        for proposal_id in proposal_ids:
            query = "UPDATE proposals SET is_pending = ? WHERE path = ? AND id = ?"
            self._run_query(query, is_pending, path, proposal_id)

    def get_pending_bytes(self) -> int:
        """The stored size of the proposed texts and their findings."""
        query = """SELECT total(length(content) + length(findings))
            FROM proposals JOIN texts ON hash = text WHERE is_pending"""
        return int(self._run_query(query)[0][0])

    def delete_proposals(self, path: str) -> set[str]:
        """Returns the hashes of the texts that the deleted proposals referenced."""
        rows = self._run_query("DELETE FROM proposals WHERE path = ? RETURNING base, text", path)
        return {text_hash for row in rows for text_hash in row}

    def _select_proposals(self, condition: str, *values: object) -> list[Proposal]:
        rows = self._run_query(f"SELECT * FROM proposals WHERE {condition} ORDER BY time", *values)
        return [
            Proposal(path, proposal_id, time, base, text, parse_findings(findings))
            for path, proposal_id, time, base, text, findings, _ in rows
        ]
