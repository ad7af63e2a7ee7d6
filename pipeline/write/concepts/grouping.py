"""Groups the names that refer to the same concept."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain, islice

from pipeline.write.concepts import names
from pipeline.write.concepts.concept_store import PageConcepts


@dataclass
class Concept:
    """`names` has the most frequent name first. `mentions` maps each page's path to its candidate definitions."""

    names: list[str] = field(default_factory=list)
    mentions: dict[str, dict[str, str]] = field(default_factory=dict)


def group_concepts(
    concepts_by_path: dict[str, PageConcepts], is_same_concept: Callable[[str, str, tuple[str, ...]], bool]
) -> list[Concept]:
    counts = Counter(name for page_concepts in concepts_by_path.values() for name in page_concepts.concepts)
    canonical_names: dict[str, str] = {}
    for name, _ in counts.most_common():
        canonical_names.setdefault(name.casefold(), name)
    mentions: dict[str, dict[str, dict[str, str]]] = defaultdict(dict)
    for path, page_concepts in concepts_by_path.items():
        for name, sentences in page_concepts.concepts.items():
            mentions[canonical_names[name.casefold()]][path] = sentences
    groups = {name: Concept([name], name_mentions) for name, name_mentions in sorted(mentions.items())}
    for pair in names.find_candidate_pairs(groups):
        context = tuple(sentence for name in pair for sentence in islice(chain(*mentions[name].values()), 2))
        target, other = (groups[name] for name in pair)
        if target is not other and is_same_concept(*pair, context) and is_same_concept(pair[1], pair[0], context):
            merged_names = target.names + other.names
            target.names = sorted(merged_names, key=lambda name: (name.isupper(), -counts[name], len(name)))
            paths = sorted({*target.mentions, *other.mentions})
            target.mentions = {path: target.mentions.get(path, {}) | other.mentions.get(path, {}) for path in paths}
            groups |= dict.fromkeys(other.names, target)
    return list({id(concept): concept for concept in groups.values()}.values())
