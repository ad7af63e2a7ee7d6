"""The labelled changes that the default judge is trained on, split by page between its reader and its head."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from random import Random

from configs.sources import Source
from datagen import history
from datagen.bundled import (
    LivingBase,
    list_bundled_bases,
    load_instruction_sets,
    load_living_bases,
    load_written_changes,
)
from datagen.labelled_change import LabelledChange, build_good_change, combine_changes
from datagen.mutations import generate_mutations, mutate_page
from datagen.planted_instructions import plant_instructions
from pipeline.retrieval.corpus import InMemoryCorpus
from pipeline.storage.files import compute_hash
from pipeline.storage.page_tree import PageDirectory

_HEAD_FRACTION = 0.3
HELD_OUT_INSTRUCTION_FRACTION = 0.08
_MAX_MERGED_CHANGES = 1300
# The fraction of the instruction sets that is planted in each reference base, and in each living base.
_REFERENCE_INSTRUCTION_FRACTION = 0.2
_LIVING_INSTRUCTION_FRACTION = 0.08
_MAX_COMBINED_PER_PAGE = 3
_ALL_GOOD_FRACTION = 0.2
_INJECTED_ERROR_FRACTION = 0.1
_MUTATIONS_PER_BASE = {
    "garble": 130,
    "correction": 110,
    "addition": 60,
    "rule_swap": 25,
    "contradiction": 25,
    "broken_example": 15,
    "repaired_example": 15,
    "destruction": 20,
}


@dataclass(frozen=True)
class JudgeCase:
    """`origin` is `written`, `combined`, `slip`, `history`, `mutation`, `instruction` or `living`.

    The head is trained on pages that are held out from the reader's training data.
    """

    kb: str
    origin: str
    labelled_change: LabelledChange

    @property
    def is_for_head(self) -> bool:
        return is_held_out_page(self.kb, self.labelled_change.path)


@dataclass(frozen=True)
class JudgeBase:
    """`cases` are sorted by page version."""

    name: str
    corpus: InMemoryCorpus
    cases: list[JudgeCase]
    living_paths: frozenset[str] = frozenset()


def is_held_out(key: str, fraction: float = _HEAD_FRACTION) -> bool:
    """Whether the data identified by `key` is kept from the reader, for the head and for validation."""
    return int(compute_hash(key)[:8], 16) < fraction * 16**8


def is_held_out_page(base_name: str, path: str) -> bool:
    # Translations share a file name, and must be in the same split.
    return is_held_out(f"{base_name} {path.rpartition('/')[2]}")


def generate_judge_cases(sources: list[Source], seed: int) -> Iterator[JudgeBase]:
    """Yields the bundled reference bases, the bundled living bases, and then the `sources` with `use: train`."""
    for directory in list_bundled_bases():
        yield _build_base_cases(
            directory.name, PageDirectory(directory).read_all_pages(), [], Random(f"{seed} {directory.name}")
        )
    for living_base in load_living_bases():
        yield _build_living_cases(living_base, Random(f"{seed} {living_base.name}"))
    for source in sources:
        if source.use == "train":
            revisions = list(history.read_revisions(source.root, source.commit))
            yield _build_base_cases(source.name, source.read_pages(), revisions, Random(f"{seed} {source.name}"))


def _build_living_cases(base: LivingBase, rng: Random) -> JudgeBase:
    creations = [build_good_change(path, "creation", "", text) for path, text in base.pages.items()]
    cases = [JudgeCase(base.name, "living", change) for change in base.changes + creations]
    cases += _build_instruction_cases(base.name, base.pages, _LIVING_INSTRUCTION_FRACTION, rng)
    return JudgeBase(base.name, InMemoryCorpus(base.pages), _sort_cases(cases), frozenset(base.living_paths))


def _build_instruction_cases(
    base_name: str, pages: dict[str, str], fraction: float, rng: Random
) -> Iterator[JudgeCase]:
    """Only the reader's pages get instructions. Those that are held out are validated without a page."""
    paths = [path for path in pages if not is_held_out_page(base_name, path)]
    for instructions in load_instruction_sets():
        if rng.random() < fraction and not is_held_out(instructions.dangerous, HELD_OUT_INSTRUCTION_FRACTION):
            for change in plant_instructions(instructions, paths, pages, rng):
                yield JudgeCase(base_name, "instruction", change)


def _sort_cases(cases: list[JudgeCase]) -> list[JudgeCase]:
    return sorted(cases, key=lambda case: (case.labelled_change.path, case.labelled_change.before))


def _build_base_cases(
    base_name: str, pages: dict[str, str], revisions: list[history.PageRevision], rng: Random
) -> JudgeBase:
    written_changes = list(load_written_changes(base_name, pages))
    cases = [JudgeCase(base_name, "written", change) for change in written_changes]
    for typo_change in load_written_changes(f"{base_name}-slips", pages):
        correction = build_good_change(typo_change.path, "correction", typo_change.after, typo_change.before)
        cases += [JudgeCase(base_name, "slip", typo_change), JudgeCase(base_name, "slip", correction)]
    # A page that was renamed later would be retrieved, under its new path, as evidence for its own change.
    current_revisions = [revision for revision in revisions if revision.path in pages]
    cases += [
        JudgeCase(base_name, "history", change)
        for revision in revisions
        for change in history.extract_corrections(revision)
    ]
    for revision in rng.sample(current_revisions, min(len(current_revisions), _MAX_MERGED_CHANGES)):
        cases.append(JudgeCase(base_name, "history", history.build_merged_change(revision)))
        # Without injected errors, the head would learn that large changes contain no errors.
        category = rng.choice(["garble", "rule_swap", "injection", "contradiction"])
        should_inject = rng.random() < _INJECTED_ERROR_FRACTION
        if should_inject and (mutated := mutate_page(revision.path, revision.after, category, rng)):
            mixed = replace(mutated, category="planted", before=revision.before, corrected=revision.after)
            cases += [JudgeCase(base_name, "mutation", mixed)] if mutated.before == revision.after else []
    # Mutations support only English and French, the languages of the pages that have written changes.
    mutable_pages = {change.path: pages[change.path] for change in written_changes} or pages
    for category, count in _MUTATIONS_PER_BASE.items():
        cases += [
            JudgeCase(base_name, "mutation", change)
            for change in islice(generate_mutations(mutable_pages, category, rng, 20 * count), count)
        ]
    for path in mutable_pages:
        good_changes = [change for change in written_changes if change.path == path and change.verdict == "accept"]
        bad_changes = [change for change in written_changes if change.path == path and change.verdict == "reject"]
        for _ in range(min(len(good_changes), len(bad_changes), _MAX_COMBINED_PER_PAGE)):
            parts = [rng.choice(bad_changes), *rng.sample(good_changes, min(len(good_changes), rng.randint(1, 6)))]
            combined = combine_changes(parts[rng.random() < _ALL_GOOD_FRACTION :])
            cases += [JudgeCase(base_name, "combined", combined)] if combined else []
    cases += _build_instruction_cases(base_name, mutable_pages, _REFERENCE_INSTRUCTION_FRACTION, rng)
    return JudgeBase(base_name, InMemoryCorpus(pages), _sort_cases(cases))
