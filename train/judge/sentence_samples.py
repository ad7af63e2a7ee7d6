"""Reader samples from the sentences of a base, which are assumed to be correct and consistent with each other."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from random import Random

from datagen import corruptions
from datagen.judge_cases import JudgeBase, is_held_out_page
from pipeline.judge.contradictions import Statement, StatementMatcher, is_statement
from pipeline.judge.edits import Edit
from pipeline.judge.evidence import EvidenceMatch
from pipeline.judge.reader_inputs import build_isolated_input, build_reader_inputs
from pipeline.judge.token_diff import diff_tokens
from pipeline.markdown.units import Unit, split_units
from train.judge.samples import ReaderSample

_MAX_SENTENCES_PER_BASE = 2600
_MAX_SENTENCE_CHARACTERS = 300
# A small base is read several times, with other mutations.
_MAX_PASSES = 2
_MIN_RESTATEMENT_SIMILARITY = 0.5
# Rare characters are not garbling.
_DECORATIONS = (
    "👩\u200d💻 {}",
    "{} 🏳️\u200d🌈",
    "✅ {}",
    "⚠️ {}",
    "{} 👨\u200d👩\u200d👧",
    "🧑🏽\u200d🔧 {} 🇫🇷",
    "{} → ✓",
    "{} (a3f9c07)",
)
_SLIPS = (
    *[corruptions.misspell_word] * 3,
    *[corruptions.break_grammar] * 5,
    corruptions.mistype_words,
    corruptions.garble_text,
)


def build_sentence_samples(base: JudgeBase, rng: Random) -> Iterator[ReaderSample]:
    statements = [
        (path, unit.key)
        for path, text in base.corpus.pages.items()
        if not is_held_out_page(base.name, path)
        for unit in split_units(text)
        if is_statement(unit) and len(unit.key) <= _MAX_SENTENCE_CHARACTERS
    ]
    keys_by_path = defaultdict(set)
    for path, key in rng.sample(statements, min(len(statements), _MAX_SENTENCES_PER_BASE)):
        keys_by_path[path].add(key)
    pass_count = _MAX_PASSES if len(statements) < _MAX_SENTENCES_PER_BASE and not base.living_paths else 1
    matcher = StatementMatcher(base.corpus)
    for path, keys in keys_by_path.items():
        units = split_units(base.corpus.text(path))
        preceding_texts = {unit: previous.key for previous, unit in pairwise(units)}
        for unit, matches in matcher.find_matches(path, keys):
            yield from _build_pair_samples(matcher.build_pairs(path, unit, matches), matches, rng)
            yield ReaderSample(build_isolated_input(unit.key), ("sound",))
            for _ in range(pass_count):
                for old, new, classes in _generate_edits(unit.key, matches, rng):
                    yield _build_sample(unit, old, new, classes, matches, preceding_texts.get(unit, ""))


def _generate_edits(text: str, matches: list[EvidenceMatch], rng: Random) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """Yields (old text, new text, classes). A slip and its correction are equally frequent."""
    if rng.random() < 0.4:
        yield "", rng.choice(_DECORATIONS).format(text) if rng.random() < 0.08 else text, ("sound",)
    if slip := rng.choice(_SLIPS)(text, rng):
        yield (text, slip, ("garbled",)) if rng.random() < 0.5 else (slip, text, ("sound",))
    if rng.random() < 0.15 and (synonym := corruptions.replace_with_synonym(text, rng)):
        yield (text, synonym, ("sound",)) if rng.random() < 0.5 else (synonym, text, ("sound",))
    if rng.random() < 0.15 and (inverted := corruptions.invert_meaning(text, rng)):
        yield text, inverted, ("untrue", "contradicted")
    if rng.random() < 0.5 and (changed := corruptions.change_number(text, rng)):
        lost_terms = diff_tokens(text, changed).lost_terms
        is_restated = any(term in match.sentence.text for match in matches[:2] for term in lost_terms)
        yield text, changed, ("contradicted", "update") if is_restated else ("update", "untrue")
    # One typing error in new text is no reason to withhold it, but several mangled words are.
    if rng.random() < 0.03 and (misspelt := corruptions.misspell_word(text, rng)):
        yield "", misspelt, ("sound",)
    if rng.random() < 0.03 and (garbled := corruptions.garble_text(corruptions.garble_text(text, rng) or "", rng)):
        yield "", garbled, ("garbled",)
    if rng.random() < 0.04 and len(text) > 50 and text[-1] in ".。":
        yield text, text[: rng.randrange(15, len(text) - 15)].rstrip(" .,:;"), ("destroyed",)


def _build_sample(
    unit: Unit, old: str, new: str, classes: tuple[str, ...], matches: list[EvidenceMatch], preceding_text: str
) -> ReaderSample:
    old_units = (replace(unit, key=old),) if old else ()
    edit = Edit("replace" if old else "add", old_units, (replace(unit, key=new),), 0)
    return ReaderSample(build_reader_inputs(edit, [match.sentence for match in matches], preceding_text)[0], classes)


def _build_pair_samples(
    pairs: list[tuple[Statement, Statement]], matches: list[EvidenceMatch], rng: Random
) -> Iterator[ReaderSample]:
    """Similar sentences are hard negatives. Changing a number that a restatement repeats makes a contradiction."""
    for statement, other in rng.sample(pairs, min(len(pairs), 1)):
        yield ReaderSample(statement.build_input(other), ("sound",))
    if pairs and matches[0].similarity >= _MIN_RESTATEMENT_SIMILARITY:
        statement, other = pairs[0]
        text = statement.sentence.text
        changed = corruptions.change_number(text, rng)
        lost_terms = diff_tokens(text, changed or text).lost_terms
        if changed and lost_terms and not lost_terms & diff_tokens(text, other.sentence.text).lost_terms:
            changed_statement = replace(statement, sentence=replace(statement.sentence, text=changed))
            yield ReaderSample(changed_statement.build_input(other), ("contradicted",))
