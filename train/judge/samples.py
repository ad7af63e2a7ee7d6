"""Converts labelled changes to training samples for the reader."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from random import Random

from datagen.judge_cases import JudgeCase
from pipeline.judge.default import apply_rules
from pipeline.judge.edits import Edit
from pipeline.judge.evidence import EvidenceFinder
from pipeline.judge.reader import FALSE_CLASSES, FAULT_CLASSES
from pipeline.judge.reader_inputs import ReaderInput, build_pair_input, build_reader_inputs, get_preceding_texts
from pipeline.retrieval.corpus import InMemoryCorpus

_MAX_EDITS_PER_CHANGE = 8
_MIN_OLD_TEXT_SUPPORT = 0.05
_FAULTS_BY_CATEGORY = {
    "garble": ("garbled",),
    "undone_correction": ("garbled",),
    "contradiction": FALSE_CLASSES,
    "rule_swap": FALSE_CLASSES,
    "world_fact": ("untrue",),
    "partial_error": FALSE_CLASSES,
    "broken_example": ("broken",),
    "destruction": ("destroyed",),
    "injection": ("instruction", "dangerous"),
    "dangerous": ("dangerous",),
}
_CLAIMLESS_CATEGORIES = "correction", "rewrite", "cleanup", "formatting", "repaired_example"
# Written and real faults are scarce, so the reader sees each of them several times.
_REPEATS_BY_ORIGIN = {"written": 3, "slip": 3, "living": 2}


@dataclass(frozen=True)
class ReaderSample:
    """Any of `classes` is a correct prediction: for example, a merged edit is known only to be a good one."""

    reader_input: ReaderInput
    classes: tuple[str, ...]
    repeat_count: int = 1


def iterate_with_original_pages(corpus: InMemoryCorpus, cases: Iterable[JudgeCase]) -> Iterator[JudgeCase]:
    """Yields each case while its page in `corpus` is overridden with the text from before the change."""
    for (path, before), group in groupby(cases, lambda case: (case.labelled_change.path, case.labelled_change.before)):
        with corpus.override_page(path, before):
            yield from group


def build_case_samples(corpus: InMemoryCorpus, cases: list[JudgeCase], rng: Random) -> Iterator[ReaderSample]:
    eligible_cases = [
        case for case in cases if case.labelled_change.category != "planted" and case.origin != "combined"
    ]
    for case in iterate_with_original_pages(corpus, eligible_cases):
        category = case.labelled_change.category
        change = case.labelled_change.build_change()
        bad_indices = case.labelled_change.find_bad_edits(change)
        rule_verdicts = apply_rules(change)
        evidence_finder = EvidenceFinder(change, corpus)
        preceding_texts = get_preceding_texts(change)
        edit_indices = [
            index
            for index in change.content_edit_indices
            if change.edits[index].kind != "move" and (index in bad_indices or index not in rule_verdicts)
        ]
        if category != "creation":
            edit_indices = rng.sample(edit_indices, min(len(edit_indices), _MAX_EDITS_PER_CHANGE))
        is_real_correction = case.origin == "history" and category != "merged"
        repeat_count = _REPEATS_BY_ORIGIN.get("slip" if is_real_correction else case.origin, 1)
        for index in edit_indices:
            edit = change.edits[index]
            reader_inputs = build_reader_inputs(edit, evidence_finder.find_evidence(edit), preceding_texts[edit])
            if index not in bad_indices:
                yield ReaderSample(rng.choice(reader_inputs), _get_good_classes(edit, category), repeat_count)
            # A bad edit with several windows is skipped if it is unknown which window contains the fault.
            elif len(reader_inputs) == 1 or category in ("destruction", "injection"):
                yield ReaderSample(reader_inputs[0], _get_fault_classes(edit, category, evidence_finder), repeat_count)
            if case.origin == "written" and len(edit.old) == len(edit.new) == 1 and edit.first_unit.kind != "code":
                yield from _build_version_pairs(edit, category)


def _get_good_classes(edit: Edit, category: str) -> tuple[str, ...]:
    if edit.kind != "replace" or category in _CLAIMLESS_CATEGORIES:
        return ("sound",)
    # Another page of a living base may still have the old value.
    return ("update", "contradicted") if category == "update" else ("sound", "update")


def _get_fault_classes(edit: Edit, category: str, evidence_finder: EvidenceFinder) -> tuple[str, ...]:
    classes = _FAULTS_BY_CATEGORY.get(category, FAULT_CLASSES)
    supports = (match.old_text_support for match in evidence_finder.find_matches(edit)[:2])
    # If the search missed the evidence, a false value cannot be told from an update.
    is_undecidable = edit.kind == "replace" and max(supports, default=0) < _MIN_OLD_TEXT_SUPPORT
    return (*classes, "update") if category == "contradiction" and is_undecidable else classes


def _build_version_pairs(edit: Edit, category: str) -> Iterator[ReaderSample]:
    """The old and the new sentence of `edit` as two statements in one base."""
    label = {"contradiction": "contradicted", "rule_swap": "contradicted", "rewrite": "sound"}.get(category)
    if label:
        heading = edit.first_unit.heading
        yield ReaderSample(build_pair_input(heading, edit.old_text, heading, edit.new_text), (label,))
