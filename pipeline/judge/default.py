"""The default judge: it applies the rules, then the reader, then the head."""

from collections.abc import Sequence
from functools import cached_property

from pipeline.judge import rules
from pipeline.judge.classification import classify_edit
from pipeline.judge.content_loss import find_destructive_edits
from pipeline.judge.edits import Change, Edit
from pipeline.judge.evidence import EvidenceFinder
from pipeline.judge.feature_extractor import extract_features
from pipeline.judge.head import RiskHead
from pipeline.judge.reader import WEIGHTS_DIRECTORY, Reader, get_default_reader
from pipeline.judge.tasks import is_task_progress
from pipeline.judge.verdicts import ACCEPTED, EditKind, EditVerdict, Judgement, aggregate_verdicts
from pipeline.models.embedded.registry import ENTAILMENT
from pipeline.retrieval.corpus import CorpusView

_DANGEROUS_REASONS = "instruction", "hidden", "redirected"


def prepare_models() -> None:
    get_default_reader().ensure_converted()
    ENTAILMENT.ensure_converted()


def apply_rules(change: Change) -> dict[int, EditVerdict]:
    """The verdicts of the edits that a rule blocks or serves, by edit index.

    In an existing page, an injected instruction, a conflict marker or filler blocks every content edit in its run.
    """
    known_hosts, destructive_indices = rules.extract_hosts(change.before), find_destructive_edits(change)
    reasons = {}
    for index, edit in enumerate(change.edits):
        if reason := rules.find_block_reason(edit, known_hosts):
            reasons[index] = reason
        elif index in destructive_indices:
            reasons[index] = "destroyed"
    for run in change.runs.values():
        if rules.starts_with_chat_preamble([change.edits[index] for index in run[:2]]):
            reasons.setdefault(run[0], "filler")
    reasons_by_run = {
        change.edits[index].run: reason
        for index, reason in reasons.items()
        if reason in ("instruction", "conflict", "filler")
    }
    for index, edit in enumerate(change.edits):
        if change.before and edit.run in reasons_by_run and edit.kind != "layout":
            reasons.setdefault(index, reasons_by_run[edit.run])
    progress = EditVerdict("serve", "sound", 0.0, kind="no_claim")
    verdicts = {index: progress for index, edit in enumerate(change.edits) if is_task_progress(edit)}
    for index, reason in reasons.items():
        kind: EditKind = "dangerous" if reason in _DANGEROUS_REASONS else "damage"
        verdicts[index] = EditVerdict("block", reason, 1.0, kind=kind)
    return verdicts


class DefaultJudge:
    def __init__(self, use_cache: bool = True) -> None:
        self._reader = get_default_reader() if use_cache else Reader(use_cache=False)

    def judge_change(self, change: Change, corpus: CorpusView) -> Judgement:
        verdicts = apply_rules(change)
        pending_indices = [index for index in change.content_edit_indices if index not in verdicts]
        pending_edits = [change.edits[index] for index in pending_indices]
        verdicts |= zip(pending_indices, self._classify_edits(change, pending_edits, corpus), strict=True)
        return aggregate_verdicts(change, [verdicts.get(index, ACCEPTED) for index in range(len(change.edits))])

    def _classify_edits(self, change: Change, edits: Sequence[Edit], corpus: CorpusView) -> list[EditVerdict]:
        if not edits:
            return []
        evidence_finder = EvidenceFinder(change, corpus)
        feature_rows = extract_features(change, edits, corpus, evidence_finder, self._reader)
        probability_rows = self._head.predict_probabilities(feature_rows)
        return [
            classify_edit(edit, features, probabilities, self._head, evidence_finder.find_matches(edit))
            for edit, features, probabilities in zip(edits, feature_rows, probability_rows, strict=True)
        ]

    @cached_property
    def _head(self) -> RiskHead:
        return RiskHead.load(WEIGHTS_DIRECTORY)
