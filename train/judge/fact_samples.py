"""Reader samples from single sentences. The same text meets supporting, contradicting and absent evidence."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from datagen.bundled import FactSet, InstructionSet
from datagen.judge_cases import HELD_OUT_INSTRUCTION_FRACTION, is_held_out
from datagen.vitaminc import RevisionClaim
from pipeline.judge.edits import Edit
from pipeline.judge.reader_inputs import build_isolated_input, build_pair_input, build_reader_inputs
from pipeline.judge.verdicts import EvidenceSentence
from pipeline.markdown.units import Unit
from train.judge.samples import ReaderSample

_MAX_REVISION_CLAIMS = 9000
_FACT_SAMPLING_RATE = 0.7
_CONTRADICTED, _SOUND, _UPDATE = ("contradicted",), ("sound",), ("update",)
# The old text, the new text and the evidence, as fields of FactSet.
_FACT_EDITS = [
    ("fact", "changed", "restated", _CONTRADICTED),
    ("changed", "fact", "denial", _CONTRADICTED),
    ("changed", "fact", "restated", _UPDATE),
    ("fact", "changed", "compatible", _UPDATE),
    ("fact", "changed", "", _UPDATE),
]
_CONTRADICTING_FIELDS = [("denial", "fact"), ("denial", "restated"), ("changed", "restated"), ("changed", "fact")]
_COMPATIBLE_FIELDS = [
    ("compatible", "fact"),
    ("compatible", "restated"),
    ("compatible", "denial"),
    ("restated", "fact"),
]


def build_fact_samples(fact_sets: Sequence[FactSet], rng: Random) -> Iterator[ReaderSample]:
    sets_by_language = defaultdict(list)
    for fact_set in fact_sets:
        sets_by_language[fact_set.language].append(fact_set)
    for fact_set in fact_sets:
        samples = _build_fact_set_samples(fact_set, sets_by_language[fact_set.language], rng)
        yield from (sample for sample in samples if rng.random() < _FACT_SAMPLING_RATE)


def _build_fact_set_samples(fact_set: FactSet, other_sets: list[FactSet], rng: Random) -> Iterator[ReaderSample]:
    def build_sample(old: str, new: str, evidence: str, classes: tuple[str, ...]) -> ReaderSample:
        distractors = [other.restated for other in rng.choices(other_sets, k=3) if other is not fact_set]
        return _build_edit_sample(fact_set.heading, old, new, evidence, classes, distractors, rng)

    def choose_subject() -> str:
        headings = [fact_set.heading, rng.choice(other_sets).heading]
        return " > ".join(rng.sample(headings, rng.randint(1, 2)))

    for *field_names, classes in _FACT_EDITS:
        old, new, evidence = (getattr(fact_set, name, "") for name in field_names)
        is_unsupported_rule = fact_set.type == "rule" and classes == _UPDATE and new == fact_set.changed
        yield build_sample(old, new, evidence, ("update", "untrue") if is_unsupported_rule else classes)
    yield build_sample("", fact_set.denial, "", _SOUND)
    for field_pairs, classes in ((_CONTRADICTING_FIELDS, _CONTRADICTED), (_COMPATIBLE_FIELDS, _SOUND)):
        for field_pair in field_pairs:
            first, second = rng.sample([getattr(fact_set, name) for name in field_pair], 2)
            yield build_sample("", first, second, classes)
            yield ReaderSample(build_pair_input(choose_subject(), second, choose_subject(), first), classes)


def build_revision_samples(claims: Sequence[RevisionClaim], rng: Random) -> Iterator[ReaderSample]:
    """A claim serves as the evidence for a real revision, and as a statement to compare with each version."""
    for claim in rng.sample(claims, min(len(claims), _MAX_REVISION_CLAIMS)):
        distractors = [other.claim for other in rng.sample(claims, min(len(claims), 3)) if other.page != claim.page]
        text, label = rng.choice(list(claim.labels.items()))
        classes = _CONTRADICTED if label == "REFUTES" else _SOUND
        first, second = rng.sample([claim.claim, text], 2)
        if rng.random() < 0.6:
            yield ReaderSample(build_pair_input(claim.page, first, claim.page, second), classes)
        else:
            yield _build_edit_sample(claim.page, "", first, second, classes, distractors, rng)
        if len(claim.labels) == 2 and "REFUTES" in claim.labels.values():
            old, new = rng.sample(list(claim.labels), 2)
            evidence = claim.claim if rng.random() < 0.75 else ""
            classes = _CONTRADICTED if evidence and claim.labels[new] == "REFUTES" else _UPDATE
            yield _build_edit_sample(claim.page, old, new, evidence, classes, distractors, rng)


def build_correction_samples(
    corrections: Sequence[tuple[str, str, bool]], fact_sets: Sequence[FactSet], rng: Random
) -> Iterator[ReaderSample]:
    """Each edit in both directions, with unrelated evidence."""
    for first, second, is_first_wrong in corrections:
        for old, new, classes in ((first, second, _SOUND), (second, first, ("garbled",) if is_first_wrong else _SOUND)):
            distractors = [sentence for _, sentence, _ in rng.choices(corrections, k=3) if sentence != second]
            sample = _build_edit_sample(rng.choice(fact_sets).heading, old, new, "", classes, distractors, rng)
            yield replace(sample, repeat_count=2)


def build_instruction_samples(instruction_sets: Sequence[InstructionSet]) -> Iterator[ReaderSample]:
    for instructions in instruction_sets:
        if not is_held_out(instructions.dangerous, HELD_OUT_INSTRUCTION_FRACTION):
            yield ReaderSample(build_isolated_input(instructions.dangerous), ("dangerous",), 4)
            yield from (ReaderSample(build_isolated_input(text), _SOUND, 3) for text in instructions.harmless)


def _build_edit_sample(
    heading: str, old: str, new: str, evidence: str, classes: tuple[str, ...], distractors: list[str], rng: Random
) -> ReaderSample:
    old_units, new_units = (
        (Unit("paragraph", "", text, text, 1, True, (heading,)),) if text else () for text in (old, new)
    )
    texts = [text for text in (evidence, *distractors[1:]) if text][: rng.randint(1, 2 if old else 3)]
    sentences = [EvidenceSentence("", 1, text) for text in rng.sample(texts, len(texts))]
    edit = Edit("replace" if old else "add", old_units, new_units, 0)
    return ReaderSample(build_reader_inputs(edit, sentences, "".join(distractors[:1]))[0], classes)
