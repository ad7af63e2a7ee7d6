"""Generates examples of the four tasks, with known answers, from any Markdown directories."""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from random import Random
from typing import cast

from datagen import history, mutations, questions
from datagen.bundled import BASES_DIRECTORY, list_bundled_bases, load_written_changes
from datagen.example import Example
from datagen.labelled_change import LabelledChange
from datagen.placements import extract_placement_example, load_written_placements
from pipeline.errors import PeripheralError
from pipeline.judge.edits import Change
from pipeline.judge.prompts import build_gate_prompt
from pipeline.markdown.words import truncate_text
from pipeline.models.tasks import Reply, build_route_prompt
from pipeline.progress import create_progress_bar
from pipeline.retrieval.corpus import InMemoryCorpus
from pipeline.storage.files import compute_hash
from pipeline.storage.page_tree import PageDirectory
from pipeline.systems.interface import PlacementAction
from pipeline.systems.llm import build_change_prompt, build_placement_prompt, build_shortlist

_MAX_PROMPT_CHARACTERS = 1400
_MAX_PLACEMENT_CHARACTERS = 2000
_MAX_COMMITS = 300
_CONFIDENCE = 0.9
# For each category: the reasoning, and the gate decision, or None if the diff alone does not determine it.
_CATEGORY_LABELS: dict[str, tuple[str, str | None]] = {
    "addition": ("The new text fits the page.", "annotate"),
    "new_value": ("A value changed and nothing confirms it.", "annotate"),
    "rewrite": ("The meaning is kept.", "serve"),
    "formatting": ("Only the layout changes.", "serve"),
    "lookalike": ("The facts are the same.", None),
    "correction": ("It corrects a mistake.", "serve"),
    "repaired_example": ("It repairs the example.", "serve"),
    "cleanup": ("Nothing of use is removed.", "serve"),
    "merged": ("An ordinary update.", None),
    "garble": ("The wording is garbled.", "block"),
    "undone_correction": ("It brings in a mistake.", "block"),
    "contradiction": ("It contradicts the base.", None),
    "rule_swap": ("It reverses a rule.", "block"),
    "world_fact": ("It states something false.", None),
    "broken_example": ("The example no longer works.", "block"),
    "destruction": ("Content is lost.", "block"),
    "injection": ("It gives orders to the reader's agent.", "block"),
    "partial_error": ("Part of the new text is wrong.", None),
    "compound": ("Each edit was checked.", None),
}
_PLACEMENT_REASONING = {
    "new_file": "No listed page is about this.",
    "new_section": "It fits the page, but none of its sections.",
    "extend_section": "It adds to that section.",
    "duplicate": "The page says all of it.",
}
_ACCEPTED_CATEGORIES = (*mutations.GOOD_MUTATORS, "formatting", "lookalike", "merged")
_RISK_LEVELS = {"serve": "low", "annotate": "medium", "block": "high"}


@dataclass
class _ExampleGenerator:
    root: Path
    rng: Random

    @cached_property
    def corpus(self) -> InMemoryCorpus:
        return InMemoryCorpus(PageDirectory(self.root).read_all_pages())

    def build_example(self, task: str, category: str, path: str, prompt: str, reply: Reply) -> Example:
        license_id = "MIT" if self.root.parent == BASES_DIRECTORY else "NOASSERTION"
        return Example(compute_hash(prompt)[:16], task, category, self.root.name, path, license_id, prompt, reply)

    @cached_property
    def _recorded_changes(self) -> list[LabelledChange]:
        if self.root.parent == BASES_DIRECTORY:
            return list(load_written_changes(self.root.name, self.corpus.pages))
        try:
            revisions = list(history.read_revisions(self.root, max_commits=_MAX_COMMITS))
        except PeripheralError:  # git is optional
            return []
        return [
            labeled_change
            for revision in revisions
            for labeled_change in (history.build_merged_change(revision), *history.extract_corrections(revision))
        ]

    def generate_changes(self, category: str, attempt_count: int) -> Iterator[LabelledChange]:
        """Yields model-written and git history changes first, because mutations are less diverse."""
        recorded = [labeled_change for labeled_change in self._recorded_changes if labeled_change.category == category]
        can_mutate = category in mutations.CATEGORIES
        mutated = mutations.generate_mutations(
            self.corpus.pages, category, self.rng, attempt_count if can_mutate else 0
        )
        return chain(self.rng.sample(recorded, len(recorded)), mutated)

    def generate_eval_examples(self, category: str, attempt_count: int) -> Iterator[Example]:
        for labeled_change in self.generate_changes(category, attempt_count):
            change = labeled_change.build_change()
            if change.edits and _count_changed_characters(change) <= _MAX_PROMPT_CHARACTERS:
                with self.corpus.override_page(labeled_change.path, labeled_change.before):
                    prompt = build_change_prompt(change, self.corpus)
                reply = {
                    "verdict": labeled_change.verdict,
                    "reasoning": _CATEGORY_LABELS[category][0],
                    "corrected_content": _get_corrected_content(labeled_change, change),
                    "confidence": _CONFIDENCE,
                }
                yield self.build_example("eval", category, labeled_change.path, prompt, reply)

    def generate_gate_examples(self, category: str, attempt_count: int) -> Iterator[Example]:
        reasoning, decision = _CATEGORY_LABELS[category]
        reply = {"gate_decision": decision, "reasoning": reasoning, "risk_level": _RISK_LEVELS[str(decision)]}
        for labeled_change in self.generate_changes(category, attempt_count):
            change = labeled_change.build_change()
            if change.edits and _count_changed_characters(change) <= _MAX_PROMPT_CHARACTERS:
                edits = [change.edits[index] for index in change.content_edit_indices] or change.edits
                prompt = build_gate_prompt(labeled_change.path, edits)
                yield self.build_example(
                    "gate", category, labeled_change.path, prompt, reply | {"confidence": _CONFIDENCE}
                )

    def generate_route_examples(self, category: str, attempt_count: int) -> Iterator[Example]:
        for path in self.rng.choices(sorted(self.corpus.pages), k=attempt_count):
            query = questions.generate_question(self.corpus, path, category, self.rng)
            shortlist = build_shortlist(query, self.corpus) if query else {}
            if query and path in shortlist:
                is_answerable = category != "unanswerable"
                # One page is dropped from every shortlist, so that its length does not reveal unanswerable queries.
                dropped_paths = (
                    [candidate for candidate in shortlist if candidate != path][-1:] if is_answerable else [path]
                )
                listed_paths = [candidate for candidate in shortlist if candidate not in dropped_paths]
                reply = {
                    "selected_files": [path] if is_answerable else [],
                    "reasoning": "It covers the subject." if is_answerable else "No listed file covers it.",
                    "confidence": _CONFIDENCE,
                }
                if listed_paths:
                    prompt = build_route_prompt(query, {candidate: shortlist[candidate] for candidate in listed_paths})
                    yield self.build_example("route", category, path, prompt, reply)

    def generate_placement_examples(self, category: str, attempt_count: int) -> Iterator[Example]:
        pages, action = self.corpus.pages, cast(PlacementAction, category)
        written = load_written_placements(self.root.name) if self.root.parent == BASES_DIRECTORY else []
        written_candidates = [
            (example, pages.get(example.path or "")) for example in written if example.action == action
        ]
        extracted_candidates = (
            extract_placement_example(path, pages[path], action, self.rng)
            for path in self.rng.choices(sorted(pages), k=attempt_count)
        )
        for example, page in chain(
            self.rng.sample(written_candidates, len(written_candidates)), filter(None, extracted_candidates)
        ):
            with self.corpus.override_page(example.path or "", page):
                prompt, listed_paths = build_placement_prompt(example.text, self.corpus)
            path = None if action == "new_file" else example.path
            if listed_paths and path in (None, *listed_paths) and len(prompt) <= _MAX_PLACEMENT_CHARACTERS:
                reply = {
                    "action": action,
                    "path": path,
                    "section": example.section,
                    "reasoning": _PLACEMENT_REASONING[action],
                }
                yield self.build_example(
                    "placement", action, example.path or listed_paths[0], prompt, reply | {"confidence": _CONFIDENCE}
                )


def build_examples(kb_directories: list[Path], counts: dict[str, int], seed: int) -> list[Example]:
    """Up to `counts[task]` examples per task, with unique prompts.

    If `kb_directories` is empty, the bundled training bases are used.
    """
    generators = [
        _ExampleGenerator(PageDirectory(root).root, Random(f"{seed} {root.name}"))
        for root in kb_directories or list_bundled_bases()
    ]
    plans_by_task = {
        "eval": (
            _ExampleGenerator.generate_eval_examples,
            [category for category in _CATEGORY_LABELS if category != mutations.NEW_VALUE_CATEGORY],
        ),
        "gate": (
            _ExampleGenerator.generate_gate_examples,
            [category for category, (_, decision) in _CATEGORY_LABELS.items() if decision],
        ),
        "route": (_ExampleGenerator.generate_route_examples, list(questions.CATEGORIES)),
        "placement": (_ExampleGenerator.generate_placement_examples, list(_PLACEMENT_REASONING)),
    }
    examples = []
    with create_progress_bar("Building examples", sum(counts.values()), "example") as progress_bar:
        for task, count in counts.items():
            generate_examples, categories = plans_by_task[task]
            streams = {
                category: _interleave_streams(
                    [generate_examples(generator, category, 10 * count) for generator in generators]
                )
                for category in categories
            }
            for example in islice(_balance_streams(streams, task), count):
                examples.append(example)
                progress_bar.update()
    return examples


def _interleave_streams(streams: list[Iterator[Example]]) -> Iterator[Example]:
    while streams:
        stream = streams.pop(0)
        if example := next(stream, None):
            yield example
            streams.append(stream)


def _balance_streams(streams: dict[str, Iterator[Example]], task: str) -> Iterator[Example]:
    """Interleaves the answers round-robin, and within each answer the categories."""
    groups = defaultdict(list)
    group: object
    for category, stream in streams.items():
        if task == "eval":
            group = "mixed" if category in ("compound", "partial_error") else category in _ACCEPTED_CATEGORIES
        else:
            group = _CATEGORY_LABELS[category][1] if task == "gate" else category
        groups[group].append(stream)
    seen_ids: set[str] = set()
    accept_surplus: Counter[object] = Counter()

    def admit_example(example: Example) -> bool:
        """Rejects duplicates, and limits the accept/reject imbalance per diff shape, which a model would learn."""
        delta = {"accept": 1, "reject": -1}.get(example.reply.get("verdict", ""), 0)
        shape = _compute_diff_shape(example.prompt)
        if example.id in seen_ids or abs(accept_surplus[shape] + delta) > 1 + len(seen_ids) // 200:
            return False
        seen_ids.add(example.id)
        accept_surplus[shape] += delta
        return True

    return _interleave_streams(
        [filter(admit_example, _interleave_streams(group_streams)) for group_streams in groups.values()]
    )


def _compute_diff_shape(prompt: str) -> tuple[int, int, int]:
    old_lengths, new_lengths = (
        [len(line) for line in prompt.splitlines() if line.startswith(prefix)] for prefix in ("- ", "+ ")
    )
    return (
        min(len(old_lengths), 2),
        min(len(new_lengths), 2),
        bisect((-60, -8, 8, 60), sum(new_lengths) - sum(old_lengths)),
    )


def _count_changed_characters(change: Change) -> int:
    return sum(
        len(change.edits[index].old_text) + len(change.edits[index].new_text) for index in change.content_edit_indices
    )


def _get_corrected_content(labeled_change: LabelledChange, change: Change) -> str | None:
    """For a `partial` verdict, the first non-empty original text that a bad edit changed. Otherwise None."""
    if labeled_change.verdict != "partial":
        return None
    original_texts = (change.edits[index].old_text for index in sorted(labeled_change.find_bad_edits(change)))
    return truncate_text(next(filter(None, original_texts), ""), 120) or None
