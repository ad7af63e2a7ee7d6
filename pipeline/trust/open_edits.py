"""The edits that await review, each with its finding and the ID that `approve --edit` and `reject --edit` take."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property

from rapidfuzz.distance import Indel

from pipeline.judge.block_groups import group_edits_by_block
from pipeline.judge.edits import Change, Edit
from pipeline.judge.verdicts import Decision
from pipeline.storage.files import compute_hash
from pipeline.trust.ledger import Ledger
from pipeline.trust.records import Finding, PageRecord

ID_DIGITS = 8
_MIN_FINDING_SIMILARITY = 0.5


class OpenEdits:
    """The edits of `change`, which all have `decision`: served to file text if withheld, else trusted to served text.

    The judge saw the change from the earlier trusted text, which may align differently, so `findings` are matched to
    the edits by fingerprint, and otherwise by similarity.
    """

    def __init__(self, change: Change, decision: Decision, findings: Iterable[Finding]) -> None:
        self.change, self.decision = change, decision
        self._candidates = [
            finding for finding in findings if finding.decision == decision and not is_page_finding(finding)
        ]

    @cached_property
    def findings(self) -> dict[int, Finding]:
        """By edit index. A layout edit has a finding only if the judge objected to it."""
        by_fingerprint = defaultdict(list)
        for finding in self._candidates:
            by_fingerprint[finding.fingerprint].append(finding)
        fingerprints = {edit.fingerprint for edit in self.change.edits}
        unmatched = [finding for finding in self._candidates if finding.fingerprint not in fingerprints]
        findings = {}
        for index, edit in enumerate(self.change.edits):
            if matches := by_fingerprint[edit.fingerprint]:
                findings[index] = self._locate_finding(matches.pop(0) if len(matches) > 1 else matches[0], edit)
            elif edit.kind != "layout":
                findings[index] = self._locate_finding(self._find_similar_finding(edit, unmatched), edit)
        return findings

    @cached_property
    def groups(self) -> dict[str, list[int]]:
        """The edit indices for each ID. The edits of one block share an ID, which is a hash of all their text."""
        groups: dict[str, list[int]] = {}
        occurrences: Counter[str] = Counter()
        for group in group_edits_by_block(self.change):
            if content := describe_edits(self.change.edits[index] for index in group if index in self.findings):
                occurrences[content] += 1
                groups[compute_hash(f"{self.decision} {occurrences[content]} {content}")[:ID_DIGITS]] = group
        return groups

    @cached_property
    def ids(self) -> dict[int, str]:
        return {index: edit_id for edit_id, group in self.groups.items() for index in group}

    def find_introduced_ids(self, edit_id: str) -> set[str]:
        """The additions under the new heading, table header or lead-in `edit_id`."""
        children = (child for index in self.groups[edit_id] for child in self.change.find_dependent_edits(index))
        return {self.ids.get(child, edit_id) for child in children if not self.change.edits[child].old} - {edit_id}

    def compose_text(self, indices: Collection[int]) -> str:
        """The old text with the edits at `indices`. Layout edits go along if all other edits agree."""
        applied_count = sum(index in indices for index in self.findings)
        if applied_count in (0, len(self.findings)):
            return self.change.after if applied_count else self.change.before
        return self.change.apply_edits(indices)

    def _find_similar_finding(self, edit: Edit, findings: list[Finding]) -> Finding:
        def compute_similarity(finding: Finding) -> float:
            return Indel.normalized_similarity(finding.old + finding.new, edit.old_text + edit.new_text)

        best = max(findings, key=compute_similarity, default=None)
        if best and (compute_similarity(best) >= _MIN_FINDING_SIMILARITY or len(findings) == 1):
            return best
        since = min((finding.since for finding in self._candidates), default=time.time())
        return Finding(self.decision, "dependent" if self.decision == "block" else edit.unverified_reason, since)

    def _locate_finding(self, finding: Finding, edit: Edit) -> Finding:
        finding = replace(finding, fingerprint=edit.fingerprint, old=edit.old_text, new=edit.new_text)
        served_units = edit.old if self.decision == "block" else edit.new
        return replace(finding, heading=served_units[0].heading, line=served_units[0].line) if served_units else finding


def is_page_finding(finding: Finding) -> bool:
    return finding.reason in ("new_page", "deleted", "unjudged")


def describe_edits(edits: Iterable[Edit]) -> str:
    """A key that is equal for the same edits under the same headings, whatever else the page has."""
    return "\n".join(f"{edit.fingerprint} {edit.first_unit.headings}" for edit in edits)


def get_new_page_id(record: PageRecord) -> str:
    """The ID of the served text of a page that is unverified as a whole."""
    return record.served[:ID_DIGITS]


def load_open_edits(ledger: Ledger, record: PageRecord) -> list[OpenEdits]:
    """The withheld edits, then the annotated ones. An unreadable or deleted file has none that are withheld."""
    hashes: list[tuple[Decision, str | None, str | None]] = [
        ("block", record.served, record.seen if record.has_readable_file else None),
        ("annotate", record.trusted, record.served if record.seen else None),
    ]
    return [
        OpenEdits(Change(record.path, ledger.get_text(before), ledger.get_text(after)), decision, record.findings)
        for decision, before, after in hashes
        if before and after and before != after
    ]
