"""Validates concept names, and finds names that may refer to the same concept."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations

import regex

from pipeline.markdown.words import UNSPACED_SCRIPTS, extract_terms, fold_text

_WORD = r"\.?[\p{L}\p{N}][\p{L}\p{M}\p{N}]*(?:[-'’./&_・][\p{L}\p{N}][\p{L}\p{M}\p{N}]*)*(?:\+\+?|#)?"
_CONCEPT_NAME = regex.compile(rf"(?=.{{2,60}}$)(?=.*\p{{L}})(?!.*[{UNSPACED_SCRIPTS}]{{17}}){_WORD}(?: {_WORD}){{0,4}}")
_MAX_NAMES_PER_GROUP = 6


def is_concept_name(name: str) -> bool:
    """Return whether `name` is one to five words in any script, such as `gérondif`, `C++`, `CI/CD` or `数据库`."""
    return bool(_CONCEPT_NAME.fullmatch(name))


def normalize_name(name: str) -> str:
    """Return a key that is equal for names that differ only in case, accents, hyphens or a plural suffix."""
    parts = regex.split(r"[\s_-]+", fold_text(name))
    return "".join(part.removesuffix("s") if len(part) > 3 and not part.endswith("ss") else part for part in parts)


def get_initials(name: str) -> str:
    return "".join(word[0] for word in regex.split(r"[\s-]+", name)).upper()


def find_candidate_pairs(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Return the pairs to compare: names with the same stems, and a name paired with its acronym."""
    groups = defaultdict(list)
    for name in sorted(names):
        keys = {
            normalize_name(name),
            " ".join(extract_terms(name)),
            f"#{name if name.isupper() else get_initials(name)}",
        }
        for key in keys if " " in name or "-" in name or name.isupper() else keys - {f"#{get_initials(name)}"}:
            groups[key].append(name)
    pairs = {
        (left, right)
        for key, group in groups.items()
        for left, right in combinations(group[:_MAX_NAMES_PER_GROUP], 2)
        if key[:1] != "#" or left.isupper() != right.isupper()
    }
    return iter(sorted(pairs))
