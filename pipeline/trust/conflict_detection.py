"""Runs the contradiction finder, on the statements that just became served or on all, and stores what it finds."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cache
from itertools import chain, islice, zip_longest

from pipeline.errors import PeripheralError
from pipeline.judge.contradictions import Contradiction
from pipeline.judge.verdicts import EvidenceSentence
from pipeline.markdown import fields
from pipeline.retrieval.corpus import CorpusView
from pipeline.sources.grounding.claims import extract_statements, parse_claim
from pipeline.storage.files import compute_hash
from pipeline.trust.conflicts import get_conflicting_paths, load_page_conflicts
from pipeline.trust.ledger import Ledger
from pipeline.trust.statements import find_first_served_time, index_statements
from pipeline.trust.tables.conflicts import StatementReference, StoredConflict

log = logging.getLogger(__name__)

# The signature of `find_contradictions`: a corpus, and the unit keys to check by page path, or None for all.
ContradictionFinder = Callable[[CorpusView, Mapping[str, Collection[str]] | None], list[Contradiction]]

MAX_CHECKED_STATEMENTS = 48


class ConflictDetector:
    """`find_contradictions` is None if the base uses no model."""

    def __init__(
        self, ledger: Ledger, open_corpus: Callable[[], CorpusView], find_contradictions: ContradictionFinder | None
    ) -> None:
        self._ledger, self._open_corpus, self._find_contradictions = ledger, open_corpus, find_contradictions

    def check_new_statements(self) -> None:
        """Check what this process served since the last call. A failure only warns, as the change is already saved."""
        earlier_hashes = self._ledger.pop_changed_pages()
        try:
            if self._find_contradictions and (statements := self._select_new_statements(earlier_hashes)):
                self._detect_conflicts(self._find_contradictions, statements)
            self._requeue_corrections(earlier_hashes)
        except PeripheralError as error:
            log.warning("New text was not checked for conflicts; run `peripheral conflicts`: %s", error)

    def check_all_statements(self) -> None:
        """Also deletes the stored conflicts that are no longer found."""
        if self._find_contradictions is None:
            raise PeripheralError("the heuristic cannot find conflicts; pass --model default")
        self._ledger.pop_changed_pages()
        self._detect_conflicts(self._find_contradictions, None)
        self._requeue_corrections(get_conflicting_paths(self._ledger, None))

    def _select_new_statements(self, earlier_hashes: Mapping[str, str | None]) -> dict[str, set[str]]:
        """The pages take turns. Within a page, fact changes come first, then statements with a number."""
        statements_by_page: list[list[tuple[str, str]]] = []
        for path, earlier_hash in earlier_hashes.items():
            if len(statements_by_page) == MAX_CHECKED_STATEMENTS:
                break
            earlier_statements = index_statements(self._ledger.find_text(earlier_hash) or "")
            previous_values = self._ledger.fact_changes.get_previous_values(path)
            ranked = sorted(
                (key_hash not in previous_values, not parse_claim(unit.key).numeric_values, unit.line, unit.key)
                for unit in extract_statements(self._get_comparable_text(path))
                if (key_hash := compute_hash(unit.key)) not in earlier_statements
            )
            statements_by_page += [[(path, key) for *_, key in ranked]] if ranked else []
        selected = defaultdict(set)
        for path, key in islice(filter(None, chain(*zip_longest(*statements_by_page))), MAX_CHECKED_STATEMENTS):
            selected[path].add(key)
        return dict(selected)

    def _get_comparable_text(self, path: str) -> str:
        """Empty for a deleted page, which stays indexed, and for a transcript, which records turns true or false."""
        record = self._ledger.get_record(path)
        text = self._ledger.get_text(record.served) if record and record.seen else ""
        return "" if fields.is_transcript(text) else text

    def _detect_conflicts(self, find: ContradictionFinder, statements: Mapping[str, Collection[str]] | None) -> None:
        ledger, corpus, get_text = self._ledger, self._open_corpus(), cache(self._get_comparable_text)
        stored = ledger.conflicts.get_conflicts()
        # A stored time was computed before any later `forget` erased the versions that it came from.
        stored_times = {(side.path, side.hash): side.time for item in stored for side in (item.first, item.second)}

        def build_reference(sentence: EvidenceSentence) -> StatementReference | None:
            path, key_hash = sentence.path, compute_hash(sentence.text)
            if key_hash not in index_statements(get_text(path)):
                return None
            if (path, key_hash) not in stored_times:
                stored_times[path, key_hash] = find_first_served_time(ledger, path, sentence.text)
            return StatementReference(path, key_hash, stored_times[path, key_hash])

        def is_compatible(item: Contradiction) -> bool:
            """Two dated events can both be true. A pair that one page holds entirely is not repeated for its copies."""
            is_copied = item.first.path != item.second.path and any(
                compute_hash(sentence.text) in index_statements(get_text(other.path))
                for sentence, other in ((item.first, item.second), (item.second, item.first))
            )
            return is_copied or parse_claim(item.first.text).has_other_occasion(parse_claim(item.second.text))

        found = [
            StoredConflict(first, second, item.probability)
            for item in find(CorpusView(corpus.index, get_text, corpus.is_evidence), statements)
            if not is_compatible(item)
            if (first := build_reference(item.first)) and (second := build_reference(item.second))
        ]
        with ledger.begin_transaction():
            ledger.conflicts.delete_conflicts(stored if statements is None else ())
            for conflict in reversed(found):
                ledger.conflicts.save_conflict(conflict)

    def _requeue_corrections(self, changed_paths: Collection[str]) -> None:
        """A withheld edit may be correct if it changes, or was contradicted by, a statement that is now superseded."""
        ledger = self._ledger
        conflicts = (
            conflict.swap_statements() for path in changed_paths for conflict in load_page_conflicts(ledger, path)
        )
        if not (superseded := [conflict.statement for conflict in conflicts if conflict.is_superseded]):
            return
        locations = {(statement.path, statement.unit.line) for statement in superseded}
        with ledger.begin_transaction():
            for record in ledger.get_blocked_records():
                keys = [statement.unit.key for statement in superseded if statement.path == record.path]
                if any(
                    any(key in finding.old for key in keys)
                    or any((sentence.path, sentence.line) in locations for sentence in finding.evidence)
                    for finding in record.findings
                    if finding.decision == "block"
                ):
                    ledger.save_record(replace(record, retry=True))
