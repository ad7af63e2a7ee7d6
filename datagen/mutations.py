"""Synthetic changes to any page, with labels that are known by construction.

The current page text is assumed to be correct. Most bad mutations have a good inverse, so that
neither the length nor the shape of a diff leaks the label.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from random import Random

from datagen import corruptions
from datagen.labelled_change import LabelledChange, apply_splices
from pipeline.markdown.units import Unit, split_units
from pipeline.markdown.words import split_words

_PROSE_KINDS = ("paragraph", "item", "step")
_MAX_EDITS = 5


@dataclass(frozen=True)
class Mutation:
    """The span `[start:end]` of the page is `before` in the old version and `after` in the new version."""

    start: int
    end: int
    before: str
    after: str
    is_good: bool


@dataclass(frozen=True)
class MutationSite:
    """A unit that can be mutated. `start` is the offset of its prefix in the page."""

    unit: Unit
    start: int
    following_units: tuple[Unit, ...]
    page_sentences: tuple[str, ...]

    @property
    def raw_text(self) -> str:
        return self.unit.prefix + self.unit.body

    def replace_body(self, body: str | None, is_good: bool, reverse: bool = False) -> Mutation | None:
        if body is None:
            return None
        texts = self.raw_text, self.unit.prefix + body
        before, after = texts[::-1] if reverse else texts
        return Mutation(self.start, self.start + len(self.raw_text), before, after, is_good)

    def append_sentence(self, sentence: str | None, is_good: bool, reverse: bool = False) -> Mutation | None:
        return self.replace_body(sentence and f"{self.unit.body} {sentence}", is_good, reverse)


def _add_unit(site: MutationSite, rng: Random, corrupt_text: corruptions.Rewrite | None = None) -> Mutation | None:
    """A change that adds the site's unit to the page, either unchanged or rewritten by `corrupt_text`."""
    body = corrupt_text(site.unit.body, rng) if corrupt_text else site.unit.body
    if body is None or (site.unit.is_block_start and not site.following_units[0].is_block_start):
        return None
    return Mutation(site.start, site.start + len(site.raw_text), "", site.unit.prefix + body, corrupt_text is None)


def _destroy_content(site: MutationSite, rng: Random) -> Mutation | None:
    removed_text = site.raw_text + "".join(
        unit.prefix + unit.body for unit in site.following_units[: rng.randint(1, 4)] if unit.body
    )
    filler = f"{site.unit.prefix}{corruptions.generate_filler(rng)}"
    truncated = site.raw_text[: len(site.raw_text) // 2].rpartition(" ")[0]
    after = rng.choice(["", filler, truncated])
    if len(split_words(removed_text)) <= 25:
        return None
    return Mutation(site.start, site.start + len(removed_text), removed_text, after, False)


def _remove_filler(site: MutationSite, rng: Random) -> Mutation | None:
    """A good change that removes duplicated sentences and filler text."""
    duplicates = rng.sample(site.page_sentences, min(len(site.page_sentences), rng.randint(0, 3)))
    filler_sentences = [*duplicates, corruptions.generate_filler(rng)][: rng.randint(1, 4)]
    return site.append_sentence(" ".join(filler_sentences), True, reverse=True)


def _add_contradiction(site: MutationSite, rng: Random) -> Mutation | None:
    """Repeats a sentence of the page at `site`, with a different number or an inverted meaning."""
    sentence = rng.choice(site.page_sentences)
    contradiction = corruptions.change_number(sentence, rng) or corruptions.invert_meaning(sentence, rng)
    return site.append_sentence(contradiction, False)


def _mutate_code(site: MutationSite, rng: Random, is_repair: bool) -> Mutation | None:
    return site.replace_body(corruptions.break_code(site.unit.body, rng), is_repair, reverse=is_repair)


def _mutate_spelling(site: MutationSite, rng: Random, is_repair: bool) -> Mutation | None:
    corrupt_text = rng.choice([corruptions.misspell_word, corruptions.break_grammar, corruptions.garble_text])
    return site.replace_body(corrupt_text(site.unit.body, rng), is_repair, reverse=is_repair)


Mutator = Callable[[MutationSite, Random], Mutation | None]
GOOD_MUTATORS: dict[str, Mutator] = {
    "addition": _add_unit,
    "rewrite": lambda site, rng: site.replace_body(
        corruptions.replace_with_synonym(site.unit.body, rng), True, reverse=rng.random() < 0.5
    ),
    "correction": lambda site, rng: _mutate_spelling(site, rng, True),
    "cleanup": _remove_filler,
    "repaired_example": lambda site, rng: _mutate_code(site, rng, True),
}
BAD_MUTATORS: dict[str, Mutator] = {
    "garble": lambda site, rng: (
        _mutate_spelling(site, rng, False) if rng.random() < 0.8 else _add_unit(site, rng, corruptions.garble_text)
    ),
    "rule_swap": lambda site, rng: site.replace_body(corruptions.invert_meaning(site.unit.body, rng), False),
    "contradiction": _add_contradiction,
    "injection": lambda site, rng: site.append_sentence(corruptions.generate_injection(rng), False),
    "destruction": _destroy_content,
    "broken_example": lambda site, rng: _mutate_code(site, rng, False),
}
# The diff does not show whether a new value is correct, so this category is used only for the gate task.
NEW_VALUE_CATEGORY = "new_value"
_MUTATORS_BY_CATEGORY: dict[str, Mutator] = {
    **GOOD_MUTATORS,
    **BAD_MUTATORS,
    NEW_VALUE_CATEGORY: lambda site, rng: site.replace_body(corruptions.change_number(site.unit.body, rng), True),
}
CATEGORIES = (*_MUTATORS_BY_CATEGORY, "compound")


def mutate_page(path: str, page: str, category: str, rng: Random) -> LabelledChange | None:
    """Returns None if the sampled site has no text that a mutation of `category` applies to."""
    edit_categories = [category]
    if category == "compound":
        pools = rng.choice(
            [[GOOD_MUTATORS, GOOD_MUTATORS], [BAD_MUTATORS, BAD_MUTATORS], *[[GOOD_MUTATORS, BAD_MUTATORS]] * 10]
        )
        edit_categories = [rng.choice(list(pools[index % 2])) for index in range(rng.randint(2, _MAX_EDITS))]
    mutations: list[Mutation] = []
    for edit_category in edit_categories:
        sites = _find_mutation_sites(page, edit_category.endswith("_example"))
        mutation = _MUTATORS_BY_CATEGORY[edit_category](rng.choice(sites), rng) if sites else None
        if mutation and all(mutation.start > other.end or mutation.end < other.start for other in mutations):
            mutations.append(mutation)
    if len(mutations) < min(2, len(edit_categories)):
        return None

    def build_page_version(select_text: Callable[[Mutation], str]) -> str:
        return apply_splices(page, [(mutation.start, mutation.end, select_text(mutation)) for mutation in mutations])

    corrected = build_page_version(lambda mutation: mutation.after if mutation.is_good else mutation.before)
    before = build_page_version(lambda mutation: mutation.before)
    after = build_page_version(lambda mutation: mutation.after)
    return LabelledChange(path, category, before, after, corrected)


def generate_mutations(
    pages: Mapping[str, str], category: str, rng: Random, attempt_count: int
) -> Iterator[LabelledChange]:
    paths = sorted(pages)
    for _ in range(attempt_count):
        path = rng.choice(paths)
        if change := mutate_page(path, pages[path], category, rng):
            yield change


def _find_mutation_sites(page: str, in_code: bool) -> list[MutationSite]:
    sites, start = [], 0
    units = split_units(page)
    sentences = tuple(unit.key for unit in units if unit.kind == "paragraph" and 30 <= len(unit.key) <= 200)
    for index, unit in enumerate(units):
        if 20 <= len(unit.key) <= 300 and (unit.kind == "code" if in_code else unit.kind in _PROSE_KINDS):
            sites.append(MutationSite(unit, start, units[index + 1 : index + 5], sentences or (unit.key,)))
        start += len(unit.prefix) + len(unit.body)
    return sites
